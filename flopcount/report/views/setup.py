"""Which compiler `setup` installed, and where."""

from collections.abc import Sequence

from flopcount.compilers.result import SetupResult
from flopcount.report.document import Document

RESULT = SetupResult


def document(rows: Sequence[SetupResult]) -> Document:
    row = rows[-1]
    headline = f"The {row.compiler.upper()} compiler is ready for --verify."
    return Document(headline, [], [f"{', '.join(row.packages)}, in {row.folder}"])
