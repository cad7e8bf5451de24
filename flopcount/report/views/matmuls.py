"""The single matrix products that `make accelerator` times."""

from collections.abc import Sequence

from flopcount.core import units
from flopcount.core.result import Result
from flopcount.report.document import Cell, Document, Table, cell


class MatmulResult(Result):
    device: str
    precision: str
    batch: int
    m: int
    n: int
    k: int
    measured_s: float
    predicted_s: float | None


RESULT = MatmulResult


def _rate(row: MatmulResult) -> float:
    return 2 * row.batch * row.m * row.n * row.k / row.measured_s if row.measured_s else 0


def _cells(row: MatmulResult) -> list[Cell]:
    sizes = {"batch": row.batch, "m": row.m, "n": row.n, "k": row.k}
    return [
        cell("precision", row.precision),
        *(cell(name, size, str) for name, size in sizes.items()),
        cell("measured", row.measured_s, units.duration),
        cell("predicted", row.predicted_s, units.duration),
        cell("FLOP/s", _rate(row), units.flops_per_s),
    ]


def document(rows: Sequence[MatmulResult]) -> Document:
    best = max(rows, key=_rate)
    headline = (
        f"The fastest matrix product on {best.device} ran at "
        f"{units.flops_per_s(_rate(best))}, in {best.precision}."
    )
    table = Table.of(f"Measured on {best.device}", map(_cells, rows), keys=5)
    note = (
        "Times are the profiler's, without the host's part. Predictions are from the data sheet "
        "and published runs."
    )
    return Document(headline, [table], [note])
