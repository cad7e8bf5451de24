"""A machine's measured peaks, and the speeds that were fitted to it."""

from collections.abc import Sequence

from flopcount.calibration.result import CalibrationResult, FittedKernel
from flopcount.core import units
from flopcount.report.document import Cell, Document, Table, cell

RESULT = CalibrationResult


def _peaks(row: CalibrationResult) -> list[Cell]:
    return [
        cell("device", row.device),
        cell("float32 product", row.peak_flops_per_s, units.flops_per_s),
        cell("memory", row.peak_bytes_per_s, units.bytes_per_s),
        cell("a call", row.call_s, units.duration),
        cell("fit error", row.fit_error, units.percent),
    ]


def _speeds(row: FittedKernel) -> list[Cell]:
    return [
        cell("kind of kernel", row["kind"]),
        cell("arithmetic", row["flops_per_s"], units.flops_per_s),
        cell("traffic", row["bytes_per_s"], units.bytes_per_s),
        cell("launch", row["launch_s"], units.duration),
    ]


def document(rows: Sequence[CalibrationResult]) -> Document:
    latest = rows[-1]
    headline = (
        f"{latest.device} multiplies at {units.flops_per_s(latest.peak_flops_per_s)} and "
        f"moves memory at {units.bytes_per_s(latest.peak_bytes_per_s)}."
    )
    tables = [Table.of("Measured", map(_peaks, rows))]
    for row in {row.device: row for row in rows}.values():
        tables.append(Table.of(f"Fitted for {row.device}", map(_speeds, row.kernels)))
    notes = [
        f"Timing and fitting {len(latest.microbenchmarks)} microbenchmarks took "
        f"{units.duration(latest.calibration_s)}. The fit error is their median distance from "
        "the model; predictions for other programs are further off.",
        "A kernel pays for its arithmetic, its traffic and its launch together, so none of the "
        "fitted rates is one that it reaches.",
    ]
    if untimed := latest.untimed:
        notes.append(f"Left until a prediction needs them: {', '.join(untimed)}.")
    if latest.file:
        notes.append(f"The calibration is kept in {latest.file}.")
    return Document(headline, tables, notes)
