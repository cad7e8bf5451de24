"""Documents on a terminal. A number is never cut short: a wide table is split instead."""

from collections.abc import Iterator
from typing import TextIO

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from flopcount.report.document import Document, Table

_GAP = 2
_PROSE_WIDTH = 100
_PIPE_WIDTH = 200
_WRAP_TEXT_AT = 60


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # rich would exit with 1, which here means a failed gate


def print_document(document: Document, stream: TextIO, width: int | None = None) -> None:
    console = _Console(file=stream, width=width or (None if stream.isatty() else _PIPE_WIDTH))
    prose = min(console.width, _PROSE_WIDTH)
    _print_wrapped(console, Text(document.headline, style="bold"), prose)
    for table in document.tables:
        console.line()
        if table.title:
            _print_wrapped(console, Text(table.title, style="italic"), prose)
        widths = _column_widths(table)
        for part, columns in enumerate(_parts(widths, table.keys, console.width)):
            console.line(1 if part else 0)
            console.print(_rich_table(table, columns, widths), crop=False)
    if document.advice:
        console.line()
        _print_wrapped(console, Text("Advice", style="italic"), prose)
    for advice in document.advice:
        _print_wrapped(console, Text(advice), prose, bullet="· ")
    console.line(1 if document.notes else 0)
    for note in document.notes:
        _print_wrapped(console, Text(note, style="dim"), prose, bullet="· ")


def _print_wrapped(console: Console, text: Text, width: int, bullet: str = "") -> None:
    for number, line in enumerate(text.wrap(console, width - len(bullet))):
        line.rstrip()
        console.print(Text(" " * len(bullet) if number else bullet) + line)


def _column_widths(table: Table) -> list[int]:
    """As wide as the cells. Headers wrap onto two lines, and long text onto more."""
    widths = []
    for index, header in enumerate(table.headers):
        widest = max((cell_len(row[index]) for row in table.cells), default=0)
        if not table.numeric[index]:
            widest = min(widest, _WRAP_TEXT_AT)
        widths.append(max(widest, _two_line_width(header)))
    return widths


def _two_line_width(header: str) -> int:
    words = header.split()
    breaks = ((words[:at], words[at:]) for at in range(len(words) + 1))
    return min(max(cell_len(" ".join(line)) for line in lines) for lines in breaks)


def _parts(widths: list[int], keys: int, room: int) -> Iterator[list[int]]:
    """Runs of columns that fit side by side, each led by the key columns."""
    leading = list(range(min(keys, len(widths))))
    part = leading
    for index in range(keys, len(widths)):
        wider = [*part, index]
        if part != leading and sum(widths[i] + _GAP for i in wider) - _GAP > room:
            yield part
            wider = [*leading, index]
        part = wider
    yield part


_RULE_UNDER_HEADER = box.Box("    \n    \n ── \n    \n    \n    \n    \n    \n")


def _rich_table(table: Table, columns: list[int], widths: list[int]) -> RichTable:
    drawn = RichTable(box=_RULE_UNDER_HEADER, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for index in columns:
        drawn.add_column(
            Text(table.headers[index]),
            justify="right" if table.numeric[index] else "left",
            max_width=widths[index],
            overflow="fold",
        )
    for row in table.cells:
        drawn.add_row(*(Text(row[index]) for index in columns))
    return drawn
