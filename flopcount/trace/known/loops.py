"""What loops carry from trip to trip, and how many trips they make."""

import operator
from collections.abc import Hashable, Sequence
from functools import cached_property

import numpy as np

from flopcount.trace import compat
from flopcount.trace.known.frames import FROM_BODIES, Computed, Frame
from flopcount.trace.known.runs import Array, Index, Runs, UnknownError, check_size
from flopcount.trace.known.sources import At, Part, Reader, Source, Unique, clipped

_MOST_TRIPS_FOLLOWED = 1024  # one by one, where there is no closed form
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "ne": "ne"}


class _Row(Part):
    def __init__(self, aval: object, whole: Source, trip: Index, reverse: bool) -> None:
        super().__init__(aval, whole)
        self._trip, self._reverse = trip, reverse

    def in_whole(self, at: At, reader: Reader) -> At:
        trip = reader.points(self._trip)
        return self._trip.size - 1 - trip if self._reverse else trip, *at


class _Carried(Unique):
    body: Frame

    def __init__(self, first: Source, trip: Index, which: int) -> None:
        super().__init__(first.aval, first)
        self.first, self._trip, self._which = first, trip, which

    def fact(self, depth: int = 0) -> Hashable:
        """Only scalars are followed, and what never changes."""
        followed = getattr(self.aval, "shape", None) == () or self.following is self
        return super().fact(depth) if followed else None

    @property
    def following(self) -> Source:
        """What it is on the next trip."""
        return self.body.result(self._which)

    def step(self, reader: Reader) -> Array | None:
        """What each trip adds to it, if that is an integer and always the same."""
        made = self.following
        if not isinstance(made, Computed) or made.name not in ("add", "sub"):
            return None
        left, right = made.operands
        amount = right if left is self else left if right is self and made.name == "add" else None
        if amount is None or self.aval.dtype.kind not in "iu":
            return None
        try:
            step = reader.on_trip(self._trip, None).read(amount).astype(np.int64)
        except UnknownError:
            return None
        return step if made.name == "add" else -step

    def element(self, at: At, reader: Reader) -> Array:
        outside = reader.on_trip(self._trip, None)
        if self.following is self:
            return outside.read(self.first, at)
        if at:
            raise UnknownError
        trip = reader.points(self._trip)
        if (step := self.step(reader)) is not None:
            first = outside.read(self.first)
            check_size(*map(np.shape, (first, step, trip)))
            return np.asarray(first + step * trip).astype(self.aval.dtype)
        if isinstance(trip, int):
            before = reader.on_trip(self._trip, trip - 1) if trip else outside
            return before.read(self.following if trip else self.first)
        if self._trip.size > _MOST_TRIPS_FOLLOWED:
            raise UnknownError
        values = outside.read(self.first)
        for each in range(1, self._trip.size):
            values = np.where(trip == each, reader.on_trip(self._trip, each).read(self), values)
        return values


def _carrying(
    jaxpr: compat.Jaxpr,
    constants: Sequence[Source],
    firsts: Sequence[Source],
    rows: Sequence[Source],
    runs: Runs,
) -> Frame:
    carried = [_Carried(first, runs.indices[-1], which) for which, first in enumerate(firsts)]
    body = Frame(jaxpr, [*constants, *carried, *rows], runs)
    for each in carried:
        each.body = body
    return body


def scan_body(eqn: compat.Equation, operands: Sequence[Source], around: Runs) -> Frame:
    runs, jaxpr = around.repeated(int(eqn.params["length"])), eqn.params["jaxpr"]
    constants, carried = compat.scan_split(eqn)
    start = constants + carried
    rows = [
        _Row(var.aval, whole, runs.indices[-1], eqn.params["reverse"])
        for var, whole in zip(compat.variables(jaxpr)[1][start:], operands[start:], strict=True)
    ]
    return _carrying(jaxpr, operands[:constants], operands[constants:start], rows, runs)


