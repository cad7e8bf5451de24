"""A user's loss function under FreezeOut. It is counted by tracing."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax

from flopcount.compilers.compiled import Program
from flopcount.core import units
from flopcount.core.cost import Cost
from flopcount.core.errors import InputError
from flopcount.core.limits import MAX_FUNCTION_LAYERS
from flopcount.core.precisions import precision_of
from flopcount.core.progress import Progress
from flopcount.core.step import Step
from flopcount.data.dataset import Split
from flopcount.freezing.layered_loss import Children, LayeredLoss, children_of
from flopcount.freezing.trainee import Counts
from flopcount.networks.steps import Runnable
from flopcount.targets.capacity import require_room
from flopcount.targets.loading import Function, load_function, materialise
from flopcount.targets.programs import named, on_one_device
from flopcount.targets.user_code import running
from flopcount.trace.arguments import samples_in
from flopcount.trace.counter import count_each, count_quietly
from flopcount.trace.first_use import usage_of

_MOST_IN_ONE_LAYER = 0.8  # of the FLOPs, beyond which it is probably many
_MOST_NAMED = 3


class _Layered(NamedTuple):
    loss: LayeredLoss
    forward_flops: dict[str, int]
    children: Children
    batch: int | None


class FunctionTrainee:
    def __init__(self, given: Function | str, batch: int | None, progress: Progress) -> None:
        """``batch`` is the samples in a call, if its arguments' shapes would mislead."""
        self._target, target = given, str(given)
        self._jitted_costs: dict[int, Cost] = {}
        with running(target):
            layered = _load(given)
            self._loss = layered.loss
            unfrozen = self.runnable(0)
            whole, doubts = count_quietly(unfrozen.fn, unfrozen.abstract_args, None, strict=False)
            stages = self._loss.results_by_stage(unfrozen)
            self._costs: list[Cost] = []
            for cost in count_each(unfrozen.fn, unfrozen.abstract_args, stages):
                progress(f"Counting the stages of {target}", len(self._costs), len(stages))
                self._costs.append(cost)
        if whole.collective_bytes:
            raise InputError(f"{target} spans several devices; give the loss of a single one")
        if not whole.matmul_dtype:
            raise InputError(f"{target} has no convolution or matrix product, so no FLOPs to save")
        assumptions = list(_assumptions(target, layered, batch_given=bool(batch)))
        batch = batch or layered.batch or 1
        self.counts = Counts(
            target,
            "function",
            batch,
            precision_of(whole.matmul_dtype),
            sum(array.size for layer in self._loss.abstract_args()[0] for array in layer),
            {name: round(flops / batch) for name, flops in layered.forward_flops.items()},
            [-(-cost.matmul_flops // batch) for cost in self._costs],
            assumptions,
            [*doubts, *_warnings(layered)],
        )

    def stage_totals(self, amount: Callable[[Step], float]) -> list[float]:
        return [amount(Step.of(cost)) for cost in self._costs]

    def _cost(self, frozen: int) -> Cost:
        if frozen not in self._jitted_costs:
            step = self.runnable(frozen)
            cost, _ = count_quietly(step.jitted(), step.abstract_args, None, strict=False)
            self._jitted_costs[frozen] = cost
        return self._jitted_costs[frozen]

    def step(self, frozen: int, on_tpu: bool = False) -> Step:
        return Step.of(self._cost(frozen)._on(on_tpu))

    def runnable(self, frozen: int) -> Runnable:
        return self._loss.step(frozen, materialise)

    def arguments(self, step: Runnable, data: Split | None) -> tuple[Any, ...]:
        return step.make_args()

    def program(self, frozen: int) -> Program:
        return partial(_lower_stage, named(self._target), frozen)

    def require_room(self, stages: int) -> None:
        held = sum(
            x.size * x.dtype.itemsize for x in jax.tree.leaves(self.runnable(0).abstract_args)
        )
        needed = self._cost(0).peak_memory_bytes + (stages - 1) * held
        require_room(f"timing {stages} stages of {self._target}", None, lambda _: needed)


def _load(target: Function | str) -> _Layered:
    _, loss, args = load_function(target, expected="(loss, (params, *batch))")
    children = children_of(args[0] if args else None)
    names, places = list(children.places), list(children.places.values())
    if len(names) > MAX_FUNCTION_LAYERS:
        raise InputError(
            f"{target} has {len(names):,} layers, and the limit is {MAX_FUNCTION_LAYERS:,}"
        )
    unordered = LayeredLoss(loss, args, places)
    weights, others = unordered.abstract_args()
    flops, inputs = usage_of(unordered, weights, others)
    if len(flops) < 2:
        raise InputError(
            f"FreezeOut needs two layers or more, and {target} uses {len(flops)}: they are the "
            "children of its first argument that hold floating-point arrays"
        )
    return _Layered(
        LayeredLoss(loss, args, [places[index] for index in flops]),
        {names[index]: own for index, own in flops.items()},
        children,
        samples_in(args, [unordered.others[index] for index in inputs]) if args[1:] else None,
    )


def _lower_stage(target: str, frozen: int, devices: Sequence[Any]) -> jax.stages.Lowered:
    with running(target):
        step = _load(target).loss.step(frozen, materialise)
        return on_one_device(step.jitted(), step.abstract_args, devices)


def _assumptions(target: str, layered: _Layered, batch_given: bool) -> Iterator[str]:
    first, *_, last = layered.forward_flops
    yield (
        f"The layers of {target} are the children of its parameters, in the order of their first "
        f"use, from {first} to {last}. Every floating-point array in them trains, by SGD with "
        "momentum."
    )
    yield (
        "A frozen layer loses its gradient and its update, and nothing else: only your own code "
        "can switch its BatchNorm or dropout to inference, as FreezeOut does."
    )
    if not batch_given:
        guess = (
            f"{layered.batch:,} samples, by its input's first axis"
            if layered.batch
            else "one sample"
        )
        yield f"A call is taken to be {guess}; --batch says otherwise."


def _warnings(layered: _Layered) -> Iterator[str]:
    children, flops = layered.children, layered.forward_flops
    if unused := [name for name in children.places if name not in flops]:
        yield f"what the loss never uses is no layer: {_some(unused)}"
    if children.left_out:
        yield f"only params trains, and not {_some(children.left_out)}"
    heavy = [name for name, own in flops.items() if own > _MOST_IN_ONE_LAYER * sum(flops.values())]
    if lumped := [name for name in flops if name in (*heavy, *children.lists)]:
        share = units.percent(sum(flops[name] for name in lumped) / max(sum(flops.values()), 1))
        yield (
            f"{share} of the forward FLOPs are in {_some(lumped)}, each of which freezes all at "
            "once; if it holds several blocks, make those children of the parameters"
        )


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more
