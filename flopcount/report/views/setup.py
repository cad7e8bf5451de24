"""Which compiler `setup` installed, and where."""

from collections.abc import Sequence

from flopcount.core.rows import Row
from flopcount.report.document import Document


def document(rows: Sequence[Row]) -> Document:
    row = rows[-1]
    headline = f"The {row['compiler'].upper()} compiler is ready for --verify."
    return Document(headline, [], [f"{', '.join(row['packages'])}, in {row['folder']}"])
