"""What each device of a shard_map is given."""

from collections.abc import Mapping, Sequence
from typing import Any

from flopcount.trace import compat
from flopcount.trace.arrays import Aval
from flopcount.trace.known.frames import Frame
from flopcount.trace.known.runs import Index, Runs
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


def shard_body(
    eqn: compat.Equation, operands: Sequence[Source], manual: Mapping[Any, int], runs: Runs
) -> Frame:
    """A device's own number stays unknown, so that a branch on it is priced for the busiest."""
    indices = {}
    for axis, size in manual.items():
        runs = runs.repeated(size, over_devices=True)
        indices[axis] = runs.indices[-1]
    jaxpr = eqn.params["jaxpr"]
    shards = [
        _Shard(var.aval, whole, [[indices[a] for a in axes if a in indices] for axes in along])
        for var, whole, along in zip(
            compat.variables(jaxpr)[1],
            operands,
            map(axes_along, eqn.params["in_specs"]),
            strict=True,
        )
    ]
    return Frame(jaxpr, shards, runs)
