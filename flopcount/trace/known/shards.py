"""What each device of a shard_map is given, and which of them makes each part of a result."""

from collections.abc import Sequence
from typing import Any

from flopcount.trace import compat
from flopcount.trace.arrays import Aval
from flopcount.trace.known.elements import device_axis
from flopcount.trace.known.runs import Array, Index, Runs
from flopcount.trace.known.sources import At, Part, Reader, Source
from flopcount.trace.replication import axes_along


class _Shard(Part):
    def __init__(self, aval: Aval, whole: Source, devices: Sequence[Sequence[Index]]) -> None:
        super().__init__(aval, whole)
        self._devices = devices  # along each of its first axes

    def in_whole(self, at: At, reader: Reader) -> At:
        moved = list(at)
        for axis, indices in enumerate(self._devices):
            stride = self.aval.shape[axis]
            for index in reversed(indices):
                moved[axis] = moved[axis] + reader.points(index) * stride
                stride *= index.size
        return moved


class Devices:
    def __init__(self, eqn: compat.Equation, around: Runs) -> None:
        self._params, self.runs, self._indices = eqn.params, around, {}
        for axis, size in manual_sizes(eqn).items():
            self.runs = self.runs.repeated(size, over_devices=True).naming(device_axis(axis))
            self._indices[axis] = self.runs.indices[-1]

    def shards(self, operands: Sequence[Source]) -> list[Source]:
        given = compat.variables(self._params["jaxpr"])[1]
        along = map(self._along, self._params["in_specs"])
        return list(map(_Shard, (var.aval for var in given), operands, along))

    def read_result(self, which: int, shard: Source, at: At, reader: Reader) -> Array:
        """From the device that holds each element, or the first of those that do."""
        within, holder = list(at), dict.fromkeys(self._indices.values(), 0)
        for axis, indices in enumerate(self._along(self._params["out_specs"][which])):
            number, within[axis] = divmod(at[axis], shard.aval.shape[axis])
            for index in reversed(indices):
                number, holder[index] = divmod(number, index.size)
        return reader.at_points(holder).read(shard, within)

    def _along(self, spec: Any) -> list[list[Index]]:
        return [[self._indices[a] for a in axes if a in self._indices] for axes in axes_along(spec)]


def manual_sizes(eqn: compat.Equation) -> dict[Any, int]:
    manual = compat.manual_axes(eqn)
    return {axis: size for axis, size in eqn.params["mesh"].shape.items() if axis in manual}
