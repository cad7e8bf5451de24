"""A machine's measured peaks, and the speeds that were fitted to it."""

from collections.abc import Sequence

from flopcount.core import units
from flopcount.core.rows import Row
from flopcount.report.document import Column, Document, Table

_PEAKS = [
    Column("device", "device"),
    Column("float32 product", "peak_flops_per_s", units.flops_per_s),
    Column("memory", "peak_bytes_per_s", units.bytes_per_s),
    Column("a call", "call_s", units.duration),
    Column("fit error", "fit_error", units.percent),
]
_KERNELS = [
    Column("kind of kernel", "kind"),
    Column("arithmetic", "flops_per_s", units.flops_per_s),
    Column("traffic", "bytes_per_s", units.bytes_per_s),
    Column("launch", "launch_s", units.duration),
]


def document(rows: Sequence[Row]) -> Document:
    latest = rows[-1]
    headline = (
        f"{latest['device']} multiplies at {units.flops_per_s(latest['peak_flops_per_s'])} and "
        f"moves memory at {units.bytes_per_s(latest['peak_bytes_per_s'])}."
    )
    tables = [Table.of("Measured", rows, _PEAKS)]
    for row in {row["device"]: row for row in rows}.values():
        tables.append(Table.of(f"Fitted for {row['device']}", row["kernels"], _KERNELS))
    notes = [
        f"Timing and fitting {len(latest['microbenchmarks'])} microbenchmarks took "
        f"{units.duration(latest['calibration_s'])}. The fit error is their median distance from "
        "the model; predictions for other programs are further off.",
        "A kernel pays for its arithmetic, its traffic and its launch together, so none of the "
        "fitted rates is one that it reaches.",
    ]
    if untimed := latest.get("untimed"):
        notes.append(f"Left until a prediction needs them: {', '.join(untimed)}.")
    if latest["file"]:
        notes.append(f"The calibration is kept in {latest['file']}.")
    return Document(headline, tables, notes)
