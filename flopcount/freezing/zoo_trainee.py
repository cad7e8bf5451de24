"""A zoo model under FreezeOut. It is counted by arithmetic, without JAX."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from flopcount.compilers.compiled import Program
from flopcount.core.workload import Workload
from flopcount.freezing.trainee import Counts
from flopcount.models.arithmetic.model_cost import layer_costs
from flopcount.models.freezeout import stage_flops, stage_totals
from flopcount.models.spec import Model
from flopcount.targets import programs

if TYPE_CHECKING:
    from flopcount.core.step import Step
    from flopcount.data.dataset import Split
    from flopcount.networks.steps import Runnable


class ZooTrainee:
    def __init__(self, model: Model, workload: Workload) -> None:
        self._model, self._workload = model, workload
        forward = layer_costs(model, Workload("infer"))
        self.counts = Counts(
            model.name,
            "language" if model.task == "language" else "vision",
            workload.batch,
            workload.precision,
            sum(cost.params.stored for cost in forward),
            {
                each.name: cost.matmul_flops
                for each, cost in zip(model.layers, forward, strict=True)
            },
            stage_flops(model, workload),
        )

    def stage_totals(self, amount: Callable[["Step"], float]) -> list[float]:
        from flopcount.models.arithmetic.model_step import layer_step

        model, workload = self._model, self._workload
        return stage_totals(model, workload, lambda layer: amount(layer_step(layer, workload)))

    def step(self, frozen: int, on_tpu: bool = False) -> "Step":
        from flopcount.models.arithmetic.model_step import model_step

        return model_step(self._model, replace(self._at(frozen), on_tpu=on_tpu))

    def runnable(self, frozen: int) -> "Runnable":
        from flopcount.networks.steps import build_step

        return build_step(self._model, self._at(frozen))

    def arguments(self, step: "Runnable", data: "Split | None") -> tuple[Any, ...]:
        from flopcount.targets.batches import sample_batch

        return step.make_args(data and sample_batch(data, self._model, self._workload.batch))

    def program(self, frozen: int) -> Program:
        return partial(programs.lowered_step, self._model, self._at(frozen), {})

    def require_room(self, stages: int) -> None:
        from flopcount.targets.capacity import require_step_room

        # Every stage holds float32 weights and optimiser state of its own throughout.
        others = (stages - 1) * 3 * 4 * self.counts.params
        require_step_room(self._model, self._workload, besides=others)

    def _at(self, frozen: int) -> Workload:
        return replace(self._workload, frozen=frozen)
