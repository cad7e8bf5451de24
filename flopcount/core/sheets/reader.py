"""Entries from a file, as CSV or TOML."""

import re
from pathlib import Path

from flopcount.core.errors import InputError
from flopcount.core.fields import Entry, Fields
from flopcount.core.limits import MAX_SWEEP_ROWS
from flopcount.core.sheets.delimited import read_delimited
from flopcount.core.sheets.encoding import read_text
from flopcount.core.sheets.toml_tables import read_toml

_TOML_LINE = re.compile(r"^[ \t]*\w+ +=", re.MULTILINE)


def read_entries(path: Path, fields: Fields) -> list[Entry]:
    """The rows or tables of a file, in order. There is at least one, and every column is known."""
    text = read_text(path)
    suffix = path.suffix.lower()
    is_toml = suffix == ".toml" or (suffix not in (".csv", ".tsv") and _TOML_LINE.search(text))
    entries = (read_toml if is_toml else read_delimited)(text, str(path), fields)
    if len(entries) > MAX_SWEEP_ROWS:
        raise InputError(f"{path} has more than the limit of {MAX_SWEEP_ROWS:,} entries")
    if not entries:
        raise InputError(f"{path} has no entries")
    return entries
