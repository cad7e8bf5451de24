"""Lists that may run to thousands of rows, cut down to what a person will read."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

from flopcount.core.cost_tree import UNNAMED
from flopcount.counting.result import CollectiveResult, HoldingResult

_MOST_LINES = 20
_FILE_AND_LINE = re.compile(r".*:\d+")

Listed = TypeVar("Listed", HoldingResult, CollectiveResult)


def abridged(
    rows: Sequence[Listed], likeness: Callable[[Listed], Hashable], size: Callable[[Listed], int]
) -> tuple[list[list[Listed]], list[Listed]]:
    """The rows of each line, the largest line first, and the rows that are left over.

    In a long list, those that differ only in the number of their layer share a line.
    """
    groups = defaultdict(list)
    for at, row in enumerate(rows):
        source = row.source if _FILE_AND_LINE.fullmatch(row.source) else _unnumbered(row.source)
        alike = likeness(row), _unnumbered(row.scope), source
        groups[alike if len(rows) > _MOST_LINES else at].append(row)
    lines = sorted(groups.values(), key=lambda group: -sum(map(size, group)))
    return lines[:_MOST_LINES], [row for group in lines[_MOST_LINES:] for row in group]


def place_of(line: Sequence[Listed]) -> tuple[str, str | None]:
    """Its scope and its source."""
    scopes, sources = [row.scope for row in line], [row.source for row in line]
    layers = len(set(scopes))
    return (
        (_starred(scopes) or UNNAMED) + (f" ({layers:,} layers)" if layers > 1 else ""),
        _starred(sources) or None,
    )


def _unnumbered(name: str) -> tuple[str, ...]:
    return tuple(re.split(r"\d+", name))


def _starred(names: Sequence[str]) -> str:
    """Names that differ only in their numbers, with a star for each number that does."""
    pieces = zip(*(re.split(r"(\d+)", name) for name in names), strict=True)
    return "".join(piece[0] if len(set(piece)) == 1 else "*" for piece in pieces)
