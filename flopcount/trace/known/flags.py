"""Bounds on flags that follow partly from positions and partly from the data."""

from functools import cached_property

import numpy as np

from flopcount.trace.known.frames import Computed
from flopcount.trace.known.runs import Array, Points, UnknownError
from flopcount.trace.known.sources import At, Reader, Source

# Masks are often kept as ones and zeros, which these leave as they are or combine as flags would.
_KEEP_FLAGS = """convert_element_type mul min max broadcast_in_dim reshape squeeze transpose
    slice""".split()  # noqa: SIM905


class OnEachDevice(Reader):
    knows_devices = True


class FlagReader(OnEachDevice):
    """Reads whether any data could make a flag true or, if not ``hopeful``, whether all would."""

    def __init__(self, points: Points, depth: int = 0, hopeful: bool = True) -> None:
        super().__init__(points, depth)
        self.hopeful = np.bool_(hopeful)

    def moved_to(self, points: Points) -> Reader:
        return FlagReader(points, self._depth, bool(self.hopeful))

    def arms(self, choice: Computed, at: At) -> tuple[Array, Array]:
        """Whether any data could pick its first case, and its second."""
        which = choice.operands[0]
        readers = (self._opposite, self) if self.hopeful else (self, self._opposite)
        must, may = (reader.read(which, at if which.aval.shape else ()) for reader in readers)
        return ~must, may

    def _element(self, source: Source, at: At) -> Array:
        if source.aval.dtype != bool:
            return super()._element(source, at)
        try:
            return (
                self._made(source, at) if isinstance(source, Computed) else source.element(at, self)
            )
        except UnknownError:
            return self.hopeful

    def _made(self, flags: Computed, at: At) -> Array:
        if flags.name == "not":
            return ~self._opposite.read(flags.operands[0], at)
        if is_choice(flags):
            pairs = zip(self.arms(flags, at), flags.operands[1:], strict=True)
            a, b = (np.where(may, self.read(case, at), ~self.hopeful) for may, case in pairs)
            return a | b if self.hopeful else a & b
        if flags.name in ("eq", "ne", "gt", "convert_element_type") and _tests_for_zero(flags):
            return flags.element(at, _AsNumbers(self._opposite if flags.name == "eq" else self))
        if flags.name in ("eq", "ne", "xor"):
            return OnEachDevice(self.points, self._depth).read(flags, at)
        return flags.element(at, self)

    @cached_property
    def _opposite(self) -> "FlagReader":
        return FlagReader(self.points, self._depth, not self.hopeful)


class _AsNumbers(OnEachDevice):
    """Reads numbers that stand for flags, with the data as all ones or as all zeros."""

    def __init__(self, flags: FlagReader) -> None:
        super().__init__(flags.points, flags._depth)
        self._flags = flags

    def _element(self, source: Source, at: At) -> Array:
        if (
            source.aval.dtype != bool
            and isinstance(source, Computed)
            and source.name in _KEEP_FLAGS
        ):
            return source.element(at, self)
        try:
            return self._flags.read(source, at)
        except UnknownError:
            return self._flags.hopeful.astype(source.aval.dtype)


def is_choice(source: Computed) -> bool:
    return source.name == "select_n" and source.operands[0].aval.dtype == bool


def _tests_for_zero(test: Computed) -> bool:
    try:
        return all(
            not (each.aval.shape or np.any(Reader().read(each))) for each in test.operands[1:]
        )
    except UnknownError:
        return False
