"""The results of `compare`: what happened to each metric of one benchmark."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

from flopcount.core.verdicts import THRESHOLD, checked_threshold
from flopcount.gate.result import Change, LayerChange, TimeChange
from flopcount.results.benchmarks import COUNTS, TIME, BenchmarkRun, Metric

_MOST_LAYERS = 10
_UNDECIDED = ("inconclusive", "added", "removed")


@dataclass(frozen=True)
class Gate:
    threshold: float = THRESHOLD
    strict: bool = False  # whatever couldn't be judged fails too

    def __post_init__(self) -> None:
        checked_threshold(self.threshold)

    def changes(
        self,
        name: str,
        base: BenchmarkRun,
        new: BenchmarkRun,
        timing: TimeChange | None,
        warnings: Sequence[str],
    ) -> Iterator[Change]:
        """One for each metric that either side has. A side with an empty row lacks the benchmark.

        Counts are judged here. ``timing`` is the judgement of the times, if both sides have one.
        """
        for metric in (*COUNTS, TIME):
            before, after = base.value(metric), new.value(metric)
            change = Change(
                name=name,
                metric=metric,
                base=before,
                new=after,
                ratio=None,
                verdict="added" if before is None else "removed",
            )
            if metric == TIME and timing:
                vars(change).update(timing)
            elif before is not None and after is not None:
                self._judge_count(change, base, new)
            elif before is None and after is None:
                continue
            elif base.row and new.row:
                lacking = "base" if before is None else "new side"
                change.warnings = [f"{name}: a metric that the {lacking} lacks can't be judged"]
            change.threshold = self.threshold
            change.failed = change.verdict in ("slower", *(_UNDECIDED if self.strict else ()))
            change.warnings = [*warnings, *change.warnings]
            yield change

    def _judge_count(self, change: Change, base: BenchmarkRun, new: BenchmarkRun) -> None:
        # In fractions, so that a rise of one FLOP in 10²⁰ still fails a threshold of zero.
        before, after = Fraction(change.base or 0), Fraction(change.new or 0)
        bound = 1 + Fraction(str(self.threshold))
        change.verdict = (
            "slower" if after > before * bound else "faster" if before > after * bound else "same"
        )
        change.ratio = float(after / before) if before else None if after else 1.0
        if change.verdict != "slower" and new.uncounted > base.uncounted:
            change.verdict = "inconclusive"
            change.warnings = [
                f"{change.name} has new operations that could not be counted, so its counts are low"
            ]
        elif change.verdict != "same":
            change.layers = _responsible(change.metric, base, new, 1 if after > before else -1)


def _responsible(
    metric: Metric, base: BenchmarkRun, new: BenchmarkRun, direction: int
) -> list[LayerChange]:
    """The layers that moved furthest in the direction of the whole."""
    # No layer owns the peak of memory, but large new buffers show in its layer's traffic.
    metric = "bytes" if metric == "peak_memory_bytes" else metric
    before, after = base.per_layer(metric), new.per_layer(metric)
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
