"""Many runs as a reader wants them: the latest of each thing, and then how it came to that."""

import json
from collections.abc import Hashable, Sequence

from flopcount.core.rows import Row
from flopcount.results.benchmarks import METRICS, Sighting, benchmarks_in, key_of, short_names
from flopcount.results.result import Result

HISTORY = "history"

# Their rows stand alone, and are followed from run to run. Other commands' rows explain each other.
_FOLLOWED = ("count", "bench", "pytest")


def digest(runs: Sequence[Result]) -> list[Result]:
    """``runs``, less those that later ones repeat, and closed by a history if there is any."""
    if len(runs) == 1:
        return list(runs)
    oldest_first = sorted(runs, key=lambda run: str(run.environment.get("time")))
    followed = [run for run in oldest_first if run.command in _FOLLOWED]
    seen: set[Hashable] = set()
    superseded = set()
    for run in reversed(followed):
        if (subjects := _subjects(run)) <= seen:
            superseded.add(id(run))
        seen |= subjects
    current = _joined([run for run in runs if id(run) not in superseded]) or [runs[-1]]
    history = _history(followed)
    return [*current, Result(HISTORY, followed[-1].environment, history)] if history else current


def _subjects(run: Result) -> set[Hashable]:
    """What a run is about. The parts that ``count --by`` gives are one subject between them."""
    return {
        (
            key_of({**row, "name": ""} if row.get("by") else row, run.command),
            Sighting(row, run.environment).machine,
        )
        for row in run.rows
    }


def _joined(runs: Sequence[Result]) -> list[Result]:
    """Runs of one command on different things, with the same code and machine, share a table."""
    joined: list[Result] = []
    open_to: dict[str, tuple[Result, set[Hashable]]] = {}
    for run in runs:
        if run.command not in _FOLLOWED or any(row.get("by") for row in run.rows):
            joined.append(run)
            continue
        conditions = json.dumps([run.command, {**run.environment, "time": None}], sort_keys=True)
        subjects = _subjects(run)
        if conditions not in open_to or open_to[conditions][1] & subjects:
            joined.append(Result(run.command, run.environment, []))
            open_to[conditions] = joined[-1], set()
        open_to[conditions][0].rows.extend(run.rows)
        open_to[conditions][1].update(subjects)
    return joined


def _history(runs: Sequence[Result]) -> list[Row]:
    followed = {
        key: sightings
        for key, sightings in benchmarks_in(runs).items()
        if len(sightings) > 1 and not sightings[0].row.get("by")
    }
    names = short_names(followed)
    return [{"name": names[key], "runs": list(map(_point, seen))} for key, seen in followed.items()]


def _point(sighting: Sighting) -> Row:
    return {
        **{key: sighting.environment.get(key) for key in ("commit", "time")},
        "machine": " with ".join(sighting.machine),
        **{metric: sighting.value(metric) for metric in METRICS},
    }
