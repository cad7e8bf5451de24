"""The runs of a body, as the points of the loops and grids around it that reach it."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

Array = Any  # or a number; each index that it depends on has an axis, counted from the last
Points = Callable[["Index"], Array]

MOST_POINTS = 2**25


class UnknownError(Exception):
    """It can't be known before the program runs."""

    why = "depends on the data"


class TooManyPointsError(UnknownError):
    why = f"differs over more than {MOST_POINTS:,} points, which are too many to follow"


@dataclass(eq=False)
class Index:
    """What counts the trips of a loop, the points along an axis of a grid, or devices."""

    depth: int  # how many others are around it
    size: int = 1
    over_devices: bool = False

    @cached_property
    def everywhere(self) -> Array:
        check_size((self.size,))
        return np.arange(self.size, dtype=np.int32).reshape(-1, *[1] * self.depth)

    def bears_on(self, values: Array) -> bool:
        return bool(np.ndim(values) > self.depth and np.shape(values)[-1 - self.depth] > 1)


def everywhere(index: Index) -> Array:
    return index.everywhere


def check_size(*shapes: tuple[int, ...]) -> None:
    if math.prod(np.broadcast_shapes(*shapes)) > MOST_POINTS:
        raise TooManyPointsError


@dataclass(frozen=True, eq=False)
class Runs:
    indices: tuple[Index, ...] = ()
    conditions: tuple[Callable[[Points], Array], ...] = ()
    named: Mapping[Hashable, Index] = field(default_factory=dict)  # a kernel's axes

    def repeated(self, size: int, over_devices: bool = False) -> "Runs":
        """Its last index is the new one."""
        return replace(self, indices=(*self.indices, Index(len(self.indices), size, over_devices)))

    def naming(self, *names: Hashable) -> "Runs":
        return replace(self, named={**self.named, **dict.fromkeys(names, self.indices[-1])})

    def stopping_after(self, trips: Array) -> "Runs":
        """Those in which the last index, whose size isn't yet settled, is under ``trips``."""
        *outer, index = self.indices
        seen = replace(self, indices=tuple(outer)).seen(trips)
        index.size = max(int(seen.max()), 1)
        if seen.min() == seen.max():
            return self

        def going_on(points: Points) -> Array:
            check_size(np.shape(points(index)), np.shape(bound := self._at(trips, points)))
            return points(index) < bound

        return replace(self, conditions=(*self.conditions, going_on))

    def where(self, holds: Array) -> "Runs":
        return replace(self, conditions=(*self.conditions, lambda points: self._at(holds, points)))

    def seen(self, values: Array) -> Array:
        """The values that the runs take, in proportion to how often they do."""
        values = np.asarray(values)
        if values.min() == values.max():
            return values.ravel()[:1]
        live, others = np.ones(values.shape, bool), [each(everywhere) for each in self.conditions]
        # A condition on other indices altogether leaves the proportions as they are.
        while joined := [each for each in others if self._share_an_index(each, live)]:
            others = [each for each in others if not self._share_an_index(each, live)]
            for condition in joined:
                check_size(live.shape, np.shape(condition))
                live = live & condition
        return np.broadcast_to(values, live.shape)[live]

    def mean(self, values: Array) -> Fraction:
        seen = self.seen(values)
        return Fraction(int(seen.sum(dtype=np.int64)), len(seen))

    def reach(self, points: Points) -> Array:
        """Whether each of the points is one of the runs."""
        return np.all(np.broadcast_arrays(True, *(each(points) for each in self.conditions)), 0)

    def differ_by_device(self, values: Array) -> bool:
        axes = (-1 - i.depth for i in self.indices if i.over_devices and i.bears_on(values))
        return any(np.any(np.diff(values, axis=axis)) for axis in axes)

    def _share_an_index(self, one: Array, other: Array) -> bool:
        return any(index.bears_on(one) and index.bears_on(other) for index in self.indices)

    def _at(self, values: Array, points: Points) -> Array:
        if points is everywhere or not np.ndim(values):
            return values
        around = self.indices[: np.ndim(values)]
        return values[tuple(points(i) if i.bears_on(values) else 0 for i in reversed(around))]
