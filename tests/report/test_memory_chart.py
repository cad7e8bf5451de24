import pytest
from matplotlib.figure import Figure

from flopcount.core.errors import InputError
from flopcount.counting.result import CountResult
from flopcount.report.charts.memory import memory_over_step, phases_of

TIMELINE = {
    "progress": [0, 0.1, 0.11, 0.3, 0.5, 0.9],
    "phase": ["forward", "backward", "forward", "recompute", "backward", "other"],
    "bytes": {"weights": [1024] * 6, "activations": [0, 1024, 2048, 3072, 1024, 0]},
}


def charts(timeline):
    return list(memory_over_step([CountResult(name="step", memory_timeline=timeline)]))


def test_kinds_are_stacked_and_the_peak_and_phases_marked():
    (chart,) = charts(TIMELINE)
    chart.draw(axes := Figure().add_subplot())
    top, bottom = (list(patch.get_data().values / 1024) for patch in axes.patches)
    assert (top, bottom) == ([1, 2, 3, 4, 2, 1], [1] * 6)
    peak, *phases = axes.texts
    assert (peak.get_text(), peak.xy) == ("peak 4.00 KiB", (0.4, 4096))
    assert [text.get_text() for text in phases] == ["forward", "backward", "update"]


def test_a_brief_interruption_is_no_phase():
    assert phases_of(TIMELINE) == [("forward", 0, 0.3), ("backward", 0.3, 0.9), ("update", 0.9, 1)]


def test_a_damaged_timeline_is_refused():
    with pytest.raises(InputError, match="memory_timeline of step differ in length"):
        charts({**TIMELINE, "phase": ["forward"]})
