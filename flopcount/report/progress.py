"""Progress on stderr. It redraws only when told to, so no thread runs while something is timed."""

import sys
from typing import TYPE_CHECKING

from flopcount.report.document import printable

if TYPE_CHECKING:
    from rich.progress import Progress


class ProgressDisplay:
    """A bar on a terminal; elsewhere, a line for each new activity."""

    def __init__(self) -> None:
        self._bar: Progress | None = None
        self._doing = ""

    def __call__(self, doing: str, done: int, total: int) -> None:
        doing = printable(doing)
        if total and sys.stderr.isatty():
            bar = self._bar = self._bar or _start_bar()
            bar.update(bar.task_ids[0], description=doing, completed=done, total=total)
            bar.refresh()
        elif doing != self._doing:
            self.clear()
            print(doing, file=sys.stderr, flush=True)
        self._doing = doing

    def clear(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None


def _start_bar() -> "Progress":
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
    )
    bar.add_task("")
    bar.start()
    return bar
