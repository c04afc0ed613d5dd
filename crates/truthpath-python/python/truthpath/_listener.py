"""Shows what the native code reports."""

import sys
from typing import Any, Self

from tqdm.auto import tqdm


class Listener:
    """A bar appears for a task that takes more than a second."""

    def __init__(self, progress: bool) -> None:
        self.shows = progress
        self.task = ""
        self.bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.bar is not None:
            self.bar.close()

    def notice(self, text: str) -> None:
        printable = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
        tqdm.write(printable, file=sys.stderr)

    def progress(self, task: str, unit: str, done: int, total: int | None) -> None:
        if task != self.task:
            self.__exit__()
            self.task = task
            self.bar = tqdm(
                desc=task,
                total=total,
                unit=unit,
                unit_scale=unit == "B",
                delay=1,
                disable=not self.shows,
            )
        self.bar.update(done - self.bar.n)
