"""What `count --by collective` found that the devices exchange."""

from collections import defaultdict
from collections.abc import Sequence

from flopcount.core import units
from flopcount.core.device_counts import mesh_in_words
from flopcount.counting.result import CollectiveResult
from flopcount.report.document import Cell, Document, Table, cell
from flopcount.report.views._long_lists import abridged, place_of

_Rows = Sequence[CollectiveResult]


def section(subject: str, rows: _Rows) -> Document:
    first = rows[0]
    devices, mesh = first.devices or 1, mesh_in_words(first.mesh_shape)
    if not (count := sum(row.count for row in rows)):
        if first.split_evenly:
            return Document(f"{subject} has no collectives that could be counted.")
        why = f" on the mesh {mesh}" if first.mesh_shape else ": it isn't sharded"
        return Document(f"{subject} has no collectives{why}.")

    def amounts(group: _Rows) -> list[Cell]:
        return [
            cell("count", sum(row.count for row in group), units.whole),
            cell("a device sends", _sent(group) // devices, units.size),
            cell("share", _sent(group) / (_sent(rows) or 1), units.percent),
        ]

    def line(group: _Rows, like: CollectiveResult | None, *place: str | None) -> list[Cell]:
        return [
            cell("kind", like and _kind(like)),
            cell("axes", like and _axes(like)),
            cell("group size", like.group_size if like else None, units.whole),
            cell("bytes", like.bytes if like else None, units.size),
            *amounts(group),
            *map(cell, ("scope", "source"), place),
        ]

    kinds = defaultdict(list)
    for row in rows:
        kinds[_kind(row), _axes(row)].append(row)
    totals = [*sorted(kinds.items(), key=lambda each: -_sent(each[1])), (("total", None), rows)]
    summary = [[cell("kind", k), cell("axes", axes), *amounts(own)] for (k, axes), own in totals]
    shown, rest = abridged(
        rows, lambda r: (r.kind, *r.axes, r.group_size, r.bytes), lambda r: _sent([r])
    )
    lines = [line(group, group[0], *place_of(group)) for group in shown]
    lines += [line(rest, None, f"{len(rest):,} smaller", None)] if rest else []
    at_least = "at least " if first.split_evenly else ""
    headline = (
        f"{subject} runs {at_least}{count:,} collective{'s' * (count != 1)} on the mesh {mesh}. "
        f"Each of {devices:,} devices sends {at_least}{units.size(_sent(rows) // devices)}."
    )
    tables = [Table.of("By kind", summary, keys=2), Table.of("Collectives", lines, keys=2)]
    return Document(headline, tables, _notes(rows, len(shown)))


def _kind(row: CollectiveResult) -> str:
    return row.kind or "(unknown)"


def _axes(row: CollectiveResult) -> str | None:
    return ", ".join(row.axes) or None


def _sent(rows: _Rows) -> int:
    return sum(row.collective_bytes or 0 for row in rows)


def _notes(rows: _Rows, lines: int) -> list[str]:
    notes = [
        "Bytes are those of one device's array: the result of an all-gather, and otherwise the "
        "input. In a ring of n a device sends (n − 1)/n of that, and in an all-reduce twice over."
    ]
    if lines < len(rows):
        notes.append(f"The {len(rows):,} rows are abridged here; JSON and CSV have them all.")
    return notes
