"""What `make accelerator` checked, and how each of its parts ended."""

from collections.abc import Sequence

from flopcount.core.result import Result
from flopcount.report.document import Document, Table, cell


class CheckResult(Result):
    name: str
    device: str | None = None
    passed: bool
    detail: str


RESULT = CheckResult


def document(rows: Sequence[CheckResult]) -> Document:
    failed = [row.name for row in rows if not row.passed]
    devices = " and ".join(dict.fromkeys(row.device for row in rows if row.device))
    headline = f"{len(rows) - len(failed)} of {len(rows)} checks passed"
    headline += f" on {devices}" if devices else ""
    headline += f"; failed: {', '.join(failed)}." if failed else "."
    cells = (
        [
            cell("check", row.name),
            cell("result", "passed" if row.passed else "FAILED"),
            cell("detail", row.detail),
        ]
        for row in rows
    )
    return Document(headline, [Table.of("", cells)])
