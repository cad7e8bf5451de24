"""The results of `count`."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from flopcount.core import units
from flopcount.core.cost_tree import UNNAMED, Amounts, Line, tree_lines
from flopcount.counting.result import CountResult
from flopcount.report.document import Cell, Document, Table, cell

_METHODS = {
    "analytic": "Counted from the layers' shapes. Matmul FLOPs are exact; other arithmetic, "
    "traffic and memory follow each layer's textbook form.",
    "traced": "Counted from the jaxpr, without dead code. Traffic allows for what XLA fuses; it "
    "and the peak memory (inputs, outputs and temporaries) are estimates.",
}

RESULT = CountResult


def document(rows: Sequence[CountResult]) -> Document:
    wholes = [row for row in rows if not row.by]
    parts = [row for row in rows if row.by]
    views = [list(view) for _, view in groupby(parts, lambda row: (_subject(row), row.by))]
    tables = [*([_wholes(wholes)] if wholes else []), *map(_parts, views)]
    return Document(_headline(wholes[-1:] or views[-1]), tables, list(_notes(rows)))


def _subject(row: CountResult) -> str:
    name = row.target or row.name
    if not row.mode:
        return f"One call of {name}"
    step = "training step" if row.mode == "train" else "forward pass"
    shape = "×".join(map(str, [row.batch, *(row.input_shape or ())]))
    return f"One {step} of {name} on {shape} in {row.precision}"


def _headline(rows: Sequence[CountResult]) -> str:
    total = _total(rows)
    at_least = "at least " if rows[0].unknown else ""
    caveat = ", on the assumptions below" if rows[0].assumptions else ""
    return (
        f"{_subject(rows[0])} takes {at_least}{units.flops(total.flops)}, of which "
        f"{units.flops(total.matmul_flops)} in matmuls and convolutions{caveat}."
    )


def _wholes(rows: Sequence[CountResult]) -> Table:
    cells = (
        [
            cell("name", row.name),
            cell("parameters", row.params, units.whole),
            cell("matmul FLOPs", row.matmul_flops, units.whole),
            *_work(_amounts(row))[1:],
            cell("collectives", row.collective_bytes or None, units.size),
            cell("peak memory", row.peak_memory_bytes, units.size),
        ]
        for row in rows
    )
    return Table.of("", cells)


def _parts(rows: Sequence[CountResult]) -> Table:
    by, total = rows[0].by, _total(rows)
    if by == "scope":
        lines = tree_lines((_scope(row.name), _amounts(row)) for row in rows)
    else:
        ordered = rows if by == "phase" else sorted(rows, key=lambda row: -row.flops)
        lines = [*(Line(row.name, _amounts(row)) for row in ordered), Line("total", total)]
    cells = (
        [
            cell("layer" if by == "scope" else str(by), label),
            cell("share", part.flops / (total.flops or 1), units.percent),
            *_work(part),
        ]
        for label, part in lines
    )
    return Table.of("", cells)


def _work(amounts: Amounts) -> list[Cell]:
    return [
        cell("matmul", amounts.matmul_flops, units.flops),
        cell("all arithmetic", amounts.flops, units.flops),
        cell("traffic", amounts.bytes, units.size),
    ]


def _scope(name: str) -> tuple[str, ...]:
    return () if name == UNNAMED else tuple(name.split("/"))


def _amounts(row: CountResult) -> Amounts:
    return Amounts(row.matmul_flops, row.flops, row.bytes)


def _total(rows: Sequence[CountResult]) -> Amounts:
    return Amounts(*map(sum, zip(*map(_amounts, rows), strict=True)))


def _notes(rows: Sequence[CountResult]) -> Iterator[str]:
    yield "A multiply-accumulate is 2 FLOPs. Masked attention scores count."
    for row in rows:
        if method := _METHODS.get(row.method or ""):
            yield method
        yield from row.unknown or ()
