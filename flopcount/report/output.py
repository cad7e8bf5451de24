"""Where results go: the options that every command shares."""

from collections.abc import Sequence

from flopcount.core import fields
from flopcount.core.fields import FILE, choice
from flopcount.core.files import check_writable, replacing
from flopcount.core.options import Options, option
from flopcount.report.formats import FORMATS, format_of, render
from flopcount.results.record import Record
from flopcount.results.store import check_appendable


class Output(Options):
    heading = "output"
    format = option(
        choice(FORMATS, "format")._replace(metavar=None), f"{', '.join(FORMATS)} (table)"
    )
    output = option(FILE, "write here, in the format of its suffix", aliases=["-o"])
    save = option(fields.path("FILE.jsonl"), "append each result as a record")

    @property
    def chosen_format(self) -> str:
        return self.format or (format_of(self.output) if self.output else "table")

    def check(self) -> None:
        """Refuse a destination now, rather than after minutes of measuring."""
        if self.output:
            if not self.format:
                format_of(self.output)  # or a refusal
            check_writable(self.output)
        if self.save:
            check_appendable(self.save)

    def write(self, records: Sequence[Record]) -> None:
        if self.output:
            content = render(records, self.chosen_format).encode(errors="replace")
            with replacing(self.output) as stream:
                stream.write(content)
