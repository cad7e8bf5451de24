"""Costs per layer as a tree, for terminals, notebooks and reports."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from flopcount.core import units

UNNAMED = "(no layer)"
_REST = "(itself)"
_SHORTEST_FOLDED_RUN = 4
_HEADERS = ("layer", "share", "matmul", "all arithmetic", "traffic")


class Amounts(NamedTuple):
    matmul_flops: int = 0
    flops: int = 0
    bytes: int = 0
    # Of one device.
    device_matmul_flops: int = 0
    sent_bytes: int = 0
    held_bytes: int = 0  # at the peak


class Line(NamedTuple):
    """One line of the drawing. The lines under it add up to it."""

    label: str  # the layer's name, after the strokes that lead to it
    amounts: Amounts


@dataclass
class _Branch:
    name: str
    total: Amounts = field(default_factory=Amounts)
    children: dict[str, "_Branch"] = field(default_factory=dict)


def tree_lines(parts: Iterable[tuple[tuple[str, ...], Amounts]]) -> list[Line]:
    """The total and the tree of ``parts``, each a scope and its amounts."""
    root = _Branch("total")
    for scope, amounts in parts:
        branch = root
        for name in (*scope, _REST if scope else UNNAMED):
            branch.total = _sum([branch.total, amounts])
            branch = branch.children.setdefault(name, _Branch(name))
        branch.total = _sum([branch.total, amounts])
    return [Line(root.name, root.total), *_lines_under(root, "")]


def as_text(lines: list[Line]) -> str:
    rows = _cells(lines)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([label.ljust(widths[0]), *map(str.rjust, numbers, widths[1:])])
        for label, *numbers in rows
    )


def as_html(lines: list[Line], notes: Iterable[str]) -> str:
    import html

    def row(tag: str, cells: list[str]) -> str:
        label, *numbers = map(html.escape, cells)
        first = f'<{tag} style="text-align:left;white-space:pre;font-family:monospace">{label}'
        rest = "".join(f'</{tag}><{tag} style="text-align:right">{number}' for number in numbers)
        return f"<tr>{first}{rest}</{tag}></tr>"

    header, *body = _cells(lines)
    table = f"<table>{row('th', header)}{''.join(row('td', cells) for cells in body)}</table>"
    return table + "".join(f"<p>{html.escape(note)}</p>" for note in notes)


def _cells(lines: list[Line]) -> list[list[str]]:
    whole = lines[0].amounts.flops
    return [
        list(_HEADERS),
        *(
            [
                "".join(c if c.isprintable() else "\ufffd" for c in label),
                units.percent(flops / whole if whole else 0),
                units.flops(matmul_flops),
                units.flops(flops),
                units.size(moved),
            ]
            for label, (matmul_flops, flops, moved, *_) in lines
        ),
    ]


def _sum(amounts: Iterable[Amounts]) -> Amounts:
    return Amounts(*map(sum, zip(*amounts, strict=True)))


def _lines_under(branch: _Branch, strokes: str) -> Iterator[Line]:
    children = sorted(branch.children.values(), key=lambda child: child.name in (_REST, UNNAMED))
    if not children or children[0].name in (_REST, UNNAMED):
        return
    shown = list(_folded(children))
    for child in shown:
        last = child is shown[-1]
        yield Line(f"{strokes}{'└─' if last else '├─'} {child.name}", child.total)
        yield from _lines_under(child, strokes + ("   " if last else "│  "))


def _folded(siblings: list[_Branch]) -> Iterator[_Branch]:
    """In a run of numbered layers with the same products, the first stands for the others."""

    def likeness(branch: _Branch) -> object:
        total = branch.total
        sharding = total.device_matmul_flops, total.sent_bytes
        return re.sub(r"\d+", "", branch.name), total.matmul_flops or total.flops, sharding

    for _, run in groupby(siblings, likeness):
        first, *others = run
        yield first
        if len(others) + 1 < _SHORTEST_FOLDED_RUN:
            yield from others
        else:
            name = f"{others[0].name} … {others[-1].name} ({len(others)} more alike)"
            yield _Branch(name, _sum(other.total for other in others))
