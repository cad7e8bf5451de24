"""What FreezeOut saves, when each layer freezes, and what each stage takes."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from flopcount.core import units
from flopcount.freezing.result import FreezeOutResult, schedule_of
from flopcount.models.freezeout import POWERS, Schedule
from flopcount.report.charts.canvas import BLUE, GREEN, GREY, INK, ORANGE, PALE, Chart, Key
from flopcount.report.charts.marks import whiskers
from flopcount.report.charts.ticks import show_as

_COLOURS = dict(zip(POWERS, (GREEN, ORANGE, BLUE), strict=True))
_MOST_MODELS = 4


def saving_against_t0(rows: Sequence[FreezeOutResult]) -> Iterator[Chart]:
    for own in _by_model(rows):
        legend = [Key(scale, colour, "line") for scale, colour in reversed(_COLOURS.items())]
        caption = "Lines are the counted saving in FLOPs, and rings the schedules in the tables."
        if device := next((row.device for row in own if _is_measured(row)), None):
            legend.append(Key("measured", INK, "dot"))
            caption += f" Dots are the saving in time on {device}, with its 95% interval."
        yield Chart(f"Saving against t₀: {own[0].name}", caption, partial(_savings, own), legend)


def freeze_schedule(rows: Sequence[FreezeOutResult]) -> Iterator[Chart]:
    for own in _by_model(rows)[:1]:
        row = max(own, key=lambda row: row.saving_flops)
        ends = schedule_of(row).freeze_times(len(row.stage_flops))
        yield Chart(
            f"The freeze schedule: {row.scale}, t₀ = {row.t0:.3g}",
            f"The first layer freezes {units.percent(ends[0])} of the way through the run. From "
            "then on a layer has no backward pass.",
            partial(_schedule, ends),
            [Key("training", BLUE), Key("frozen", PALE)],
        )


def step_time_by_stage(rows: Sequence[FreezeOutResult]) -> Iterator[Chart]:
    for own in _by_model(rows):
        if row := next((row for row in own if row.stages), None):
            legend = [Key("measured", BLUE, "dot"), Key("if time followed FLOPs", GREY, "dashes")]
            if any(stage.get("predicted_s") for stage in row.stages or ()):
                legend.insert(1, Key("predicted", ORANGE, "ring"))
            caption = f"A step of batch {row.batch:,} on {row.device}, with its 95% interval."
            title = f"Step time as layers freeze: {row.name}"
            yield Chart(title, caption, partial(_stages, row), legend)


def _by_model(rows: Sequence[FreezeOutResult]) -> list[list[FreezeOutResult]]:
    """The rows of each model that was measured, or else of the first, as their curves are alike."""
    models: dict[str, list[FreezeOutResult]] = {}
    for row in rows:
        if len(row.stage_flops) > 1 and row.stage_flops[0]:
            models.setdefault(row.name, []).append(row)
    measured = [own for own in models.values() if any(map(_is_measured, own))]
    return measured[:_MOST_MODELS] or list(models.values())[:1]


def _is_measured(row: FreezeOutResult) -> bool:
    return row.saving_measured is not None


def _savings(rows: Sequence[FreezeOutResult], axes: Axes) -> None:
    start = max(0, min(0.5, *(row.t0 for row in rows)) - 0.05)
    t0s = np.linspace(start, 1, 40)
    for scale, colour in _COLOURS.items():
        curve = [Schedule(t0, scale).saving(rows[0].stage_flops) for t0 in t0s]
        axes.plot(t0s, curve, color=colour)
        own = [row for row in rows if row.scale == scale]
        if asked := [(row.t0, row.saving_flops) for row in own]:
            axes.plot(*zip(*asked, strict=True), "o", color=colour, markerfacecolor="white")
        for row in filter(_is_measured, own):
            interval = row.saving_measured_ci
            whiskers(axes, row.t0, row.saving_measured or 0, colour, y_range=interval)
    axes.set(xlim=(start, 1), xlabel="t₀", ylabel="saving")
    axes.set_ylim(bottom=min(0, axes.dataLim.y0 * 1.1))
    show_as(axes.yaxis, units.percent, ticks=7)


def _schedule(ends: Sequence[float], axes: Axes) -> None:
    edges = np.arange(len(ends) + 1) - 0.5
    for reach, colour in (([1] * len(ends), PALE), (ends, BLUE)):
        axes.stairs(reach, edges, orientation="horizontal", fill=True, color=colour)
    axes.set(xlim=(0, 1), ylim=edges[[0, -1]], xlabel="share of the run", ylabel="layer")
    axes.grid(False)
    axes.yaxis.get_major_locator().set_params(integer=True, nbins=6)  # type: ignore[call-arg]
    show_as(axes.xaxis, units.percent)


def _stages(row: FreezeOutResult, axes: Axes) -> None:
    stages, flops = row.stages or (), row.stage_flops
    per_flop_s = stages[0]["step_s"] / flops[0]
    axes.plot([per_flop_s * amount for amount in flops], "--", color=GREY, linewidth=1.3)
    for stage in stages:
        if predicted_s := stage.get("predicted_s"):
            axes.plot(
                stage["frozen"], predicted_s, "o", color=ORANGE, markersize=9, fillstyle="none"
            )
        whiskers(axes, stage["frozen"], stage["step_s"], BLUE, y_range=stage.get("ci_s"))
    axes.set(xlabel="layers frozen", ylabel="step", ylim=(0, None))
    axes.xaxis.get_major_locator().set_params(integer=True, nbins=6)  # type: ignore[call-arg]
    show_as(axes.yaxis, units.duration)
