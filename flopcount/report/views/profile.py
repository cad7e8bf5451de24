"""Busy time in a profiler trace."""

from collections.abc import Sequence

from flopcount.benchmark.result import ProfileResult
from flopcount.core import units
from flopcount.report.document import Document, Table, cell

_MOST_SHOWN = 25
_GROUP_KEYS = ("module", "op", "scope", "phase")
_BUSY = "Busy time is the union of the operations' intervals, as measured by the profiler."

RESULT = ProfileResult


def document(rows: Sequence[ProfileResult]) -> Document:
    devices = [row for row in rows if row.span_s is not None]
    groups = [row for row in rows if row.span_s is None]
    parts = [view(own) for view, own in ((_by_device, devices), (_by_group, groups)) if own]
    tables = [table for part in parts for table in part.tables]
    return Document(parts[0].headline, tables, [note for part in parts for note in part.notes])


def _by_device(rows: Sequence[ProfileResult]) -> Document:
    busiest = max(rows, key=lambda row: row.busy_s)
    among = f", the busiest of {len(rows)} devices," if len(rows) > 1 else ""
    headline = (
        f"{busiest.device}{among} worked for {units.duration(busiest.busy_s)} of the "
        f"{units.duration(busiest.span_s or 0)} from its first operation to its last."
    )
    cells = (
        [
            cell("device", row.device),
            cell("kind", row.device_kind),
            cell("busy", row.busy_s, units.duration),
            cell("span", row.span_s, units.duration),
            cell("busy share", row.busy_s / (row.span_s or 1), units.percent),
            cell("events", row.events, units.whole),
        ]
        for row in rows
    )
    return Document(headline, [Table.of("", cells)], [_BUSY])


def _by_group(rows: Sequence[ProfileResult]) -> Document:
    """Devices mostly do the same, so the first stands for all."""
    device = rows[0].device
    own = [row for row in rows if row.device == device]
    top, shown = own[0], own[:_MOST_SHOWN]
    keys = [key for key in _GROUP_KEYS if key in vars(top)]
    telling = [key for key in keys if key != "module"] or keys
    what = " ".join(filter(None, (getattr(top, key) for key in telling)))
    unnamed = " ".join(["operations that name no", *keys[:1]])
    headline = (
        f"{device} spent {units.percent(top.share or 0)} of its busy time, "
        f"{units.duration(top.busy_s)}, on {what or unnamed}."
    )
    cells = (
        [
            *(cell(key, getattr(row, key) or "(none)") for key in keys),
            cell("busy", row.busy_s, units.duration),
            cell("share", row.share, units.percent),
            cell("events", row.events, units.whole),
        ]
        for row in shown
    )
    notes = [_BUSY, "Operations that overlap share the time equally, so the rows add up to it."]
    if "phase" in keys:
        notes.append(
            "Other is what a training step does outside differentiation, such as the optimiser. "
            "Transfers, and copies that the compiler adds, have no phase."
        )
    if (hidden := len(rows) - len(shown)) > 0:
        notes.append(f"{hidden:,} more rows, shorter or of other devices, are in --format csv.")
    return Document(headline, [Table.of(device, cells, len(keys))], notes)
