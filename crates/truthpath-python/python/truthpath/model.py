"""A loaded model."""

import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypeAlias

import numpy as np

from . import _native
from ._listener import Listener
from ._native import Error
from .edits import (
    Edit,
    Indices,
    Native,
    Positions,
    Site,
    indices,
    is_one,
    layer_numbers,
    position_numbers,
)

Texts: TypeAlias = str | Iterable[str | Sequence[int]]
Edits: TypeAlias = Sequence[Edit] | Sequence[Sequence[Edit]]
Errors: TypeAlias = Literal["raise", "warn"]
SURROGATE = re.compile(r"[\ud800-\udfff]")


class _Results(Listener):
    """Hands each text's result to `keep`, with its index."""

    def __init__(self, progress: bool, errors: Errors, keep: Callable[[int, Any], None]) -> None:
        super().__init__(progress)
        self.errors, self.keep, self.count = errors, keep, 0

    def result(self, found: object) -> None:
        self.keep(self.count, found)
        self.count += 1

    def fault(self, message: str) -> None:
        if self.errors != "warn":
            raise Error(f'{message}, or pass errors="warn"')
        warnings.warn(message, stacklevel=4)
        self.count += 1


class Model:
    """A model from the hub or a folder.

    `device` is "auto", "cpu", "cuda" or "wgpu", and `dtype` is "f32", "bf16" or "int16".

    Each method takes one text or many. A text may be a list of token ids. `edits` is one list for all
    texts, or a list for each. One text with several lists gives a result for each list, and those
    variants share what comes before their first edit.

    A text that cannot be read raises `Error`. With `errors="warn"` it gives a warning and NaNs or None.
    """

    def __init__(
        self,
        source: str | PathLike[str],
        *,
        device: str = "auto",
        dtype: str | None = None,
        progress: bool = True,
    ) -> None:
        with Listener(progress) as listener:
            self._model = _native.Model(listener, source, device, dtype)
        self.source, self.progress = source, progress
        self.layers, self.heads, self.width, self.vocabulary = self._model.shape

    def __repr__(self) -> str:
        return f"<truthpath.Model {self.source}: {self.layers} layers of width {self.width}>"

    def tokens(self, text: str) -> list[str]:
        """The part of the text that each token covers. It is empty for an added BOS."""
        return [piece for _, piece in self._model.tokens(text)]

    def ids(self, text: str) -> list[int]:
        """The tokens' numbers in the vocabulary."""
        return [number for number, _ in self._model.tokens(text)]

    def activations(
        self,
        texts: Texts,
        site: Site | Sequence[Site] = "resid_post",
        layers: Indices | None = None,
        positions: Positions = -1,
        *,
        edits: Edits = (),
        errors: Errors = "raise",
    ) -> Any:
        """An array of [texts, positions, sites, layers, width], by default at every layer.

        An axis is left out where one value is given and not a list, so the default is [texts, layers,
        width]. With `positions="all"`, texts differ in length, and the result is a list of arrays.
        """
        if is_one(site):
            raise Error(f"site is {site!r}; give one such as 'resid_post', or a list, and name layers with layers=")
        layers = range(self.layers) if layers is None else layers
        return self._read(texts, site, layers, positions, edits, errors)

    def logits(
        self,
        texts: Texts,
        layers: Indices = -1,
        positions: Positions = -1,
        *,
        edits: Edits = (),
        errors: Errors = "raise",
    ) -> Any:
        """The logits of the next token, [texts, vocabulary], with further axes as in `activations`.

        Those of a layer before the last are the logit lens.
        """
        return self._read(texts, None, layers, positions, edits, errors)

    def generate(
        self,
        texts: Texts,
        max_tokens: int = 32,
        *,
        edits: Edits = (),
        temperature: float = 0.0,
        top_p: float = 1.0,
        seed: int = 0,
        stop_at_end: bool = True,
        errors: Errors = "raise",
    ) -> Any:
        """What the model adds to each text, up to its end token. Temperature 0 is greedy.

        Otherwise text or variant n is sampled with `seed + n`.
        """
        rows, shared, is_single = self._rows(texts, edits)
        replies: list[str | None] = [None] * len(rows)
        sampling = (seed, temperature, top_p) if temperature else None
        with _Results(self.progress, errors, replies.__setitem__) as listener:
            self._model.generate(listener, rows, shared, max(max_tokens, 0), stop_at_end, sampling)
        return replies[0] if is_single else replies

    def _read(
        self,
        texts: Texts,
        site: Site | Sequence[Site] | None,
        layers: Indices,
        positions: Positions,
        edits: Edits,
        errors: Errors,
    ) -> Any:
        rows, shared, is_single = self._rows(texts, edits)
        numbers, at = layer_numbers(layers, self.layers), position_numbers(positions)
        sites: list[str] | None = None
        shape = [] if is_one(positions) else [-1 if at is None else len(at)]
        if isinstance(site, str):
            sites = [site]
        elif site is not None:
            sites = list(site)
            shape += [len(sites)]
        shape += [] if is_one(layers) else [len(numbers)]
        shape += [self.vocabulary if site is None else self.width]
        found: Any = [None] * len(rows)
        if at is not None:
            found = np.full([len(rows), *shape], np.nan, dtype=np.float32)

        def keep(index: int, values: bytearray) -> None:
            found[index] = np.frombuffer(values, dtype=np.float32).reshape(shape)

        with _Results(self.progress, errors, keep) as listener:
            self._model.read(listener, rows, shared, sites, numbers, at)
        return found[0] if is_single else found

    def _rows(self, texts: Texts, edits: Edits) -> tuple[list[tuple[str | list[int], Native]], Native, bool]:
        """Each text with its own edits, the edits of all, and whether one result is wanted."""

        def native(own: Any) -> Native:
            own = list(own) if isinstance(own, Iterable) else [own]
            if not all(isinstance(edit, Edit) for edit in own):
                raise Error("edits must be a list of Add, Replace, Ablate and Knockout, or one such list for each text")
            return [part for edit in own for part in edit.native(self.layers, self.heads)]

        def content(index: int, text: Any) -> str | list[int]:
            if isinstance(text, str):
                if SURROGATE.search(text):
                    raise Error(f"text {index} holds half of a surrogate pair; decode its file as what it was saved in")
                return text
            ids = None if is_one(text) or isinstance(text, bytes | Mapping) else indices(text, "a token id")
            if ids is None or not all(0 <= one < 2**32 for one in ids):
                raise Error(f"text {index} is {text!r:.60}; give a string, or a list of token ids")
            return ids

        lists: list[Any] = list(edits) if isinstance(edits, Iterable) else [edits]
        are_own = any(isinstance(one, Iterable) for one in lists)
        if isinstance(texts, Mapping) or hasattr(texts, "columns"):
            raise Error("texts is a table or a mapping; give one of its columns, as in table['text']")
        if isinstance(texts, str):
            given = [content(0, texts)] * (len(lists) if are_own else 1)
        else:
            given = [content(*pair) for pair in enumerate(texts)]
        if not are_own:
            return [(text, []) for text in given], native(lists), isinstance(texts, str)
        if len(lists) != len(given):
            raise Error(f"there are {len(given)} texts and {len(lists)} lists of edits; give one for each")
        return list(zip(given, map(native, lists), strict=True)), [], False
