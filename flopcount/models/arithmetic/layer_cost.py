"""What one layer costs, and what it holds in memory."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache, partial
from typing import NamedTuple

from flopcount.core.cost import Op
from flopcount.models.arithmetic.graph import Call, LayerGraph, Tensor, graph_of
from flopcount.models.arithmetic.holding import Holdings
from flopcount.models.arithmetic.pricing import Pricer
from flopcount.models.spec import Chain, Shape


class Optimizer(NamedTuple):
    slots: int  # float32 values kept for each parameter
    flops: int  # for each parameter


OPTIMIZERS = {"sgd": Optimizer(1, 8), "adamw": Optimizer(2, 15)}


class Role(NamedTuple):
    """A layer's part in a step."""

    optimizer: str | None = None  # None if the layer is frozen, or nothing trains
    passes_gradient: bool = False  # something trainable lies upstream
    embedding_trains: bool = False
    remat: str = "none"
    has_loss: bool = False
    reads_batch: bool = False  # which is in memory throughout, in float32


class Held(NamedTuple):
    saved_bytes: int  # activations held from the forward pass until the backward
    working_bytes: int  # what it needs beyond those while it runs


@dataclass(frozen=True)
class LayerCost:
    ops: tuple[Op, ...]  # without a scope, so that identical layers can share them
    params: int
    trains: bool
    output_shape: Shape
    output_bytes: int
    holds: Callable[[], Held]  # worked out only if it is asked for, being half of the work

    @cached_property
    def matmul_flops(self) -> int:
        return sum(op.matmul_flops for op in self.ops)


@lru_cache(maxsize=16_384)
def layer_cost(body: Chain, input_shape: Shape, pricer: Pricer, role: Role) -> LayerCost:
    graph = graph_of(body, input_shape)
    calls = [call if role.optimizer else _at_inference(call) for call in graph.calls]
    if role.has_loss:
        calls.append(Call("loss", "reduction", (graph.output,), Tensor((1,)), (graph.output,)))
    readers = Counter(x.storage for call in calls for x in call.inputs)
    produced = {call.output.storage for call in calls if call.kind != "movement"}
    fusible = {storage for storage in produced if readers[storage] == 1}
    forward = {call: pricer.forward(call, call.inputs[0].storage in fusible) for call in calls}

    ops, params = list(forward.values()), sum(call.params for call in calls)
    checkpoints = None
    if role.optimizer:
        if role.remat != "none":
            needed = [x for call in calls for x in call.keeps]
            again, checkpoints = _recomputed(graph, needed, keep_dense=role.remat == "selective")
            ops += [forward[call]._replace(phase="recompute") for call in again]
        ops += [*_backward(graph, calls, pricer, role), _update(params, role.optimizer)]
    return LayerCost(
        tuple(ops),
        params,
        role.optimizer is not None,
        graph.output.shape,
        pricer.bytes([graph.output]),
        cache(partial(_held, graph, Holdings(calls, pricer), role, checkpoints)),
    )


def _held(graph: LayerGraph, held: Holdings, role: Role, checkpoints: list[Tensor] | None) -> Held:
    if not role.optimizer:
        return Held(0, held.forward_bytes())
    saved = held.residuals()
    working = held.backward_bytes(None if role.passes_gradient else graph.input)
    if checkpoints:
        saved, working = checkpoints, working + held.bytes(saved)
    elif not role.has_loss:  # the next layer counts this one's output, as its own input
        saved = [x for x in saved if x.storage is not graph.output.storage]
    if role.reads_batch and held.pricer.precision.activation_bytes == 4:
        saved = [x for x in saved if x.storage is not graph.input.storage]
    return Held(held.bytes(saved), working)


def _at_inference(call: Call) -> Call:
    return replace(call, name="affine", kind="elementwise") if call.name == "batch_norm" else call


def _backward(graph: LayerGraph, calls: Sequence[Call], pricer: Pricer, role: Role) -> Iterator[Op]:
    downstream_of_weights = {graph.input.storage} if role.passes_gradient else set()
    steps = []
    for call in calls:
        to_weights = role.embedding_trains if call.name == "tied_output" else call.params > 0
        to_inputs = any(x.storage in downstream_of_weights for x in call.inputs)
        if to_weights or to_inputs:
            downstream_of_weights.add(call.output.storage)
        steps.append((call, to_weights, to_inputs))
    for step in reversed(steps):
        yield from pricer.backward(*step)


def _recomputed(
    graph: LayerGraph, needed: Sequence[Tensor], keep_dense: bool
) -> tuple[list[Call], list[Tensor]]:
    """The calls that rebuild what the backward pass needs, and the tensors they start from."""
    wanted = {x.storage for x in needed}
    again, saved = [], [graph.input]
    for call in reversed(graph.calls):
        if call.output.storage not in wanted:
            continue
        if keep_dense and call.kind == "matmul":
            saved.append(call.output)
        else:
            again.append(call)
            wanted.update(x.storage for x in call.inputs)
    return again[::-1], saved


def _update(params: int, name: str) -> Op:
    optimizer = OPTIMIZERS[name]
    # It reads the gradient, and reads and writes the weights and every slot.
    traffic = 4 * params * (1 + 2 * (1 + optimizer.slots))
    flops = optimizer.flops * params
    return Op(name, "elementwise", "float32", 0, flops, 0, traffic, traffic, phase="other")
