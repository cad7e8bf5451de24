"""The rows of `compare`: what happened to each metric of one benchmark."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from flopcount.core.rows import Row
from flopcount.core.verdicts import THRESHOLD, checked_threshold
from flopcount.results.benchmarks import COUNTS, TIME, is_amount

_MOST_LAYERS = 10
_UNDECIDED = ("inconclusive", "added", "removed")


@dataclass(frozen=True)
class Gate:
    threshold: float = THRESHOLD
    strict: bool = False  # whatever couldn't be judged fails too

    def __post_init__(self) -> None:
        checked_threshold(self.threshold)

    def changes(
        self, name: str, base: Row, new: Row, timing: Row | None, warnings: Sequence[str]
    ) -> Iterator[Row]:
        """A row for each metric that either side has. An empty side lacks the benchmark.

        Counts are judged here. ``timing`` is the judgement of the times, if both sides have one.
        """
        for metric in (*COUNTS, TIME):
            before, after = base.get(metric), new.get(metric)
            if metric == TIME and timing:
                found = timing
            elif before is None and after is None:
                continue
            elif before is None or after is None:
                found = _one_sided(name, metric, base, new)
            else:
                found = self._count(name, metric, base, new)
            verdict = found["verdict"]
            yield {
                "name": name,
                "metric": metric,
                "base": before,
                "new": after,
                "ratio": None,
                **found,
                "threshold": self.threshold,
                "failed": verdict == "slower" or (self.strict and verdict in _UNDECIDED),
                "warnings": [*warnings, *found.get("warnings", ())],
            }

    def _count(self, name: str, metric: str, base: Row, new: Row) -> Row:
        # In fractions, so that a rise of one FLOP in 10²⁰ still fails a threshold of zero.
        before, after = Fraction(base[metric]), Fraction(new[metric])
        bound = 1 + Fraction(str(self.threshold))
        verdict = (
            "slower" if after > before * bound else "faster" if before > after * bound else "same"
        )
        ratio = float(after / before) if before else None if after else 1.0
        found: Row = {"ratio": ratio, "verdict": verdict}
        if verdict != "slower" and len(_listed(new, "unknown")) > len(_listed(base, "unknown")):
            warning = f"{name} has new operations that could not be counted, so its counts are low"
            return found | {"verdict": "inconclusive", "warnings": [warning]}
        if verdict != "same":
            found["layers"] = _responsible(metric, base, new, 1 if after > before else -1)
        return found


def _one_sided(name: str, metric: str, base: Row, new: Row) -> Row:
    verdict, lacking = ("added", "base") if base.get(metric) is None else ("removed", "new side")
    if not (base and new):
        return {"verdict": verdict}
    return {
        "verdict": verdict,
        "warnings": [f"{name}: a metric that the {lacking} lacks can't be judged"],
    }


def _responsible(metric: str, base: Row, new: Row, direction: int) -> list[Row]:
    """The layers that moved furthest in the direction of the whole."""
    # No layer owns the peak of memory, but large new buffers show in its layer's traffic.
    metric = "bytes" if metric == "peak_memory_bytes" else metric
    before, after = _per_layer(base, metric), _per_layer(new, metric)
    if not before or not after or {*before, *after} == {""}:
        return []
    moves = {
        layer: direction * (after.get(layer, 0) - before.get(layer, 0)) for layer in after | before
    }
    furthest = sorted(moves, key=lambda layer: -moves[layer])[:_MOST_LAYERS]
    return [
        {"name": layer, "metric": metric, "base": before.get(layer, 0), "new": after.get(layer, 0)}
        for layer in furthest
        if moves[layer] > 0
    ]


def _per_layer(row: Row, metric: str) -> dict[str, int]:
    layers = row.get("layer_counts")
    return {
        layer: counts[metric]
        for layer, counts in (layers.items() if isinstance(layers, dict) else ())
        if isinstance(counts, dict) and is_amount(counts.get(metric))
    }


def _listed(row: Row, key: str) -> list[Any]:
    value = row.get(key)
    return list(value) if isinstance(value, list | tuple) else []
