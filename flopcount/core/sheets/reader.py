"""Entries from a file, as CSV or TOML."""

import re
import unicodedata
import warnings
from pathlib import Path

from flopcount.core.errors import FlopcountWarning, InputError
from flopcount.core.fields import Entry, Fields
from flopcount.core.files import read_text
from flopcount.core.limits import MAX_SWEEP_ROWS
from flopcount.core.sheets.delimited import read_delimited
from flopcount.core.sheets.toml_tables import read_toml

_TOML_LINE = re.compile(r"^[ \t]*\w+ +=", re.MULTILINE)
_CODE_FENCE = re.compile(r"^```\w* *$", re.MULTILINE)  # left by copying from a README or a chat
_WORKBOOKS = ("PK\x03\x04", "\ufffd\ufffd\x11", "ÐÏ\x11à")


def read_entries(path: Path, fields: Fields) -> list[Entry]:
    """The rows or tables of a file, in order. There is at least one, and every column is known."""
    text = _tidied(read_text(path), path)
    suffix = path.suffix.lower()
    is_toml = suffix == ".toml" or (suffix not in (".csv", ".tsv") and _TOML_LINE.search(text))
    entries = (read_toml if is_toml else read_delimited)(text, str(path), fields)
    if len(entries) > MAX_SWEEP_ROWS:
        raise InputError(f"{path} has more than the limit of {MAX_SWEEP_ROWS:,} entries")
    if not entries:
        raise InputError(f"{path} has no entries")
    return entries


def _tidied(text: str, path: Path) -> str:
    if text.startswith(_WORKBOOKS):
        raise InputError(f"{path} is a workbook or an archive; save it as CSV")
    if (nul := text.find("\0")) >= 0:
        line = text.count("\n", 0, nul) + 1
        raise InputError(f"{path} is not text: line {line} holds a NUL character")
    if "\ufffd" in text:
        doubt = f"{path} has characters that aren't UTF-8, UTF-16 or Windows-1252; save it as UTF-8"
        warnings.warn(doubt, FlopcountWarning, stacklevel=2)
    text = _CODE_FENCE.sub("", text.replace("\r\n", "\n").replace("\r", "\n"))
    text = unicodedata.normalize("NFC", text).replace("\u00a0", " ")
    return text.replace("\ufeff", "").removesuffix("\x1a")  # DOS ended a file with Ctrl-Z
