"""Benchmarks that pytest ran, with `jax_benchmark` or with pytest-benchmark's own fixture."""

from collections.abc import Sequence

from flopcount.core import units
from flopcount.report.document import Cell, Document, Table, cell
from flopcount.results.pytest_json import PytestResult

RESULT = PytestResult


def _cells(row: PytestResult) -> list[Cell]:
    return [
        cell("benchmark", row.name),
        cell("time", row.median_s, units.duration),
        cell("compile", row.compile_s, units.duration),
        cell("FLOPs", row.flops, units.flops),
        cell("bytes moved", row.bytes, units.size),
        cell("peak memory", row.peak_memory_bytes, units.size),
        cell("rate", row.flops_per_s, units.flops_per_s),
        cell("utilisation", row.utilisation, units.percent),
    ]


def document(rows: Sequence[PytestResult]) -> Document:
    notes = ["Times are measured medians; FLOPs, bytes and memory are counted."]
    if any(row.utilisation is not None for row in rows):
        notes.append(
            "Utilisation is the rate over that of a large matrix product, measured there too."
        )
    return Document(_headline(rows), [Table.of("", map(_cells, rows))], notes)


def _headline(rows: Sequence[PytestResult]) -> str:
    timed = [(row.median_s, row.name) for row in rows if row.median_s]
    if not timed:
        return "These benchmarks were counted and not timed."
    devices = sorted({row.device for row in rows if row.device})
    where = f" on {' and '.join(devices)}" if devices else ""
    longest_s, slowest = max(timed)
    took = f"{slowest} takes {units.duration(longest_s)} a call{where}."
    return f"The slowest of {len(rows):,} benchmarks, {took}" if rows[1:] else took
