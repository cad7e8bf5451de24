"""What one layer costs, and what it holds in memory."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from itertools import compress
from typing import NamedTuple

from flopcount.core.cost import Op
from flopcount.core.workload import ATTENDED, is_kept
from flopcount.models.arithmetic.graph import Call, LayerGraph, Tensor, Variant, graph_of
from flopcount.models.arithmetic.holding import Held, Holdings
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
    loss_chunks: int = 1


class Params(NamedTuple):
    stored: int = 0
    active: int = 0  # that one token meets
    trainable: int = 0
    frozen_bytes: int = 0  # of the others, which are kept as the arithmetic reads them

    @classmethod
    def total(cls, parts: Iterable["Params"]) -> "Params":
        return cls(*map(sum, zip(*parts, strict=True)))

    def bytes_in_use(self, width: int) -> int:
        """With those that train cast to ``width`` bytes."""
        return width * self.trainable + self.frozen_bytes


@dataclass(frozen=True)
class LayerCost:
    ops: tuple[Op, ...]  # without a scope, so that identical layers can share them
    dense: Params
    routed: Params  # the experts'
    trains: bool  # has a backward pass
    output_shape: Shape
    output_bytes: int
    holding: Callable[[], Held]

    @cached_property
    def held(self) -> Held:
        """Worked out only if it is asked for, being half of the work."""
        return self.holding()

    @cached_property
    def params(self) -> Params:
        return Params.total([self.dense, self.routed])

    @cached_property
    def matmul_flops(self) -> int:
        return sum(op.matmul_flops for op in self.ops)


class _Gradients(NamedTuple):
    """Those that a call's backward pass works out."""

    of_weights: bool
    of_inputs: tuple[bool, ...]


@lru_cache(maxsize=16_384)
def layer_cost(
    body: Chain, input_shape: Shape, pricer: Pricer, role: Role, variant: Variant
) -> LayerCost:
    passes = _passes(body, input_shape, pricer, role._replace(remat="none"), variant)
    graph, checkpoints = passes.graph, None
    again: list[Call] = []
    if role.optimizer and role.remat != "none":
        again, checkpoints = _recomputed(graph, passes.calls, role.remat, pricer.fused_attention)
    unpacking = (
        pricer.unpacking(call, 1 + (call in again) + any(wanted.of_inputs))
        for call, wanted in passes.gradients.items()
        if pricer.quantised and pricer.is_quantised(call)
    )
    recomputing = (passes.forward[call]._replace(phase="recompute") for call in again)
    return LayerCost(
        (*passes.forward.values(), *recomputing, *passes.backward, *unpacking),
        passes.dense,
        passes.routed,
        role.optimizer is not None,
        graph.output.shape,
        pricer.bytes([graph.output]),
        partial(passes.held, checkpoints),
    )


