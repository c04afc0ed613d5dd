"""Studies and detectors. Their settings are the keys of a study file, such as `models` and `data`."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from . import _native
from ._listener import Listener
from ._native import Error

if TYPE_CHECKING:
    import pandas as pd

PathName: TypeAlias = str | os.PathLike[str]


def _json(value: object) -> str:
    def plain(other: Any) -> object:
        if isinstance(other, os.PathLike):
            return os.fspath(other)
        if type(other).__name__ in ("NAType", "NaTType"):
            return None
        if hasattr(other, "to_dict"):
            return other.to_dict()
        return other.tolist() if hasattr(other, "tolist") else str(other)

    return json.dumps(value, default=plain)


@dataclass
class Run:
    """A run folder, from `run` or from the command."""

    path: PathName
    summary: str = ""

    @property
    def page(self) -> Path:
        return Path(self.path) / "report.html"

    @property
    def tables(self) -> list[str]:
        return sorted(file.stem for file in Path(self.path).glob("tables/*.parquet"))

    def table(self, name: str) -> "pd.DataFrame":
        """Needs pandas and pyarrow."""
        import pandas as pd

        if name not in self.tables:
            raise Error(f"{self.path} has no table `{name}`; it has {', '.join(self.tables) or 'none'}")
        return pd.read_parquet(Path(self.path) / "tables" / f"{name}.parquet")

    def __str__(self) -> str:
        return self.summary or os.fspath(self.path)


def run(
    file: PathName | None = None,
    *,
    preset: str | None = None,
    progress: bool = True,
    **settings: object,
) -> Run:
    """Runs or resumes a study. The settings are laid over those of the study file or the preset."""
    if file is not None and preset is not None:
        raise Error("give a study file or a preset, and not both")
    with Listener(progress) as listener:
        summary, page = _native.run(listener, file, preset, _json(settings))
    return Run(Path(page).parent, summary)


class Detector:
    """The detector in a folder, or else the built-in one for replies to passages."""

    def __init__(
        self,
        folder: PathName | None = None,
        *,
        model: PathName | None = None,
        device: str = "auto",
        dtype: str | None = None,
        threshold: float | None = None,
        progress: bool = True,
    ) -> None:
        source = None if model is None else os.fspath(model)
        with Listener(progress) as listener:
            self._detector = _native.Detector(listener, folder, source, device, dtype, threshold)
        self.progress = progress
        self.held_out: dict[str, Any] = json.loads(self._detector.held_out)
        """How it did on the replies that training held out."""

    def score(
        self,
        rows: "Iterable[Mapping[str, object]] | pd.DataFrame",
        *,
        tokens: bool = False,
        **fields: str,
    ) -> list[dict[str, Any]]:
        """The line of `truthpath detect` for each row. `pandas.DataFrame` takes the list.

        `fields` name the rows' fields where they are unusual, as in `reply_field="output"`.
        """
        if isinstance(rows, str | Mapping):
            raise Error("give a list of rows, such as [{'question': …, 'reply': …}]")
        if hasattr(rows, "to_json"):
            rows = json.loads(rows.to_json(orient="records"))
        with Listener(self.progress) as listener:
            lines = self._detector.score(listener, [_json(row) for row in rows], tokens, _json(fields))
        return [json.loads(line) for line in lines]


def train(
    out: PathName,
    *,
    method: str = "ensemble",
    run: Run | PathName | None = None,
    target_precision: float | None = None,
    progress: bool = True,
    **settings: Any,
) -> Detector:
    """Trains a detector on the `models` and `data` of the settings, or on a run, and saves it in `out`."""
    folder = run.path if isinstance(run, Run) else run
    with Listener(progress) as listener:
        _native.train(listener, out, method, folder, target_precision, _json(settings))
    return Detector(out, device=settings.get("device", "auto"), progress=progress)
