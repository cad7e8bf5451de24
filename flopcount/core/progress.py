"""How long work tells whoever runs it how far it has come."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Told what is being done now, the units of work finished, and their total: 0 for a remark."""


def no_progress(doing: str, done: int, total: int) -> None:
    pass
