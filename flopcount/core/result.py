"""What commands produce: typed results, whose attributes are the keys of their JSON."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, dataclass_transform

from flopcount.core.errors import InputError
from flopcount.core.limits import LARGEST_AMOUNT

Row = dict[str, Any]
"""A result as plain JSON, on its way to or from a file or another process."""


@dataclass_transform(kw_only_default=True)
class _Keys:
    """A dataclass that keeps only the values it is given, so that its JSON has no other keys."""

    def __init_subclass__(cls) -> None:
        dataclass(cls, init=False, repr=False, eq=False, kw_only=True)

    def __init__(self, /, **values: Any) -> None:
        vars(self).update(values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Keys) and vars(self) == vars(other)

    def __repr__(self) -> str:
        brief = (f"{k}={v!r}" for k, v in vars(self).items() if not isinstance(v, list | dict))
        return f"{type(self).__name__}({', '.join(brief)}, …)"


class Result(_Keys):
    """In seconds, bytes, FLOPs and fractions. What doesn't apply to it is None.

    It holds everything that is shown about it, so that a saved one can be reported later.
    """

    assumptions: Sequence[str] = ()  # both are sentences
    warnings: Sequence[str] = ()


class SavedResult(Result):
    """From a file, which anyone may have edited, and so of no type until ``read_as`` gives one."""


R = TypeVar("R", bound=Result)


def read_as(kind: type[R], result: Result) -> R:
    if isinstance(result, kind):
        return result
    import msgspec

    # Null notes are as good as none.
    row = {
        k: _checked(v) for k, v in vars(result).items() if v or k not in ("assumptions", "warnings")
    }
    try:
        msgspec.convert(row, kind)
    except msgspec.ValidationError as error:
        raise InputError(f"a saved row isn't one that its command gives: {error}") from error
    return kind(**row)


def note(result: Result, assumptions: Iterable[str] = (), warnings: Iterable[str] = ()) -> None:
    result.assumptions = [*result.assumptions, *assumptions]
    result.warnings = [*result.warnings, *warnings]


def row_of(result: Result) -> Row:
    row: Row = _plain(vars(result))
    return row


def _plain(value: Any) -> Any:
    """A copy with NaN and infinities as None, since JSON has no way to write them."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _checked(value: Any) -> Any:
    """With 12 for 12.0, which is how some tools write whole numbers back."""
    if isinstance(value, dict):
        return {key: _checked(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_checked, value))
    if isinstance(value, int | float) and abs(value) > LARGEST_AMOUNT:
        raise InputError(f"a saved row has a number past the limit of {LARGEST_AMOUNT:g}")
    return int(value) if isinstance(value, float) and value.is_integer() else value
