"""The meshes and the arrays' shardings that a gate found changed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from flopcount.core import units
from flopcount.core.device_counts import mesh_in_words
from flopcount.gate.result import Change, ShardingChange
from flopcount.report.document import Table, cell

_MOST_LINES = 8  # for one benchmark


class _Line(NamedTuple):
    benchmark: str
    what: str
    change: str | None
    arrays: Sequence[ShardingChange] = ()


def table(rows: Sequence[Change]) -> Table:
    cells = (
        [
            cell("benchmark", line.benchmark),
            cell("what", line.what),
            cell("change", line.change),
            cell("a device holds", line.arrays or None, _held),
        ]
        for line in _lines(rows)
    )
    return Table.of("Sharding that changed", cells, keys=2)


def sentence(rows: Sequence[Change]) -> str:
    """For a headline, to which it is added. ``rows`` are of one benchmark."""
    said = [f" The mesh changed: {line.change}." for line in _lines(rows) if not line.arrays]
    if arrays := [each for row in rows for each in row.shardings or ()]:
        more = f", and {len(arrays) - 1:,} more" if arrays[1:] else ""
        said.append(f" Sharding changed for {arrays[0]['name']}: {_specs(arrays[0])}{more}.")
    return "".join(said)


def _lines(rows: Sequence[Change]) -> Iterator[_Line]:
    meshes = {row.name: row.mesh_change for row in rows if row.mesh_change}
    for name, mesh in meshes.items():
        yield _Line(name, "the mesh", " → ".join(map(mesh_in_words, (mesh["base"], mesh["new"]))))
    for row in rows:
        arrays, alike = row.shardings or (), defaultdict(list)
        for at, each in enumerate(arrays):
            alike[_specs(each) if len(arrays) > _MOST_LINES else at].append(each)
        groups = list(alike.values())
        for group in groups[:_MOST_LINES]:
            more = f" and {len(group) - 1:,} more" if group[1:] else ""
            yield _Line(row.name, group[0]["name"] + more, _specs(group[0]), group)
        if rest := [each for group in groups[_MOST_LINES:] for each in group]:
            yield _Line(row.name, f"{len(rest):,} more", None, rest)


def _specs(array: ShardingChange) -> str:
    return f"{array['base']} → {array['new']}"


def _held(arrays: Sequence[ShardingChange]) -> str:
    before, after = sum(x["base_bytes"] for x in arrays), sum(x["new_bytes"] for x in arrays)
    return f"{units.size(before)} → {units.size(after)}"
