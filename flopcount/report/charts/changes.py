"""Change: between the two sides of a gate, and across commits."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from matplotlib.axes import Axes

from flopcount.gate.result import Change
from flopcount.report.charts.canvas import (
    BLUE,
    COLOURS,
    GREEN,
    GREY,
    ORANGE,
    PALE,
    RED,
    Chart,
    Key,
    label,
)
from flopcount.report.charts.marks import MOST_BARS, height_for, left_out, rows_of_bars, whiskers
from flopcount.report.charts.ticks import show_as
from flopcount.report.digest import History
from flopcount.report.metrics import METRICS, change
from flopcount.report.views.history import SHOWN
from flopcount.results.benchmarks import TIME, BenchmarkRun

_VERDICTS = {"slower": RED, "inconclusive": ORANGE, "same": BLUE, "faster": GREEN}
_MOST_COMMITS_NAMED = 7


def compared(rows: Sequence[Change]) -> Iterator[Chart]:
    judged = [row for row in rows if row.verdict in _VERDICTS and row.ratio]
    moved = sorted((r for r in judged if r.ratio != 1), key=lambda row: -(row.ratio or 0))
    if shown := moved[:MOST_BARS]:
        used = {row.verdict for row in shown}
        legend = [Key(verdict, c, "dot") for verdict, c in _VERDICTS.items() if verdict in used]
        yield Chart(
            "Change from base to new",
            f"Counts are exact, and times have their intervals.{left_out(moved, shown)}",
            partial(_changes, shown),
            [*legend, Key("within the threshold", PALE)],
            height_for(len(shown)),
        )


def history(followed: Sequence[History]) -> Iterator[Chart]:
    for metric in SHOWN:
        spreads = {index: _spread(row, metric) for index, row in enumerate(followed)}
        ranked = sorted(filter(spreads.get, spreads), key=lambda index: -spreads[index])
        # A flat line says nothing, but that the FLOPs stayed flat is worth seeing once.
        if not ranked or (spreads[ranked[0]] == 1 and metric != "flops"):
            continue
        lines = {
            c: followed[i] for c, i in zip(COLOURS, sorted(ranked[: len(COLOURS)]), strict=False)
        }
        caption = "Measured in separate runs" if metric == TIME else "Counted"
        caption += ", as the change since each benchmark's first."
        if len(ranked) > len(lines):
            caption += f" These are the {len(lines)} of {len(ranked):,} that moved most."
        legend = [Key(label(row.name, 60), colour, "line") for colour, row in lines.items()]
        name = METRICS[metric].label
        title = f"{name[0].upper()}{name[1:]} across commits"
        yield Chart(title, caption, partial(_lines, lines, metric), legend)


def _spread(row: History, metric: str) -> float:
    values = [value for _, value in row.series(metric)]
    return max(values) / min(values) if row.overall(metric) else 0


def _changes(rows: Sequence[Change], axes: Axes) -> None:
    bound = 1 + rows[0].threshold
    axes.axvspan(1 / bound - 1, bound - 1, color=PALE, linewidth=0)
    axes.axvline(0, color=GREY, linewidth=0.8)
    names = [f"{label(row.name, 18)}: {METRICS[row.metric].label}" for row in rows]
    for place, row in zip(rows_of_bars(axes, names, longest=32), rows, strict=True):
        interval = row.ci and [end - 1 for end in row.ci]
        whiskers(axes, (row.ratio or 1) - 1, place, _VERDICTS[row.verdict], x_range=interval)
    show_as(axes.xaxis, _as_change, ticks=4)


def _lines(lines: Mapping[str, History], metric: str, axes: Axes) -> None:
    series = {colour: row.series(metric) for colour, row in lines.items()}
    runs = (run for own in series.values() for run, _ in own)
    every = sorted(runs, key=lambda run: str(run.environment.get("time")))
    # The runs of one commit share a place.
    places = {name: at for at, name in enumerate(dict.fromkeys(map(_commit, every)))}
    for colour, own in series.items():
        xs = [places[_commit(run)] for run, _ in own]
        ys = [value / own[0][1] - 1 for _, value in own]
        axes.plot(xs, ys, "o-", color=colour, markersize=4 if len(own) < 40 else 0, linewidth=1.5)
    named = list(places)[:: -(-len(places) // _MOST_COMMITS_NAMED)]
    axes.set_xticks([places[name] for name in named], [label(name, 16) for name in named])
    axes.tick_params("x", labelrotation=25, labelsize=9)
    low, high = axes.get_ylim()
    axes.set_ylim(min(low, -0.01), max(high, 0.01))
    show_as(axes.yaxis, _as_change)


def _commit(run: BenchmarkRun) -> str:
    """A commit's short name. Code that was never committed is known by its time instead."""
    made = run.environment
    commit, when = str(made.get("commit") or ""), str(made.get("time"))[5:19].replace("T", " ")
    return when if not commit or commit.endswith("-dirty") else commit[:7]


def _as_change(rise: float) -> str:
    return change(round(1 + rise, 9))
