"""FreezeOut's schedule and what it saves (Brock, Lim, Ritchie and Weston, arXiv 1706.04983).

Layers are numbered 0 to N. *Stage* s is the part of the run in which the first s are frozen.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from math import cos, pi
from typing import Literal

from flopcount.core.limits import within
from flopcount.core.workload import Workload
from flopcount.models.arithmetic.layer_cost import LayerCost
from flopcount.models.arithmetic.model_cost import layer_costs
from flopcount.models.spec import Layer, Model

Scale = Literal["linear", "squared", "cubic"]
POWERS: dict[Scale, int] = {"linear": 1, "squared": 2, "cubic": 3}


@dataclass(frozen=True)
class Schedule:
    t0: float = 0.8
    scale: Scale = "cubic"

    def __post_init__(self) -> None:
        within("t0", self.t0, 0, 1)

    def freeze_times(self, layers: int) -> list[float]:
        """tᵢ = (t₀ + (1 − t₀)·i/N)^p, the fraction of the run for which each layer trains."""
        head, power = layers - 1, POWERS[self.scale]
        return [*((self.t0 + (1 - self.t0) * i / head) ** power for i in range(head)), 1.0]

    def stage_shares(self, layers: int) -> list[float]:
        return [end - start for start, end in pairwise([0.0, *self.freeze_times(layers)])]

    def saving(self, stage_costs: Sequence[float]) -> float:
        """The fraction of an unfrozen run's cost that is avoided, given a step's at each stage."""
        stages = zip(self.stage_shares(len(stage_costs)), stage_costs, strict=True)
        return sum(share * (1 - cost / stage_costs[0]) for share, cost in stages)

    def learning_rates(self, layers: int, now: float, initial: float) -> list[float]:
        """Each layer's own cosine, scaled so that all cover the same distance."""
        return [
            initial / end * (1 + cos(pi * now / end)) / 2 if now < end else 0.0
            for end in self.freeze_times(layers)
        ]


def speedup(saving: float) -> float:
    return 1 / (1 - saving)


def solve_t0(saving: float, scale: Scale, stage_costs: Sequence[float]) -> float | None:
    """The t₀ that gives this saving, or None if even t₀ = 0 falls short."""
    if Schedule(0, scale).saving(stage_costs) < saving:
        return None
    early, late = 0.0, 1.0
    for _ in range(50):  # by bisection, as importing scipy would take longer than the command
        middle = (early + late) / 2
        if Schedule(middle, scale).saving(stage_costs) >= saving:
            early = middle
        else:
            late = middle
    return round(early, 12)


def stage_totals(
    model: Model, workload: Workload, amount: Callable[[LayerCost], float]
) -> list[float]:
    """For every stage, the sum of ``amount`` over the layers of a training step."""
    unfrozen, second_stage = (replace(workload, frozen=count) for count in (0, 1))
    frozen = layer_costs(model, replace(workload, mode="infer"))
    before = [0, *accumulate(map(amount, frozen))]
    after = [0, *accumulate(map(amount, reversed(layer_costs(model, second_stage))))][::-1]
    inputs = [model.input_shape, *(cost.output_shape for cost in frozen)]

    def as_first_active(index: int) -> float:
        # A layer's part in a step depends on the layer before it, and on whether any follows.
        around = model.layers[index - 1 : index + 1]
        if index < len(model.layers) - 1:
            around += (Layer("head", ()),)
        excerpt = replace(model, layers=around, input_shape=inputs[index - 1])
        return amount(layer_costs(excerpt, second_stage)[1])

    return [
        sum(map(amount, layer_costs(model, unfrozen))),
        *(before[s] + as_first_active(s) + after[s + 1] for s in range(1, len(model.layers))),
    ]


def stage_flops(model: Model, workload: Workload) -> list[int]:
    """The ``matmul_flops`` of a training step for one sample, at every stage."""
    totals = stage_totals(model, replace(workload, batch=1), lambda cost: cost.matmul_flops)
    return [int(total) for total in totals]
