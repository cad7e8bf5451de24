"""Results as one page that needs nothing else: no network, no script and no other file."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from flopcount.report.charts import charts_of
from flopcount.report.charts.canvas import Chart, label
from flopcount.report.digest import HISTORY, digest
from flopcount.report.document import Column, Table, printable
from flopcount.report.views import document_of
from flopcount.results.result import Result

# Past this many sections, drawing would take minutes for charts that nobody scrolls to.
_MOST_CHARTED = 20

_TITLES = {
    "densenet": "FreezeOut on DenseNet",
    "freezeout": "FreezeOut",
    "bench": "Benchmarks",
    "pytest": "Benchmarks in pytest",
    "calibrate": "Calibration",
    "train": "Training",
    "plan": "Capacity plan",
    "compare": "Comparison",
}


class _Section(NamedTuple):
    title: str
    headline: str
    origin: str
    charts: list[tuple[Chart, Markup]]
    tables: Sequence[Table]
    warnings: list[str]
    notes: Sequence[str]


def as_html(results: Sequence[Result]) -> str:
    parts = digest(results)
    titles = _titles(parts)
    sections = [_section(part, titles[index], index) for index, part in enumerate(parts)]
    said: set[str] = set()
    assumptions = {}
    for section in sections:
        if fresh := [note for note in section.notes if note not in said]:
            assumptions[section.title] = fresh
            said.update(fresh)
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return templates.get_template("page.html").render(
        sections=sections, assumptions=assumptions, environments=_environments(parts, titles)
    )


def _titles(parts: Sequence[Result]) -> list[str]:
    plain = [printable(_TITLES.get(part.command, part.command.capitalize())) for part in parts]
    named = [
        title + _subject(part) if plain.count(title) > 1 else title
        for title, part in zip(plain, parts, strict=True)
    ]
    return [
        f"{title} ({named[: index + 1].count(title)})" if named.count(title) > 1 else title
        for index, title in enumerate(named)
    ]


def _subject(result: Result) -> str:
    names = {str(row.get("target") or row.get("name") or "") for row in result.rows}
    return f": {label(names.pop())}" if len(names) == 1 and all(names) else ""


def _section(result: Result, title: str, index: int) -> _Section:
    document = document_of(result)
    is_charted = index < _MOST_CHARTED or result.command == HISTORY
    charts = charts_of(result.rows) if is_charted else []
    # matplotlib has escaped the text inside its SVG.
    drawn = [(chart, Markup(chart.svg(f"{index}-{n}"))) for n, chart in enumerate(charts)]
    warnings = dict.fromkeys(printable(w) for row in result.rows for w in row.get("warnings") or ())
    notes = [note for note in document.notes if not any(warning in note for warning in warnings)]
    origin = "" if result.command == HISTORY else _origin(result.environment)
    return _Section(title, document.headline, origin, drawn, document.tables, list(warnings), notes)


def _origin(made: dict[str, Any]) -> str:
    machine = made.get("device") or _processor(made)
    commit = made.get("commit")
    facts = [_when(made), machine and f"made on {machine}", commit and f"commit {commit}"]
    return printable(" · ".join(filter(None, facts)))


def _environments(parts: Sequence[Result], titles: Sequence[str]) -> Table:
    rows = [
        {**part.environment, "section": title if len(parts) > 1 else None}
        for part, title in zip(parts, titles, strict=True)
        if part.command != HISTORY
    ]
    columns = [
        Column("section", "section"),
        Column("time", _when),
        Column("processor", _processor),
        Column("accelerator", _accelerator),
        Column("system", "os"),
        Column("Python", "python"),
        Column("JAX", "jax"),
        Column("flopcount", "flopcount"),
        Column("commit", "commit"),
    ]
    return Table.of("", rows, columns)


def _when(made: dict[str, Any]) -> str | None:
    with suppress(KeyError, TypeError, ValueError):
        return f"{datetime.fromisoformat(made['time']).astimezone(UTC):%Y-%m-%d %H:%M} UTC"
    return None


def _processor(made: dict[str, Any]) -> str | None:
    return f"{made['cpu']}, {made.get('cores')} cores" if made.get("cpu") else None


def _accelerator(made: dict[str, Any]) -> str | None:
    if made.get("backend") in (None, "cpu"):
        return None
    return f"{made.get('devices')} × {made.get('device')}"
