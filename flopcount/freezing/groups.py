"""Freezing layers in groups, so that JAX compiles a few stages and not one for every layer.

A layer whose rate has reached zero stays in the step until the rest of its group has too.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise


def grouped_cost(costs: Sequence[float], shares: Sequence[float], stages: Sequence[int]) -> float:
    """The mean cost of a step in a run that compiles only ``stages``, the first of which is 0."""
    spans = pairwise([*stages, len(costs)])
    return sum(costs[start] * sum(shares[start:end]) for start, end in spans)


def fewest_stages(costs: Sequence[float], shares: Sequence[float], keep: float) -> list[int]:
    """The fewest stages to compile, 0 included, that ``keep`` this share of the saving."""
    ungrouped = grouped_cost(costs, shares, range(len(costs)))
    allowed = ungrouped + (1 - keep) * (costs[0] - ungrouped) + 1e-12 * costs[0]
    remaining = [*accumulate(reversed(shares))][::-1]
    # For each stage, the cheapest run so far whose last compiled stage it is.
    best = {0: (costs[0], [0])}
    while (cheapest := min(best.values()))[0] > allowed and min(best) < len(costs) - 1:
        best = {
            stage: min(
                (cost - (costs[last] - costs[stage]) * remaining[stage], [*stages, stage])
                for last, (cost, stages) in best.items()
                if last < stage
            )
            for stage in range(min(best) + 1, len(costs))
        }
    return cheapest[1]
