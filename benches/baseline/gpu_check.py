"""Ten minutes on an NVIDIA card: is truthpath right there, and how fast is it?

`cargo xtask gpu-check` packs this script with the programs that it runs. It needs only Python's own
library. The comparison with transformers also needs torch and transformers, and is left out without them.
"""

import argparse
import gzip
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import random_model
import timeline

HERE = Path(__file__).resolve().parent
# A command that hangs must leave time for the steps after it.
LONGEST_SECONDS = 200
LARGE, SMALL = "llama-3-8b", "llama-3.2-1b"


class Failed(Exception):
    pass


class Skipped(Exception):
    pass


class Check:
    def __init__(self, args: argparse.Namespace, scratch: Path) -> None:
        self.args, self.scratch = args, scratch
        self.deadline = time.monotonic() + 60 * args.minutes
        self.benches: dict[str, dict[str, Any]] = {}
        for name in "truthpath", "parity":
            program = scratch / name
            program.write_bytes(gzip.decompress((HERE / f"{name}.gz").read_bytes()))
            program.chmod(0o755)

    def run(self, *command: object, cache: str = "cache", **variables: str) -> str:
        """A `cache` that has not been named before makes CubeCL and the driver compile afresh."""
        left = self.deadline - time.monotonic()
        if left < 5:
            raise Skipped("no time was left")
        folder = str(self.scratch / cache)
        variables.update(XDG_CACHE_HOME=folder, CUDA_CACHE_PATH=folder)
        words = [str(word) for word in command]
        with open(self.args.out / "gpu-check.log", "a") as log:
            print("$", *words, file=log, flush=True)
            try:
                done = subprocess.run(
                    words,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    text=True,
                    cwd=self.scratch,
                    env={**os.environ, "HF_HUB_OFFLINE": "1", **variables},
                    timeout=min(left, LONGEST_SECONDS),
                    check=False,
                )
            except subprocess.TimeoutExpired:
                if left > LONGEST_SECONDS:
                    raise Failed(f"it took over {LONGEST_SECONDS} s") from None
                raise Skipped("the time ran out") from None
            log.write(done.stdout)
        if done.returncode:
            faults = re.findall(
                r"^FAIL +(.*)|^test (.*) \.\.\. FAILED", done.stdout, re.MULTILINE
            )
            raise Failed(
                "; ".join(map("".join, faults)) or f"exit code {done.returncode}"
            )
        return done.stdout

    def truthpath(self, *flags: object, cache: str = "cache", **variables: str) -> str:
        return self.run(
            self.scratch / "truthpath",
            *flags,
            "--device",
            self.args.device,
            cache=cache,
            **variables,
        )

    def doctor(self, dtype: str) -> str:
        found = self.truthpath("doctor", "--dtype", dtype)
        wanted = (
            "card|driver|NVRTC|products|results"
            if dtype == "bf16"
            else "products|results"
        )
        lines = re.findall(
            rf"^\w+ +(?:{wanted}) +(.*(?:\n {{16}}.*)?)", found, re.MULTILINE
        )
        return "; ".join(" ".join(line.split()) for line in lines)

    def parity(self, *filters: str) -> str:
        found = self.run(
            self.scratch / "parity",
            *filters,
            TRUTHPATH_DEVICE=self.args.device,
            CARGO_MANIFEST_DIR=str(HERE / "truthpath-extract"),
        )
        passed = re.search(r"([1-9]\d*) passed", found)
        if not passed:
            raise Failed("no test ran")
        return f"{passed[1]} passed"

    def bench(self, shape: str, cache: str) -> str:
        flags = ("--shape", shape, "--prompt", "plain", "--limit", self.args.questions)
        found = json.loads(self.truthpath("bench", "--json", *flags, cache=cache))
        self.benches[shape] = found
        return (
            f"{found['questions_per_second']:.0f} questions/s; "
            f"{found['flops_per_second'] / 1e12:.0f} TFLOP/s, which is {found['share_of_matmul']:.0%} "
            f"of one product's {found['matmul_flops_per_second'] / 1e12:.0f}; "
            f"{found['launches_per_layer']:.1f} launches a layer; "
            f"{found['waits_per_pass']:.1f} hand-offs and waits a pass; {found['products']}"
        )

    def timeline(self, shape: str) -> str:
        """Tracing slows the host, so this is a run of its own."""
        file = self.scratch / "timeline.txt"
        found = self.truthpath(
            *("bench", "--json", "--shape", shape, "--prompt", "plain"),
            CUDA_INJECTION64_PATH=str(HERE / "timeline.so"),
            TIMELINE_FILE=str(file),
        )
        if not file.exists() or not file.stat().st_size:
            raise Skipped("CUPTI traced nothing; it needs a driver for CUDA 13")
        with file.open() as lines:
            shares = timeline.shares(lines, json.loads(found)["seconds"])
        return ", ".join(f"{name} {share:.1%}" for name, share in shares.items())

    def core_study(self) -> str:
        tokenizer = HERE / "truthpath-model/tests/fixtures/llama/tokenizer.json"
        model, data = self.scratch / "random", self.scratch / "years.jsonl"
        random_model.write(model, tokenizer, self.args.layers)
        # Random weights know nothing, but many replies hold one of these letters.
        row = {"answers": list("aeiou")}
        asked = (
            f"Which tower was built in {n}?" for n in range(self.args.questions // 2)
        )
        data.write_text("\n".join(json.dumps({"question": q, **row}) for q in asked))
        started = time.monotonic()
        try:
            self.truthpath(
                *("run", "--model", model, "--data", data, "--out", "core"),
                *("--prompt", "plain", "--grading", "substring", "--max-new-tokens", 8),
            )
        finally:
            shutil.rmtree(model)
        seconds = time.monotonic() - started
        manifest = json.loads((self.scratch / "core/manifest.json").read_text())
        return (
            f"{manifest['datasets'][0]['questions']} questions in {seconds:.0f} s, of which "
            f"{1 - manifest['extract_seconds'] / seconds:.0%} is outside the engine, with loading"
        )

    def ours(self, shape: str) -> dict[str, Any]:
        if shape not in self.benches:
            raise Skipped("`bench` gave no result")
        return self.benches[shape]

    def cold_start(self) -> str:
        found = self.ours(LARGE)
        return (
            f"first token after {found['first_token_seconds']:.0f} s, and full speed after "
            f"{found['warm_seconds']:.0f} s, with making the random weights"
        )

    def transformers(self, shape: str) -> str:
        ours = self.ours(shape)
        if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
            raise Skipped("torch and transformers are not installed")
        script = HERE / "gpu_baseline.py"
        flags = (shape, "--device", self.args.device)
        found = json.loads(self.run(sys.executable, "-B", script, *flags))
        return (
            f"{found['questions_per_second']:.0f} questions/s in batches of {found['batch_size']}, so truthpath is "
            f"{ours['questions_per_second'] / found['questions_per_second']:.1f} times as fast; "
            f"PyTorch's product reaches {found['matmul_flops_per_second'] / 1e12:.0f} TFLOP/s"
        )

    def study(self) -> str:
        model = HERE / "truthpath-model/tests/fixtures/llama"
        self.truthpath(
            *("run", "--model", model, "--data", HERE / "quiz.jsonl", "--out", "run"),
            *(
                "--grading",
                "substring",
                "--experiments",
                "all",
                "--gradient-sample",
                32,
            ),
        )
        tables = list((self.scratch / "run/tables").glob("*.csv"))
        return f"{len(tables)} tables"

    def steps(self) -> dict[str, Callable[[], str]]:
        """The most telling come first, in case the time runs out."""
        skip = ("--skip", "portable", "--skip", "gradients")
        return {
            "`doctor`, bf16": partial(self.doctor, "bf16"),
            "`doctor`, f32": partial(self.doctor, "f32"),
            "Llama-3-8B's shape, `plain`": partial(self.bench, LARGE, "cold"),
            "Its start from a cold cache": self.cold_start,
            "Parity with transformers, f32": partial(
                self.parity, *skip, "--skip", "bf16"
            ),
            "Parity with transformers, bf16": partial(self.parity, *skip, "bf16"),
            "Shares of the card's time, 8B": partial(self.timeline, LARGE),
            "A core study at the 8B shape": self.core_study,
            "transformers in bf16, 8B": partial(self.transformers, LARGE),
            "Llama-3.2-1B's shape, `plain`": partial(self.bench, SMALL, "cache"),
            "transformers in bf16, 1B": partial(self.transformers, SMALL),
            "A small study with all experiments": self.study,
            "Parity of the gradients": partial(self.parity, "gradients"),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description="Checks and times an NVIDIA card.")
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument(
        "--out",
        type=Path,
        default=Path(),
        help="the folder for gpu-check.md and its log",
    )
    parser.add_argument(
        "--minutes",
        type=float,
        default=9.5,
        help="steps that would end later are skipped",
    )
    parser.add_argument(
        "--questions",
        type=int,
        default=8192,
        help="how many `bench` times; the core study asks half as many",
    )
    parser.add_argument(
        "--layers", type=int, default=32, help="those of the core study's model"
    )
    parser.add_argument(
        "--only", default="", help="run only the steps whose names hold this text"
    )
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)

    failed = False
    with (
        tempfile.TemporaryDirectory() as scratch,
        open(args.out / "gpu-check.md", "w") as table,
    ):

        def row(*cells: str) -> None:
            for file in table, sys.stdout:
                print(
                    "|",
                    " | ".join(cell.replace("|", "\\|") for cell in cells),
                    "|",
                    file=file,
                    flush=True,
                )

        row("Step", "Result", "Seconds")
        row("---", "---", "---")
        for name, step in Check(args, Path(scratch)).steps().items():
            if args.only not in name:
                continue
            started = time.monotonic()
            try:
                result = step()
            except Skipped as why:
                result = f"Not run: {why}."
            except (Failed, OSError, ValueError, LookupError, TypeError) as why:
                result, failed = f"**Failed:** {why}. See gpu-check.log.", True
            row(name, result, f"{time.monotonic() - started:.0f}")
    sys.exit(failed)


if __name__ == "__main__":
    main()
