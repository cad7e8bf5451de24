"""Where an array's elements come from, and the reading of them."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np

from flopcount.trace.arrays import Aval, is_reference, nbytes
from flopcount.trace.known.runs import Array, Index, Points, UnknownError, everywhere

At = Sequence[Array]  # an index along each of an array's axes

DEEPEST = 120  # operations in a chain, which Python's stack must hold
_LARGEST_CONSTANT_BYTES = 2**28
_serial_numbers = count()


class Source:
    """An array of which nothing is known."""

    def __init__(self, aval: Aval) -> None:
        self.aval = aval

    def fact(self, depth: int = 0) -> Hashable:
        """Equal for sources that hold the same, and None if there is nothing to read."""
        return None

    def element(self, at: At, reader: "Reader") -> Array:
        raise UnknownError


class Unique(Source):
    """One that is made of another, in a way that no other is taken to be."""

    def __init__(self, aval: Aval, made_of: Source | None = None) -> None:
        super().__init__(aval)
        self.made_of = made_of
        self._serial_number = next(_serial_numbers)

    def fact(self, depth: int = 0) -> Hashable:
        unknown = self.made_of and self.made_of.fact(depth + 1) is None
        return None if unknown else self._serial_number


class Constant(Source):
    def __init__(self, aval: Aval, array: Any) -> None:
        super().__init__(aval)
        self._given = array

    def fact(self, depth: int = 0) -> Hashable:
        if getattr(self.aval, "shape", None) != ():
            return "array", id(self._given)
        return None if self._array is None else repr(self._array.item())

    def element(self, at: At, reader: "Reader") -> Array:
        if self._array is None:
            raise UnknownError
        return self._array[tuple(map(clipped, at, self._array.shape))]

    @cached_property
    def _array(self) -> Array:
        if is_reference(self.aval) or not 0 < nbytes(self.aval) <= _LARGEST_CONSTANT_BYTES:
            return None
        try:
            return np.asarray(self._given)
        except (TypeError, RuntimeError):  # a tracer, a key, or an array that isn't on this host
            return None


def clipped(index: Array, size: int) -> Array:
    """A point that never runs may ask for anything."""
    return np.minimum(np.maximum(index, 0), size - 1)


class Part(Unique):
    """The part of an array that a body is given: a scan's row, a kernel's block or a shard."""

    def __init__(self, aval: Aval, whole: Source) -> None:
        super().__init__(aval, whole)
        self.whole = whole

    def element(self, at: At, reader: "Reader") -> Array:
        return reader.read(self.whole, self.in_whole(at, reader))

    def in_whole(self, at: At, reader: "Reader") -> At:
        raise NotImplementedError


class Reader:
    """Reads elements at some points of the indices: by default, at all."""

    # Operations whose result it takes to be that of their one known operand.
    overlooks: tuple[str, ...] = ()
    # Otherwise a device's own number is unknown, and a branch on it is priced for the busiest.
    knows_devices = False

    def __init__(self, points: Points = everywhere, depth: int = 0) -> None:
        self.points = points
        self._depth = depth
        self._read: dict[Hashable, tuple[At, Array]] = {}
        self._trips: dict[tuple[Index, int | None], Reader] = {}
        self._around: dict[Index, Reader] = {}

    def read(self, source: Source, at: At = ()) -> Array:
        key = source, *[each if isinstance(each, int) else (id(each),) for each in at]
        if key not in self._read:
            self._read[key] = at, self._attempt(source, at)  # which keeps those ids in use
        if isinstance(result := self._read[key][1], UnknownError):
            raise result
        return result

    def on_trip(self, index: Index, trip: int | None) -> "Reader":
        """One for a single trip of a loop or, with None, for what no trip has a part in."""
        if index in self._around:
            return self._around[index].on_trip(index, trip)

        def points(asked: Index) -> Array:
            if asked is index and trip is None:
                raise UnknownError
            return trip if asked is index else self.points(asked)

        if (index, trip) not in self._trips:
            self._trips[index, trip] = self.moved_to(points)
            self._trips[index, trip]._around = self._around | {index: self}
        return self._trips[index, trip]

    def at_points(self, given: Mapping[Index, Array]) -> "Reader":
        return self.moved_to(lambda i: given[i] if i in given else self.points(i))

    def moved_to(self, points: Points) -> "Reader":
        return type(self)(points, self._depth)

    def _attempt(self, source: Source, at: At) -> Array:
        self._depth += 1
        try:
            if self._depth > DEEPEST:
                raise UnknownError
            with np.errstate(all="ignore"):
                return self._element(source, at)
        except UnknownError as error:
            return error
        finally:
            self._depth -= 1

    def _element(self, source: Source, at: At) -> Array:
        if source.fact() is None:
            raise UnknownError
        return source.element(at, self)


class BoundsReader(Reader):
    """Reads a range at its widest, if the data can only narrow it as ``min(length, end)`` does."""

    overlooks = ("min", "max")
