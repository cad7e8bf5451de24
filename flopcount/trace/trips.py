"""The trips that the user states, for loops that depend on the data."""

import operator
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from flopcount.core.errors import InputError
from flopcount.trace.sites import Site

WhileTrips = int | Mapping[str, int] | None


class StatedTrips:
    """One number for all such loops, or one for each ``file.py:line`` or name of a function."""

    def __init__(self, given: Any = None) -> None:
        self._named: dict[str, int] = {}
        self._of_all: int | None = None
        self._loops: dict[str, None] = {}
        self._used: set[str] = set()
        if isinstance(given, Mapping):
            self._named = {str(key): _checked(f"[{key!r}]", trips) for key, trips in given.items()}
        elif given is not None:
            self._of_all = _checked("", given)

    def of(self, loop: Site) -> int | None:
        if not self._named:
            return self._of_all
        self._loops[source := loop.source] = None
        parts = PurePath(source).parts
        lines = [
            key for key in self._named if parts[-len(PurePath(key).parts) :] == PurePath(key).parts
        ]
        keys = [*lines, *(name for name in loop.functions if name in self._named)]
        self._used.update(keys)
        return self._named[keys[0]] if keys else None

    def check_all_used(self) -> None:
        if unused := [key for key in self._named if key not in self._used]:
            loops = f"those are at {', '.join(self._loops)}" if self._loops else "there is none"
            raise InputError(
                f"while_trips names {unused[0]!r}, which is neither the line of a loop that "
                f"depends on the data nor the function that holds one; {loops}"
            )


def _checked(key: str, trips: Any) -> int:
    if isinstance(trips, bool) or not hasattr(trips, "__index__") or trips < 0:
        raise InputError(f"while_trips{key} must be a whole number, 0 or more, not {trips!r}")
    return operator.index(trips)
