import csv
import io
import json

import pytest
from markdown_it import MarkdownIt

from flopcount.report import text
from flopcount.report.document import Document, Table, cell
from flopcount.report.terminal import print_document
from flopcount.results.record import Record

HOSTILE = "=[red]*a* _b_ |<i>&amp; $x^2$ \\ {50%} `c` [d](e)"


def document(name):
    cells = [cell("name", name), cell("size", 7, str), cell("unused", None)]
    return Document(name, [Table.of("", [cells])], [name])


def on_terminal(shown, width):
    stream = io.StringIO()
    print_document(shown, stream, width)
    return stream.getvalue()


def test_terminal_shows_markup_as_text_and_no_control_codes():
    assert on_terminal(document(HOSTILE), 100).count(HOSTILE) == 3
    assert cell("", "a\x1b[2J\nb").text == "a\ufffd[2J b"


def test_a_narrow_terminal_splits_the_table_and_cuts_no_number():
    table = Table("", ["key", "a", "b"], [False, True, True], [["x", "1,234,567", "7,654,321"]])
    lines = on_terminal(Document("", [table]), 16).splitlines()
    assert [line.split() for line in lines if line.startswith("x")] == [
        ["x", "1,234,567"],
        ["x", "7,654,321"],
    ]


def test_markdown_renders_back_to_the_same_text():
    tokens = MarkdownIt().enable("table").parse(text.as_markdown(document(HOSTILE)))
    inline = [token.children for token in tokens if token.type == "inline"]
    rendered = ["".join(c.content for c in children if c.type == "text") for children in inline]
    assert rendered == [HOSTILE, "name", "size", HOSTILE, "7", HOSTILE]


def test_latex_escapes():
    assert r"a\_b \& 50\% \textbackslash{}input\{x\}" in text.as_latex(
        document(r"a_b & 50% \input{x}")
    )


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1"])
def test_csv_holds_no_formulas(name):
    written = text.as_csv([Record.saved("count", {}, [{"name": name, "change": -1.5}])])
    assert list(csv.reader(io.StringIO(written)))[1] == [f"'{name}", "-1.5"]


def test_json_has_null_for_nan_and_exact_integers():
    row = {"flops": 2**70 + 1, "ci_s": (float("nan"), float("inf"))}
    written = json.loads(text.as_json([Record.saved("count", {}, [row])]))
    assert written["rows"] == [{"flops": 2**70 + 1, "ci_s": [None, None]}]
