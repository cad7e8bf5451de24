"""A zoo model under FreezeOut. It is counted by arithmetic, without JAX."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from flopcount.compilers.compiled import Program
from flopcount.core.cost import Cost
from flopcount.core.workload import Workload
from flopcount.freezing.trainee import Counts
from flopcount.models.arithmetic.model_cost import layer_costs, model_cost
from flopcount.models.freezeout import stage_flops, stage_totals
from flopcount.models.spec import Model
from flopcount.targets import programs

if TYPE_CHECKING:
    from flopcount.data.dataset import Split
    from flopcount.networks.steps import Step


class ZooTrainee:
    def __init__(self, model: Model, workload: Workload) -> None:
        self._model, self._workload = model, workload
        forward = layer_costs(model, Workload("infer"))
        self.counts = Counts(
            model.name,
            "language" if model.task == "language" else "vision",
            workload.batch,
            workload.precision,
            sum(cost.params for cost in forward),
            {
                each.name: cost.matmul_flops
                for each, cost in zip(model.layers, forward, strict=True)
            },
            stage_flops(model, workload),
        )

    def stage_totals(self, amount: Callable[[Cost], float]) -> list[float]:
        return stage_totals(self._model, self._workload, lambda layer: amount(Cost(layer.ops)))

    def cost(self, frozen: int) -> Cost:
        return model_cost(self._model, self._at(frozen))

    def step(self, frozen: int) -> "Step":
        from flopcount.networks.steps import build_step

        return build_step(self._model, self._at(frozen))

    def arguments(self, step: "Step", data: "Split | None") -> tuple[Any, ...]:
        from flopcount.targets.batches import sample_batch

        return step.make_args(data and sample_batch(data, self._model, self._workload.batch))

    def program(self, frozen: int) -> Program:
        return partial(programs.model_step, self._model, self._at(frozen), {})

    def require_room(self, stages: int) -> None:
        from flopcount.targets.capacity import require_step_room

        # Every stage holds float32 weights and optimiser state of its own throughout.
        others = (stages - 1) * 3 * 4 * self.counts.params
        require_step_room(self._model, self._workload, besides=others)

    def _at(self, frozen: int) -> Workload:
        return replace(self._workload, frozen=frozen)
