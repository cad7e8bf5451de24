"""Entries from CSV, whatever its delimiter and whatever surrounds the table."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from flopcount.core.errors import InputError
from flopcount.core.fields import Entry, Fields, located
from flopcount.core.limits import MAX_SWEEP_ROWS
from flopcount.core.names import choose, fold
from flopcount.core.sheets.numerals import decimal_mark, with_decimal_point

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50  # rows that aren't empty
_EMPTY = {"", "-", "–", "—", "n/a", "#n/a", "na", "nan", "null"}
_TOTALS = {"total", "totals", "grand_total", "sum", "summe", "gesamt"}
_END = "\n\n"  # blank lines, which end up in a cell only if its quote is never closed
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060"))

_Row = tuple[int, list[str]]  # its number as a spreadsheet shows it, and its cells


def read_delimited(text: str, source: str, fields: Fields) -> list[Entry]:
    delimiter, (header_at, header) = _find_header(text, source, fields)
    with located(f"{source}, row {header_at}"):
        columns = _columns(header, fields)
    with located(source):
        below = (row for row in _rows(text, delimiter) if row[0] > header_at and row[1] != header)
        rows = list(islice(below, MAX_SWEEP_ROWS + 1))
    if len(rows) > 1 and _is_total(rows[-1][1], fields, columns):
        rows.pop()
    tables = {at: _by_column(cells, columns, f"{source}, row {at}") for at, cells in rows}

    numeric = [name for name in columns if name and fields[name].numeric]
    numbers = {name: [row[name] for row in tables.values() if name in row] for name in numeric}
    shown = decimal_mark(cell for cells in numbers.values() for cell in cells)
    marks = {name: decimal_mark(numbers[name]) or shown for name in numeric}

    entries = []
    for at, row in tables.items():
        values = {}
        for name, cell in row.items():
            field = fields[name]
            with located(f"{source}, row {at}, column {name}"):
                if field.numeric:
                    # Commas between cells go with decimal points, unless the numbers say otherwise.
                    usual = "." if delimiter == "," and (field.whole or "," not in cell) else None
                    cell = with_decimal_point(cell, marks[name] or usual, field.whole)
                values[name] = field.parse(cell)
        entries.append(Entry(f"{source}, row {at}", values))
    return entries


def _rows(text: str, delimiter: str) -> Iterator[_Row]:
    """The rows that hold something other than a comment, without their trailing empty cells."""
    lines = io.StringIO(f"{text}{_END}")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    at = 0
    try:
        for at, raw in enumerate(reader, 1):
            if raw and raw[-1].endswith(_END):
                raise csv.Error("it runs to the end of the file")
            cells = [cell.translate(_INVISIBLE).strip() for cell in raw]
            while cells and not cells[-1]:
                cells.pop()
            if cells and not (cells[0] == "#" or cells[0].startswith("# ")):
                yield at, cells
    except csv.Error as error:
        raise InputError(f"can't read on from row {at} ({error}); is a quote left open?") from error


def _find_header(text: str, source: str, fields: Fields) -> tuple[str, _Row]:
    """The delimiter and the row that together give the most known column names."""
    known = set(map(fold, fields))
    candidates = []
    for delimiter in _DELIMITERS:
        with suppress(InputError):  # it is raised again if this delimiter is the right one
            for row in islice(_rows(text, delimiter), _HEADER_WITHIN):
                candidates.append((delimiter, row))
    if not candidates:
        raise InputError(f"{source} holds no table")

    def likeness(candidate: tuple[str, _Row]) -> tuple[int, int, int]:
        at, cells = candidate[1]
        return len(known.intersection(map(fold, cells))), -at, len(cells)

    return max(candidates, key=likeness)


def _columns(header: list[str], fields: Fields) -> list[str]:
    columns = [cell and choose(cell, fields, "column") for cell in header]
    for name in fields:
        if columns.count(name) > 1:
            raise InputError(f"there are {columns.count(name)} columns named {name}")
    return columns


def _is_total(cells: list[str], fields: Fields, columns: list[str]) -> bool:
    """Whether a row holds only a spreadsheet's sums, under a label that says so."""
    named = zip(columns, cells, strict=False)
    words = [fold(cell) for name, cell in named if cell and not (name and fields[name].numeric)]
    return len(words) == 1 and words[0].rstrip(":") in _TOTALS


def _by_column(cells: list[str], columns: list[str], place: str) -> dict[str, str]:
    if len(cells) > len(columns):
        raise InputError(
            f"{place}: it has {len(cells)} cells and the header {len(columns)}; "
            "put quotes round a value that holds the delimiter"
        )
    row = {}
    for index, (name, cell) in enumerate(zip(columns, cells, strict=False), 1):
        if cell.casefold() in _EMPTY:
            continue
        if not name:
            raise InputError(f"{place}: column {index} holds {cell!r} but has no name")
        row[name] = cell
    return row
