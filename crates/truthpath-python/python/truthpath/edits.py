"""Changes to the model's computation. Edits of one activation apply in their order."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from typing import Any, ClassVar, Literal, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ._native import Error

Site: TypeAlias = Literal["attn_out", "mlp_out", "resid_post"]
Indices: TypeAlias = SupportsIndex | Iterable[SupportsIndex]
Positions: TypeAlias = Indices | Literal["all"]
Native: TypeAlias = list[tuple[object, ...]]


def is_one(given: object) -> bool:
    return not isinstance(given, Iterable) or getattr(given, "ndim", 1) == 0


def indices(given: Indices, what: str) -> list[int]:
    values: list[Any] = [given] if is_one(given) else list(given)  # type: ignore[arg-type]
    try:
        # A mask would pass for the numbers 0 and 1.
        if not any(isinstance(one, bool) for one in values):
            return [operator.index(one) for one in values]
    except TypeError:
        pass
    raise Error(f"{what} must be a whole number or a list of them, not {given!r:.60}")


def layer_numbers(given: Indices, count: int) -> list[int]:
    """As in Python, -1 is the last."""
    layers = indices(given, "a layer")
    for layer in layers:
        if not -count <= layer < count:
            raise Error(f"there is no layer {layer}; choose 0 to {count - 1}, or -{count} to -1")
    return [layer % count for layer in layers]


def position_numbers(given: Positions) -> list[int] | None:
    if isinstance(given, str) and given == "all":
        return None
    return indices(given, 'a position that is not "all"')


def _settled(given: Positions) -> Positions:
    numbers = position_numbers(given)
    return "all" if numbers is None else numbers


@dataclass(eq=False)
class _Write:
    vector: ArrayLike
    """Of the model's width. A matrix has a row for each of `positions`."""
    layer: Indices
    site: Site = "resid_post"
    positions: Positions = "all"
    """Tokens count from 0, or back from -1, the text's last. "all" includes generated ones."""
    operation: ClassVar[str]

    def __post_init__(self) -> None:
        # Copies, since the caller may change an array, and a generator can be read only once.
        self.vector = np.array(self.vector, dtype=np.float32, order="C")
        self.layer, self.positions = indices(self.layer, "a layer"), _settled(self.positions)
        if not isinstance(self.site, str):
            raise Error(f"an edit takes one site, not {self.site!r:.60}; name tokens with positions=")

    def native(self, layers: int, heads: int) -> Native:
        vectors = np.ascontiguousarray(self.vector, dtype=np.float32)
        at = position_numbers(self.positions)
        if vectors.ndim == 1:
            parts = [(vectors, at)]
        elif vectors.ndim == 2 and at is not None and len(at) == len(vectors):
            parts = [(vector, [one]) for vector, one in zip(vectors, at, strict=True)]
        else:
            raise Error(
                f"an edit's vector has the shape {vectors.shape}; give one vector, or name a position for each row, as in positions=range(len(vectors))"
            )
        return [
            (self.operation, vector, layer, self.site, own)
            for layer in layer_numbers(self.layer, layers)
            for vector, own in parts
        ]


class Add(_Write):
    """Adds a vector to an activation."""

    operation = "add"


class Replace(_Write):
    """Puts a vector in the place of an activation."""

    operation = "replace"


class Ablate(_Write):
    """Projects a direction out of an activation. The direction's length does not matter."""

    operation = "ablate"


@dataclass(eq=False)
class Knockout:
    """Blocks attention to the tokens at `positions`, from every later token.

    The knockouts of one text must agree in all but their positions.
    """

    positions: Positions
    layers: Indices | None = None
    heads: Indices | None = None
    """Query heads of each of the `layers`. Both are all by default."""
    mode: Literal["zero", "mask"] = "zero"
    """Whether a weight is set to 0 after the softmax, or the token is hidden before it."""

    def __post_init__(self) -> None:
        self.positions = _settled(self.positions)
        self.layers = None if self.layers is None else indices(self.layers, "a layer")
        self.heads = None if self.heads is None else indices(self.heads, "a head")

    def native(self, layers: int, heads: int) -> Native:
        own = range(heads) if self.heads is None else indices(self.heads, "a head")
        if any(head < 0 for head in own):
            raise Error(f"heads count from 0 to {heads - 1}")
        chosen = layer_numbers(range(layers) if self.layers is None else self.layers, layers)
        pairs = sorted(product(set(chosen), set(own)))
        is_whole = pairs == list(product(range(layers), range(heads)))
        return [(self.mode, position_numbers(self.positions), None if is_whole else pairs)]


Edit: TypeAlias = Add | Replace | Ablate | Knockout
