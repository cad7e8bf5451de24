"""The single matrix products that `make accelerator` times."""

from collections.abc import Sequence

from flopcount.core import units
from flopcount.core.rows import Row
from flopcount.report.document import Column, Document, Table


def _rate(row: Row) -> float:
    return float(2 * row["batch"] * row["m"] * row["n"] * row["k"] / row["measured_s"])


_KEYS = [Column("precision", "precision"), *(Column(n, n, str) for n in ("batch", "m", "n", "k"))]
_TIMES = [
    Column("measured", "measured_s", units.duration),
    Column("predicted", "predicted_s", units.duration),
    Column("FLOP/s", _rate, units.flops_per_s),
]


def document(rows: Sequence[Row]) -> Document:
    best = max(rows, key=_rate)
    headline = (
        f"The fastest matrix product on {best['device']} ran at "
        f"{units.flops_per_s(_rate(best))}, in {best['precision']}."
    )
    table = Table.of(f"Measured on {best['device']}", rows, [*_KEYS, *_TIMES], len(_KEYS))
    note = (
        "Times are the profiler's, without the host's part. Predictions are from the data sheet "
        "and published runs."
    )
    return Document(headline, [table], [note])
