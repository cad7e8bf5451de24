"""What a command produced, in the shape that its JSON has."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from flopcount.core.errors import InputError
from flopcount.core.result import Result, Row, SavedResult, row_of

SCHEMA = 1


@dataclass(frozen=True)
class Record:
    command: str
    environment: dict[str, Any]
    results: list[Result]

    @classmethod
    def saved(cls, command: str, environment: dict[str, Any], rows: Iterable[Row]) -> "Record":
        return cls(command, environment, [SavedResult(**row) for row in rows])

    @property
    def rows(self) -> list[Row]:
        return list(map(row_of, self.results))

    @property
    def warnings(self) -> list[str]:
        return list(dict.fromkeys(text for result in self.results for text in result.warnings))

    def to_json(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "command": self.command,
            "environment": self.environment,
            "rows": self.rows,
        }


def refuse_newer(value: Any, place: str) -> None:
    match value:
        case {"schema": int() | float() as schema} if schema > SCHEMA:
            raise InputError(
                f"{place} has the newer schema {schema}, and this flopcount reads up to {SCHEMA}: "
                "upgrade flopcount"
            )
