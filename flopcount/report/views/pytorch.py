"""What `make accelerator` times beside PyTorch."""

from collections.abc import Sequence

from flopcount.core import units
from flopcount.core.rows import Row
from flopcount.report.document import Column, Document, Table

_COLUMNS = [
    Column("name", "name"),
    Column("against PyTorch", "pytorch"),
    Column("batch", "batch", units.whole),
    Column("ours", "jax_s", units.duration),
    Column("PyTorch's", "pytorch_s", units.duration),
    Column("speedup", "speedup", units.times),
    Column("95% interval", "speedup_ci", lambda ci: " to ".join(map(units.times, ci))),
]


def document(rows: Sequence[Row]) -> Document:
    wins = sum(row["speedup"] > 1 for row in rows)
    headline = f"flopcount's JAX is faster than PyTorch in {wins} of {len(rows)} comparisons."
    table = Table.of(f"Measured on {rows[0]['device']}", rows, _COLUMNS, keys=2)
    note = (
        "Both sides queue their calls and wait for the last, in turns. PyTorch gets its random "
        "draws for nothing, and its compiled step uses CUDA graphs on a GPU."
    )
    return Document(headline, [table], [note])
