"""Benchmarks that were saved more than once, from their first run to their latest."""

from collections.abc import Sequence

from flopcount.core import units
from flopcount.report.digest import History
from flopcount.report.document import Document, Table, cell
from flopcount.report.metrics import METRICS, change
from flopcount.results.benchmarks import COUNTS, TIME

SHOWN = ("flops", "bytes", "peak_memory_bytes", "device_flops", "collective_bytes", TIME)

RESULT = History


def document(rows: Sequence[History]) -> Document:
    cells = (
        [
            cell("benchmark", row.name),
            cell("runs", len(row.runs), units.whole),
            cell("first", row.runs[0].environment.get("commit")),
            cell("latest", row.runs[-1].environment.get("commit")),
            *(cell(METRICS[metric].label, row.overall(metric), change) for metric in SHOWN),
        ]
        for row in rows
    )
    notes = ["Of repeated runs, only the latest is shown in full."]
    if any(row.overall(TIME) for row in rows):
        notes.append(
            "Times are compared only with those from the latest run's machine. They are from "
            "separate runs, so a change may be noise: flopcount compare judges that."
        )
    table = Table.of("Change from the first run to the latest", cells)
    return Document(_headline(rows), [table], notes)


def _headline(rows: Sequence[History]) -> str:
    span = f"Over {max(len(row.runs) for row in rows):,} runs"
    moves = [(r, m, ratio) for r in rows for m in COUNTS if (ratio := r.overall(m)) is not None]
    if not moves:
        return f"{span}, only times were recorded."
    row, metric, ratio = max(moves, key=lambda move: max(move[2], 1 / move[2]))
    if ratio == 1:
        return f"{span}, every count ended where it began."
    return (
        f"{span}, the count that moved most is the {METRICS[metric].label} of {row.name}: "
        f"{change(ratio)}."
    )
