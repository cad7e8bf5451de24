"""The results of `list`."""

from collections.abc import Sequence

from flopcount.core import units
from flopcount.core.precisions import MODEL_PRECISIONS
from flopcount.listing.result import ListResult
from flopcount.report.document import Cell, Document, Table, cell

RESULT = ListResult


def document(rows: Sequence[ListResult]) -> Document:
    if rows[0].params is not None:
        return _models(rows)
    if rows[0].memory_bytes is not None:
        return _devices(rows)
    cells = ([cell("kernel", row.name), cell("what it does", row.summary)] for row in rows)
    return Document(f"{len(rows)} kernels.", [Table.of("", cells)])


def _models(rows: Sequence[ListResult]) -> Document:
    cells = (
        [
            cell("model", row.name),
            cell("input", row.input_shape, lambda shape: "×".join(map(str, shape))),
            cell("layers", row.layers, str),
            cell("parameters", row.params, units.count),
            cell("forward, a sample", row.forward_flops, units.flops),
        ]
        for row in rows
    )
    note = (
        "densenet-DEPTH-GROWTH, densenet-bc-DEPTH-GROWTH and wrn-DEPTH-WIDTH take any size, and "
        "the path of a Hugging Face config.json works wherever a name does."
    )
    return Document(f"{len(rows)} models, counted.", [Table.of("", cells)], [note])


def _devices(rows: Sequence[ListResult]) -> Document:
    def peak(row: ListResult, precision: str) -> Cell:
        rate = (row.peak_flops_per_s or {}).get(precision)
        return cell(f"{precision} TFLOP/s", rate and rate / 1e12, units.significant)

    cells = (
        [
            cell("device", row.name),
            cell("memory", row.memory_bytes, units.size),
            cell("bandwidth", row.peak_bytes_per_s, units.bytes_per_s),
            *(peak(row, precision) for precision in MODEL_PRECISIONS),
            cell("price an hour", row.usd_per_hour, units.usd),
        ]
        for row in rows
    )
    note = (
        "Peaks are dense. Prices are from different providers and mostly undated, so they don't "
        "rank devices. --format json gives every figure's source."
    )
    headline = f"{len(rows)} devices, from published figures."
    return Document(headline, [Table.of("", cells)], [note])
