"""Changes to the model's computation. Edits of one activation apply in their order."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, Literal, SupportsIndex, TypeAlias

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
    try:
        return [operator.index(one) for one in ([given] if is_one(given) else given)]  # type: ignore[arg-type, union-attr]
    except TypeError:
        raise Error(f"{what} must be a whole number or a list of them, not {given!r:.60}") from None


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


@dataclass(eq=False)
class _Write:
    vector: ArrayLike
    """Of the model's width. A matrix has a row for each of `positions`."""
    layer: Indices
    site: Site = "resid_post"
    positions: Positions = "all"
    """Tokens count from 0, or back from -1, the text's last. "all" includes generated ones."""
    operation: ClassVar[str]

    def native(self, layers: int, heads: int) -> Native:
        vectors = np.ascontiguousarray(self.vector, dtype=np.float32)
        at = position_numbers(self.positions)
        if vectors.ndim == 1:
            parts = [(vectors, at)]
        elif vectors.ndim == 2 and at is not None and len(at) == len(vectors):
            parts = [(vector, [one]) for vector, one in zip(vectors, at, strict=True)]
        else:
            raise Error(
                f"an edit's vector has the shape {vectors.shape}; give one vector, or one for each of its positions"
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

    def native(self, layers: int, heads: int) -> Native:
        pairs = None
        if self.layers is not None or self.heads is not None:
            own = range(heads) if self.heads is None else indices(self.heads, "a head")
            if any(head < 0 for head in own):
                raise Error(f"heads count from 0 to {heads - 1}")
            chosen = range(layers) if self.layers is None else self.layers
            pairs = [(layer, head) for layer in layer_numbers(chosen, layers) for head in own]
        return [(self.mode, position_numbers(self.positions), pairs)]


Edit: TypeAlias = Add | Replace | Ablate | Knockout
