"""Linear probes of activations."""

import hashlib
import warnings
from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._listener import Listener
from ._native import Error

Floats = NDArray[np.float32]


class Aurocs:
    """One AUROC for each of x's layers, with the ends of its 95% interval from resampling the groups."""

    def __init__(self, figures: Sequence[tuple[list[float] | None, str | None]]) -> None:
        reasons = [f"at index {at}, {why}" for at, (_, why) in enumerate(figures) if why]
        if len(reasons) == len(figures):
            raise Error(f"no layer has an AUROC; {reasons[0]}")
        if reasons:
            warnings.warn(f"{len(reasons)} layers have no AUROC; {reasons[0]}", stacklevel=4)
        parts = np.array([figure or [np.nan] * 3 for figure, _ in figures])
        self.auroc: NDArray[np.float64] = parts[:, 0]
        self.low: NDArray[np.float64] = parts[:, 1]
        self.high: NDArray[np.float64] = parts[:, 2]

    def __repr__(self) -> str:
        rows = enumerate(zip(self.auroc, self.low, self.high, strict=True))
        lines = [f"{at:5}  {a:.3f} ({low:.3f} to {high:.3f})" for at, (a, low, high) in rows]
        return "\n".join(["index  AUROC (95% interval)", *lines])


class Probes(Aurocs):
    """A probe for each layer. Its AUROC is from cross-fitting, and its weights from all texts."""

    def __init__(self, probes: _native.Probes, x: Floats, groups: list[Hashable]) -> None:
        layers, (rows, _, width) = probes.layers(), x.shape
        super().__init__([figure for figure, _ in layers])

        def stacked(part: int, size: int) -> Floats:
            missing = np.full(size, np.nan, dtype=np.float32).tobytes()
            return np.stack([np.frombuffer(own[part] or missing, np.float32) for _, own in layers])

        self._probes = probes
        self._folds = dict(zip([*groups, *_contents(x)], probes.folds * 2, strict=True))
        self.weights: Floats = stacked(0, width + 1)[:, :-1]
        """[layers, width]. A text's logit is `x[n] @ weights[n] + bias[n]`."""
        self.bias: Floats = stacked(0, width + 1)[:, -1]
        lengths = np.linalg.norm(self.weights, axis=1, keepdims=True)
        self.directions: Floats = self.weights / np.maximum(lengths, np.float32(1e-30))
        """The weights at length 1."""
        self.mean_difference: Floats = stacked(1, width)
        """The mean activation of the true texts, less that of the false."""
        self.logits: Floats = stacked(2, rows).T
        """[texts, layers], each from a probe that never saw that text."""
        self.best_index = int(np.nanargmax(self.auroc))
        """Where the best layer stands among those of x."""

    def transfer(
        self,
        x: ArrayLike,
        labels: Iterable[object],
        groups: Iterable[Hashable] | None = None,
    ) -> Aurocs:
        """The AUROCs on other texts. Below 0.5, a probe has their labels backwards.

        A text or a group that was in training is scored by the probe that never saw it.
        """
        values, truths, names = _checked(x, labels, groups)
        if values.shape[1:] != self.weights.shape:
            raise Error(f"the probes take [layers, width] of {self.weights.shape}, and x has {values.shape[1:]}")
        own = zip(names, _contents(values), strict=True)
        folds = [self._folds.get(name, self._folds.get(content)) for name, content in own]
        return Aurocs(self._probes.transfer(values, truths, _numbers(names), folds))


def _contents(x: Floats) -> list[Hashable]:
    return [hashlib.sha256(row.tobytes()).digest() for row in x]


def _numbers(groups: list[Hashable]) -> list[int]:
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(name, len(numbers)) for name in groups]


def _checked(
    x: ArrayLike, labels: Iterable[object], groups: Iterable[Hashable] | None
) -> tuple[Floats, list[bool], list[Hashable]]:
    values, labels = np.asarray(x, dtype=np.float32), list(labels)
    values = values[:, None] if values.ndim == 2 else values
    if values.ndim != 3 or values.size == 0:
        raise Error(f"x has the shape {values.shape}; give [texts, layers, width] or [texts, width]")
    names = _contents(values) if groups is None else list(groups)
    if not len(values) == len(labels) == len(names):
        raise Error(
            f"there are {len(values)} texts, {len(labels)} labels and {len(names)} groups; give one of each for every text"
        )
    for row, label in enumerate(labels):
        if str(label) not in ("True", "False", "1", "0", "1.0", "0.0") or isinstance(label, str):
            raise Error(f'label {row} is {label!r:.60}; give True and False, or 1 and 0, as in `labels == "yes"`')
        if not np.isfinite(values[row]).all():
            raise Error(f"text {row} has a NaN or an infinity in x; leave it out")
    return values, [bool(label) for label in labels], names


def probe(
    x: ArrayLike,
    labels: Iterable[object],
    groups: Iterable[Hashable] | None = None,
    *,
    folds: int = 5,
    seed: int = 0,
    progress: bool = True,
) -> Probes:
    """Fits a logistic regression to each layer of `x`, which is [texts, layers, width].

    Texts of one group, such as those about one city, stay in one fold. Without groups, equal rows of
    `x` do.
    """
    values, truths, names = _checked(x, labels, groups)
    with Listener(progress) as listener:
        probes = _native.Probes(listener, values, truths, _numbers(names), folds, seed)
    return Probes(probes, values, names)
