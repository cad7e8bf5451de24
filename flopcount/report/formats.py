"""The output formats. A new one is one entry here."""

import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TextIO

from flopcount.core.errors import InputError
from flopcount.report import text
from flopcount.report.digest import digest
from flopcount.report.document import Document
from flopcount.report.views import document_of
from flopcount.results.record import Record

Writer = Callable[[Sequence[Record], TextIO], object]


class Format(NamedTuple):
    suffixes: tuple[str, ...]
    write: Writer


def _table(records: Sequence[Record], stream: TextIO) -> None:
    from flopcount.report.terminal import print_document

    for index, record in enumerate(digest(records)):
        stream.write("\n" if index else "")
        print_document(document_of(record), stream)


def _html(records: Sequence[Record], stream: TextIO) -> None:
    from flopcount.report.html import as_html

    stream.write(as_html(records))


def _github_action(records: Sequence[Record], stream: TextIO) -> None:
    from flopcount.report.github_action import as_github_action_benchmark

    stream.write(as_github_action_benchmark(records))


def _data(render: Callable[[Sequence[Record]], str]) -> Writer:
    return lambda records, stream: stream.write(render(records))


def _prose(render: Callable[[Document], str]) -> Writer:
    return _data(lambda records: "\n".join(render(document_of(part)) for part in digest(records)))


FORMATS = {
    "table": Format((".txt",), _table),
    "json": Format((".json",), _data(text.as_json)),
    "csv": Format((".csv",), _data(text.as_csv)),
    "markdown": Format((".md", ".markdown"), _prose(text.as_markdown)),
    "latex": Format((".tex",), _prose(text.as_latex)),
    "html": Format((".html", ".htm"), _html),
    "github-action-benchmark": Format((), _github_action),
}


def format_of(path: Path) -> str:
    for name, entry in FORMATS.items():
        if path.suffix.lower() in entry.suffixes:
            return name
    known = ", ".join(entry.suffixes[0] for entry in FORMATS.values() if entry.suffixes)
    raise InputError(f"can't tell a format from the name {path}; use {known}, or give --format")


def render(records: Sequence[Record], format_name: str) -> str:
    stream = io.StringIO()
    FORMATS[format_name].write(records, stream)
    return stream.getvalue()