class _Stacked(Computed):
    """What a scan gives out on each trip, such as the masks that its gradient needs."""

    @cached_property
    def _body(self) -> Frame:
        return scan_body(self.eqn, self.operands, self.frame.runs)

    def _find_fact(self, depth: int) -> Hashable:
        if self.which < compat.scan_split(self.eqn)[1]:  # a carry
            return None
        inner = self._body.result(self.which).fact(depth + 1)
        return None if inner is None else hash((id(self.eqn), self.which, inner))

    def element(self, at: At, reader: Reader) -> Array:
        if self.which < compat.scan_split(self.eqn)[1]:
            raise UnknownError
        index, row = self._body.runs.indices[-1], clipped(at[0], self.aval.shape[0])
        trip = index.size - 1 - row if self.eqn.params["reverse"] else row
        return reader.at_points({index: trip}).read(self._body.result(self.which), at[1:])


FROM_BODIES["scan"] = _Stacked


class WhileLoop:
    def __init__(self, eqn: compat.Equation, operands: Sequence[Source], around: Runs) -> None:
        split, held = eqn.params["cond_nconsts"], eqn.params["body_nconsts"]
        self._around, runs = around, around.repeated(1)
        self._trip = runs.indices[-1]
        constants, firsts = operands[split : split + held], operands[split + held :]
        self.body = _carrying(eqn.params["body_jaxpr"], constants, firsts, (), runs)
        tested = [*operands[:split], *self.body.given[held:]]
        self.test = Frame(eqn.params["cond_jaxpr"], tested, runs)

    def settle(self, trips: Array) -> None:
        self.body.runs = self.test.runs = self.body.runs.stopping_after(trips)

    def trips(self, reader: Reader) -> Array:
        """For each run of what is around it."""
        goes_on = self.test.result(0)
        if goes_on.aval.shape:  # under vmap
            raise UnknownError
        counted = self._counted(goes_on, reader)
        return self._followed(goes_on, reader) if counted is None else counted

    def _counted(self, goes_on: Source, reader: Reader) -> Array | None:
        """In closed form, if it steps an integer to a bound."""
        if not isinstance(goes_on, Computed) or goes_on.name not in _MIRRORED:
            return None
        left, right = goes_on.operands
        outside = reader.on_trip(self._trip, None)
        for counter, limit, relation in (
            (left, right, goes_on.name),
            (right, left, _MIRRORED[goes_on.name]),
        ):
            if counter not in self.test.given or not isinstance(counter, _Carried):
                continue
            if counter.fact() is not None and (step := counter.step(reader)) is not None:
                try:
                    first, bound = (outside.read(each) for each in (counter.first, limit))
                except UnknownError:
                    continue
                check_size(*map(np.shape, (first, step, bound)))
                trips, ends = _steps_to(first.astype(np.int64), step, relation, bound)
                if not self._around.seen(ends).all():
                    raise UnknownError
                return trips
        return None

    def _followed(self, goes_on: Source, reader: Reader) -> Array:
        going, trips = np.True_, 0
        for trip in range(_MOST_TRIPS_FOLLOWED + 1):
            going = going & reader.on_trip(self._trip, trip).read(goes_on)
            if not self._around.seen(going).any():
                return trips
            trips = trips + going.astype(np.int32)
        raise UnknownError


def _steps_to(first: Array, step: Array, relation: str, bound: Array) -> tuple[Array, Array]:
    """With whether the counter gets there, without passing the bound by or wrapping round."""
    starts = getattr(operator, relation)(first, bound)
    distance = bound.astype(np.int64) + {"le": 1, "ge": -1}.get(relation, 0) - first
    moving = np.where(step, step, 1)
    trips = np.where(starts, -(-distance // moving), 0)
    last, limits = first + trips * step, np.iinfo(bound.dtype)
    arrives = (np.sign(distance) == np.sign(step)) & (limits.min <= last) & (last <= limits.max)
    return trips, ~starts | (arrives & (last == bound if relation == "ne" else True))
