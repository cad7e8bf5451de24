"""MFU under both conventions, where they differ."""

from flopcount.core import units
from flopcount.core.flop_shares import hides_much
from flopcount.report.document import Cell, cell


def mfu_cells(mfu: float | None, causal: float | None) -> list[Cell]:
    return [
        cell("causal MFU", causal if hides_much(mfu, causal) else None, units.percent),
        cell("MFU", mfu, units.percent),
    ]
