"""What passes between an experiment and whoever runs it."""

from collections.abc import Callable
from typing import Any

Row = dict[str, Any]
"""One result, ready for JSON, in seconds, bytes, FLOPs and fractions.

A row holds everything that is shown about it, so that a saved one can be reported later. Its
``assumptions`` and ``warnings``, if it has them, are lists of sentences.
"""

Progress = Callable[[str, int, int], None]
"""Told what is being done now, the units of work finished, and their total: 0 for a remark."""


def no_progress(doing: str, done: int, total: int) -> None:
    pass
