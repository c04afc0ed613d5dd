from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._listener import Listener

__version__: str

_Path: TypeAlias = str | PathLike[str]
_Edits: TypeAlias = Sequence[tuple[object, ...]]
_Texts: TypeAlias = Sequence[tuple[str | list[int], _Edits]]
_Figure: TypeAlias = tuple[list[float] | None, str | None]

class Error(Exception): ...

class Model:
    shape: tuple[int, int, int, int]
    def __init__(self, listener: Listener, source: _Path, device: str, dtype: str | None) -> None: ...
    def tokens(self, text: str) -> list[tuple[int, str]]: ...
    def read(
        self,
        listener: Listener,
        texts: _Texts,
        shared: _Edits,
        sites: list[str] | None,
        layers: list[int],
        at: list[int] | None,
    ) -> None: ...
    def generate(
        self,
        listener: Listener,
        texts: _Texts,
        shared: _Edits,
        max_tokens: int,
        stops: bool,
        sampling: tuple[int, float, float] | None,
    ) -> None: ...

class Probes:
    folds: list[int]
    def __init__(
        self,
        listener: Listener,
        x: NDArray[np.float32],
        labels: list[bool],
        groups: list[int],
        folds: int,
        seed: int,
    ) -> None: ...
    def layers(self) -> list[tuple[_Figure, list[bytearray]]]: ...
    def transfer(
        self, x: NDArray[np.float32], labels: list[bool], groups: list[int], folds: list[int | None]
    ) -> list[_Figure]: ...

class Detector:
    held_out: str
    def __init__(
        self,
        listener: Listener,
        folder: _Path | None,
        model: str | None,
        device: str,
        dtype: str | None,
        threshold: float | None,
    ) -> None: ...
    def score(self, listener: Listener, rows: list[str], tokens: bool, fields: str) -> list[str]: ...

def run(listener: Listener, file: _Path | None, preset: str | None, settings: str) -> tuple[str, Path]: ...
def train(
    listener: Listener,
    out: _Path,
    method: str,
    run: _Path | None,
    target_precision: float | None,
    settings: str,
) -> None: ...
