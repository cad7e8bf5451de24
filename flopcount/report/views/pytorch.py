"""What `make accelerator` times beside PyTorch."""

from collections.abc import Sequence

from flopcount.core import units
from flopcount.core.result import Result
from flopcount.report.document import Cell, Document, Table, cell


class PyTorchResult(Result):
    name: str
    batch: int
    device: str
    pytorch: str
    jax_s: float
    pytorch_s: float
    speedup: float
    speedup_ci: Sequence[float]


RESULT = PyTorchResult


def _cells(row: PyTorchResult) -> list[Cell]:
    return [
        cell("name", row.name),
        cell("against PyTorch", row.pytorch),
        cell("batch", row.batch, units.whole),
        cell("ours", row.jax_s, units.duration),
        cell("PyTorch's", row.pytorch_s, units.duration),
        cell("speedup", row.speedup, units.times),
        cell("95% interval", row.speedup_ci, lambda ci: " to ".join(map(units.times, ci))),
    ]


def document(rows: Sequence[PyTorchResult]) -> Document:
    wins = sum(row.speedup > 1 for row in rows)
    headline = f"flopcount's JAX is faster than PyTorch in {wins} of {len(rows)} comparisons."
    table = Table.of(f"Measured on {rows[0].device}", map(_cells, rows), keys=2)
    note = (
        "Both sides queue their calls and wait for the last, in turns. PyTorch gets its random "
        "draws for nothing, and its compiled step uses CUDA graphs on a GPU."
    )
    return Document(headline, [table], [note])
