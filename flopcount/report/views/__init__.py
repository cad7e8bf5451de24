"""What each command's results look like.

A command's module has their type, ``RESULT``, and a ``document`` that is made from them alone, so
that saved ones can be reported later. Where there are several types, ``result_type`` gives a row's.
"""

from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from flopcount.core.errors import InputError
from flopcount.core.result import read_as
from flopcount.report.document import Document, printable
from flopcount.results.record import Record

_SHARED_VIEWS = {"densenet": "freezeout", "list": "listing"}


def typed(record: Record) -> Record:
    """With results of its command's type. Saved ones that don't fit that are refused."""
    view = _view(record.command)
    kind_of = getattr(view, "result_type", lambda _: view.RESULT)
    return replace(record, results=[read_as(kind_of(row), row) for row in record.results])


def document_of(record: Record) -> Document:
    """The command's own view of its results, closed by their assumptions."""
    if not (results := typed(record).results):
        return Document("No results.")
    document: Document = _view(record.command).document(results)
    assumptions = [text for result in results for text in result.assumptions]
    notes = dict.fromkeys(map(printable, [*document.notes, *assumptions]))
    advice = dict.fromkeys(map(printable, document.advice))
    return Document(printable(document.headline), document.tables, list(notes), list(advice))


def _view(command: str) -> ModuleType:
    name = _SHARED_VIEWS.get(command, command)
    if not name.isidentifier() or name[0] == "_" or find_spec(f"{__name__}.{name}") is None:
        raise InputError(f"this flopcount has no report for results of {command!r}")
    return import_module(f"{__name__}.{name}")
