"""Where a card's time went, from the lines that timeline.cpp wrote during `truthpath bench`."""

from collections import defaultdict
from collections.abc import Iterable


def kind(name: str) -> str:
    """Our kernels have their formats after their names, and cuBLAS has one for each tiling."""
    if any(word in name for word in ("nvjet", "gemm", "gemv", "cutlass", "splitK")):
        return "cuBLAS"
    return name.split("_kernel")[0]


def shares(lines: Iterable[str], seconds: float) -> dict[str, float]:
    """Each kind's share of the `seconds` that end with the last activations' arrival.

    Time in which two run at once goes to the one that began first, so all add up to 1.

    >>> lines = ["0 40 norm_kernel_f32", "30 50 nvjet_a", "70 90 nvjet_b"]
    >>> shares([*lines, "90 120 download", "500 900 nvjet_a"], 100e-9)
    {'cuBLAS': 0.3, 'download': 0.3, 'norm': 0.2, 'idle': 0.2}
    """
    cells = (line.rstrip().split(" ", 2) for line in lines)
    spans = sorted((int(start), int(end), kind(name)) for start, end, name in cells)
    # After that, `bench` times one large product.
    last = max(end for _, end, name in spans if name == "download")
    length = round(seconds * 1e9)
    now = last - length
    times: dict[str, int] = defaultdict(int)
    for start, end, name in spans:
        start, end = max(start, now), min(end, last)
        if start < end:
            times[name] += end - start
            now = end
    times["idle"] = length - sum(times.values())
    ranked = sorted(times.items(), key=lambda item: -item[1])
    return {name: time / length for name, time in ranked}
