"""Entries from TOML: one to a table, with the keys above the tables as their defaults."""

import shlex
import tomllib
from collections.abc import Iterator
from typing import Any

from flopcount.core.errors import InputError
from flopcount.core.fields import Entry, Fields, located
from flopcount.core.names import choose, fold
from flopcount.core.sheets.numerals import with_decimal_point

VERSION = 1
_MAX_DEPTH = 8
_GROUPS = {"job", "jobs", "scenario", "scenarios", "device", "devices"}

_Table = dict[str, Any]


def read_toml(text: str, source: str, fields: Fields) -> list[Entry]:
    try:
        document = tomllib.loads(text)
    except ValueError as error:
        raise InputError(f"{source} is not valid TOML: {error}") from error
    except RecursionError as error:
        raise InputError(f"{source} is nested more than {_MAX_DEPTH} deep") from error
    for key in [key for key in document if fold(key) == "version"]:
        if (version := document.pop(key)) not in (VERSION, str(VERSION)):
            raise InputError(
                f"{source} has version {version!r}, and this flopcount reads version {VERSION}"
            )
    return list(_entries(document, (), {}, source, fields)) if document else []


def _entries(
    table: _Table, path: tuple[str | int, ...], defaults: _Table, source: str, fields: Fields
) -> Iterator[Entry]:
    if len(path) > _MAX_DEPTH:
        raise InputError(f"{source} is nested more than {_MAX_DEPTH} deep")
    place = f"{source}, table {' '.join(map(str, path))}" if path else source
    inner: list[tuple[tuple[str | int, ...], _Table]] = []
    own: _Table = {}
    for key, value in table.items():
        if isinstance(value, dict):
            inner.append(((*path, key), value))
        elif isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
            inner.extend(((*path, key, at), item) for at, item in enumerate(value, 1))
        else:
            with located(place):
                name = choose(key, fields, "key")
                if name in own:
                    raise InputError(f"{name} is given twice")
            with located(f"{place}, key {name}"):
                own[name] = _value(value, name, fields)
    values = {name: value for name, value in (defaults | own).items() if value is not None}
    if not inner:
        yield Entry(place, values, _title(path))
    for inner_path, inner_table in inner:
        yield from _entries(inner_table, inner_path, values, source, fields)


def _value(value: Any, name: str, fields: Fields) -> Any:
    field = fields[name]
    if isinstance(value, list) and not field.numeric:
        value = shlex.join(map(str, value))
    text = str(value).strip()
    if field.numeric and isinstance(value, str):
        text = with_decimal_point(
            text, "." if field.whole or "," not in text else None, field.whole
        )
    return field.parse(text) if text else None


def _title(path: tuple[str | int, ...]) -> str | None:
    """``[jobs.llama3.1]`` is named llama3.1; an item of ``[[jobs]]`` has no name."""
    if any(isinstance(part, int) for part in path):
        return None
    parts = list(map(str, path))
    return ".".join(parts[1:] if parts and fold(parts[0]) in _GROUPS else parts) or None
