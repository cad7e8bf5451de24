"""One interface to what is planned, be it a model or a user's function."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Protocol

from flopcount.compilers.compiled import Program
from flopcount.core.cost import Cost
from flopcount.core.peak import by_kind
from flopcount.core.precisions import precision_of
from flopcount.core.step import Step
from flopcount.core.workload import Workload
from flopcount.hardware.device import Device
from flopcount.models.arithmetic.layer_cost import Params
from flopcount.models.arithmetic.model_cost import layer_costs
from flopcount.models.arithmetic.model_step import distinct_ops, model_holding, model_step
from flopcount.models.arithmetic.variants import check_variants
from flopcount.models.layouts import Divisible
from flopcount.models.seams import Seams, WeightGroup
from flopcount.models.spec import Model
from flopcount.targets import programs
from flopcount.targets.loading import Function, Imported, traced


@dataclass(frozen=True, eq=False)
class Whole:
    """A step before it is spread over devices."""

    holding: Step  # with its memory, but perhaps without its operations
    seams: Seams
    params: Params
    cost: Cost  # of its samples
    tabulated: Callable[[], Step]

    @cached_property
    def step(self) -> Step:
        return self.tabulated()


class Target(Protocol):
    name: str
    domain: str  # language, vision or function
    seq_len: int | None
    divisible: Divisible
    as_written: Mapping[str, Any]  # the columns that its own code has settled, if it is code
    mesh: Mapping[str, int]  # that its own code is sharded over, if any
    assumptions: Sequence[str]
    warnings: Sequence[str]

    def whole(self, workload: Workload) -> Whole:
        """``workload`` is for one sample."""

    def program(self, workload: Workload, mesh: Mapping[str, int]) -> Program:
        """Its runnable step, for a compiler."""

    def on(self, device: Device) -> "Target":
        """With the memory that it holds there."""


class ModelTarget:
    def __init__(self, model: Model) -> None:
        self.model, self.name = model, model.name
        self.domain = "language" if model.task == "language" else "vision"
        self.seq_len = model.input_shape[0] if model.task == "language" else None
        self.divisible = Divisible.of(model)
        self.as_written: Mapping[str, Any] = {}
        self.mesh: Mapping[str, int] = {}
        self.assumptions: Sequence[str] = ()
        self.warnings: Sequence[str] = ()
        self._wholes: dict[Workload, Whole] = {}

    def whole(self, workload: Workload) -> Whole:
        if workload not in self._wholes:
            check_variants(self.model, workload)
            costs = layer_costs(self.model, workload, linear=True)
            self._wholes[workload] = Whole(
                model_holding(self.model, workload, costs),
                Seams.of(self.model, workload, costs),
                Params.total(cost.params for cost in costs),
                Cost(tuple(distinct_ops(costs, like=costs))),
                partial(model_step, self.model, workload),
            )
        return self._wholes[workload]

    def program(self, workload: Workload, mesh: Mapping[str, int]) -> Program:
        return partial(programs.lowered_step, self.model, workload, mesh)

    def on(self, device: Device) -> Target:
        return self


@dataclass(eq=False)
class FunctionTarget:
    """One call is all that a replica does in a step: one device, or its whole mesh."""

    source: Imported | Function
    arg_specs: Sequence[str]
    cost: Cost
    params: int
    weight_bytes: int
    weight_share: float  # of those bytes, on each device of its mesh
    samples: int  # in one call
    assumptions: Sequence[str]
    warnings: Sequence[str]
    seq_len: int | None = None

    @classmethod
    def of(
        cls,
        source: Imported | Function,
        arg_specs: Sequence[str],
        while_trips: int | Mapping[str, int] | None = None,
    ) -> "FunctionTarget":
        import jax

        from flopcount.trace.arguments import samples_in, weights_in

        args, cost, warnings = traced(source, arg_specs, while_trips)
        leaves = jax.tree.leaves(args)
        weights = [leaves[at] for at in weights_in(args) if leaves[at].ndim]
        params, size = sum(x.size for x in weights), sum(x.size * x.dtype.itemsize for x in weights)
        share, samples = _share_held(cost, size), samples_in(args) or 1
        notes = [*cost.assumptions, *cost.advice]
        return cls(source, arg_specs, cost, params, size, share, samples, notes, warnings)

    def __post_init__(self) -> None:
        self.name, self.domain = str(self.source), "function"
        self.divisible, self.mesh = Divisible(weights=False), self.cost.mesh
        trains = any(op.phase == "backward" for op in self.cost.ops)
        self.as_written: Mapping[str, Any] = {
            "mode": "train" if trains else "infer",
            "precision": precision_of(self.cost.matmul_dtype or "float32"),
            "remat": "none",
            "micro_batch": self.samples,
        }

    def whole(self, workload: Workload) -> Whole:
        held = round(self.weight_bytes * self.weight_share)
        params = Params(self.params, self.params, self.params * workload.training)
        seams = Seams(workload, WeightGroup(held, held))
        return Whole(self._step, seams, params, self.cost, lambda: self._step)

    def program(self, workload: Workload, mesh: Mapping[str, int]) -> Program:
        name = programs.named(self.source)
        given = self.source.mesh if isinstance(self.source, Imported) else None
        return partial(programs.function_call, name, self.arg_specs, given, bool(self.mesh))

    def on(self, device: Device) -> Target:
        if (cost := self.cost._on(device.is_tpu, device.bytes_for_jax)) is self.cost:
            return self
        added = cost.assumptions[len(self.cost.assumptions) :]
        return replace(self, cost=cost, assumptions=[*self.assumptions, *added])

    @cached_property
    def _step(self) -> Step:
        return Step.of(self.cost, self.samples)._replace(in_a_loop=True)


def _share_held(cost: Cost, weight_bytes: int) -> float:
    """Of the weights, by one device. Where it holds none, they are taken to be whole."""
    held = by_kind(cost.memory)["weights"]
    return min(held / weight_bytes, 1) if cost.mesh and held and weight_bytes else 1