class _Passes:
    """All of a layer's cost that remat leaves as it is."""

    def __init__(
        self, body: Chain, input_shape: Shape, pricer: Pricer, role: Role, variant: Variant
    ) -> None:
        self.graph = graph = graph_of(body, input_shape, variant)
        calls = [call if role.optimizer else _at_inference(call) for call in graph.calls]
        if role.has_loss:
            calls.append(Call("loss", "reduction", (graph.output,), Tensor((1,)), (graph.output,)))
        readers = Counter(x.storage for call in calls for x in call.inputs)
        produced = {call.output.storage for call in calls if call.kind != "movement"}
        fusible = {storage for storage in produced if readers[storage] == 1}
        self.forward = {c: pricer.forward(c, c.inputs[0].storage in fusible) for c in calls}
        self.gradients = dict(_gradients(graph, calls, role, variant)) if role.optimizer else {}

        trained = {call for call, wanted in self.gradients.items() if wanted.of_weights}
        each = {call: _params(call, pricer, call in trained) for call in calls if call.params}
        self.dense = Params.total(own for call, own in each.items() if not call.routing)
        self.routed = Params.total(own for call, own in each.items() if call.routing)
        steps = reversed(self.gradients.items())
        self.backward = [op for call, wanted in steps for op in pricer.backward(call, *wanted)]
        if role.optimizer:
            calls = [_keeping_only(call, self.gradients[call]) for call in calls]
            trainable = self.dense.trainable + self.routed.trainable
            self.backward.append(_update(trainable, role.optimizer))
        self.calls, self._role = calls, role
        self._holdings = Holdings(calls, pricer, role.loss_chunks)

    def held(self, checkpoints: list[Tensor] | None) -> Held:
        graph, role, held = self.graph, self._role, self._holdings
        is_the_batch = role.reads_batch and held.pricer.precision.activation_bytes == 4
        if not role.optimizer:
            return held.in_inference(graph.input if is_the_batch else None)
        saved, working = self._without_remat
        if checkpoints:
            saved, working = checkpoints, working + held.bytes(saved)
        elif not role.has_loss:  # the next layer counts this one's output, as its own input
            saved = [x for x in saved if x.storage is not graph.output.storage]
        # XLA puts a concatenation together again from its parts, which the next whole one counts.
        grows = held.pricer.by_xla and not checkpoints and self.calls[-1].name == "concatenate"
        if is_the_batch or grows:
            saved = [x for x in saved if x.storage is not graph.input.storage]
        return Held(held.bytes(saved), working)

    @cached_property
    def _without_remat(self) -> tuple[list[Tensor], int]:
        no_gradient = None if self._role.passes_gradient else self.graph.input
        return self._holdings.residuals(), self._holdings.backward_bytes(no_gradient)


_passes = lru_cache(maxsize=4096)(_Passes)


def _params(call: Call, pricer: Pricer, trains: bool) -> Params:
    count, routing = call.params, call.routing
    active = count // routing.experts * routing.active if routing else count
    frozen_bytes = 0 if trains else int(count * pricer.weight_bits(call) / 8)
    return Params(count, active, count * trains, frozen_bytes)


def _at_inference(call: Call) -> Call:
    return replace(call, name="affine", kind="elementwise") if call.name == "batch_norm" else call


def _gradients(
    graph: LayerGraph, calls: Sequence[Call], role: Role, variant: Variant
) -> Iterator[tuple[Call, _Gradients]]:
    downstream_of_weights = {graph.input.storage} if role.passes_gradient else set()
    for call in calls:
        of_weights = role.embedding_trains if call.name == "tied_output" else call.params > 0
        of_weights = call.is_adapter if variant.lora else of_weights
        of_inputs = tuple(x.storage in downstream_of_weights for x in call.inputs)
        if of_weights or any(of_inputs):
            downstream_of_weights.add(call.output.storage)
        yield call, _Gradients(of_weights, of_inputs)


def _keeping_only(call: Call, wanted: _Gradients) -> Call:
    """What those gradients read. That of a product's one factor reads only the other."""
    if len(call.keeps) == 2:
        keeps = tuple(compress(call.keeps, reversed(wanted.of_inputs)))
    elif wanted.of_weights or (any(wanted.of_inputs) and not call.gemm):
        return call
    else:
        keeps = ()
    return call if keeps == call.keeps else replace(call, keeps=keeps)


def _recomputed(
    graph: LayerGraph, calls: Sequence[Call], remat: str, fused_attention: bool
) -> tuple[list[Call], list[Tensor]]:
    """The calls that rebuild what the backward pass needs, and the tensors they start from."""
    # A fused kernel's backward pass has its own way back to the scores.
    kept = (x for call in calls for x in call.keeps if not (fused_attention and x.is_scores))
    wanted = {x.storage for x in kept}
    wanted |= {call.output.storage for call in calls if call.role == ATTENDED and fused_attention}
    again, saved = [], [graph.input]
    for call in reversed(graph.calls):
        if call.output.storage not in wanted:
            continue
        if is_kept(remat, call.role, call.kind == "matmul"):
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
