"""What one layer costs, and what it holds in memory."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import compress
from typing import NamedTuple

from flopcount.core.cost import Op
from flopcount.core.workload import ATTENDED, is_kept
from flopcount.models.arithmetic.graph import Call, LayerGraph, Tensor, Variant, graph_of
from flopcount.models.arithmetic.holding import Held, Holdings
from flopcount.models.arithmetic.pricing import Pricer, operands_of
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


class _Gradients(NamedTuple):
    """Those that a call's backward pass works out."""

    of_weights: bool
    of_inputs: tuple[bool, ...]


class _Passes:
    """All of a layer's cost that remat leaves as it is. Each part is worked out if it is wanted."""

    def __init__(
        self, body: Chain, input_shape: Shape, pricer: Pricer, role: Role, variant: Variant
    ) -> None:
        self.graph = graph = graph_of(body, input_shape, variant)
        self.pricer, self.role = pricer, role
        self._calls = [call if role.optimizer else _at_inference(call) for call in graph.calls]
        if role.has_loss:
            logits = (graph.output,)
            self._calls.append(Call("loss", "reduction", logits, Tensor((1,)), logits))
        wanted = _gradients(graph, self._calls, role, variant) if role.optimizer else ()
        self.gradients = dict(wanted)

    @cached_property
    def calls(self) -> list[Call]:
        """Each keeping only what its gradients read."""
        if not self.role.optimizer:
            return self._calls
        return [_keeping_only(call, wanted) for call, wanted in self.gradients.items()]

    @cached_property
    def forward(self) -> list[Op]:
        readers = Counter(x.storage for call in self._calls for x in call.inputs)
        produced = {call.output.storage for call in self._calls if call.kind != "movement"}
        fusible = {storage for storage in produced if readers[storage] == 1}
        return [self.pricer.forward(c, c.inputs[0].storage in fusible) for c in self._calls]

    @cached_property
    def backward(self) -> list[Op]:
        if not self.role.optimizer:
            return []
        steps = reversed(self.gradients.items())
        ops = [op for call, wanted in steps for op in self.pricer.backward(call, *wanted)]
        return [*ops, _update(sum(group.trainable for group in self.params), self.role.optimizer)]

    @cached_property
    def matmul_flops(self) -> int:
        """Of both passes."""
        pricer, products = self.pricer, (call for call in self._calls if call.gemm)
        none = _Gradients(False, (False,))
        return sum(
            pricer.matmul_flops(call) * (1 + sum(operands_of(*self.gradients.get(call, none))))
            for call in products
        )

    @cached_property
    def params(self) -> tuple[Params, Params]:
        """The dense ones, and the experts'."""
        trained = {call for call, wanted in self.gradients.items() if wanted.of_weights}
        each = {c: _params(c, self.pricer, c in trained) for c in self._calls if c.params}
        dense = Params.total(own for call, own in each.items() if not call.routing)
        return dense, Params.total(own for call, own in each.items() if call.routing)

    def held(self, checkpoints: list[Tensor] | None) -> Held:
        graph, role, held = self.graph, self.role, self._holdings
        is_the_batch = role.reads_batch and self.pricer.precision.activation_bytes == 4
        if not role.optimizer:
            return held.in_inference(graph.input if is_the_batch else None)
        saved, working = self._without_remat
        if checkpoints:
            saved, working = checkpoints, working + held.bytes(saved)
        elif not role.has_loss:  # the next layer counts this one's output, as its own input
            saved = [x for x in saved if x.storage is not graph.output.storage]
        if is_the_batch or (self._rebuilds_its_input and not checkpoints):
            saved = [x for x in saved if x.storage is not graph.input.storage]
        return Held(held.bytes(saved), working)

    @property
    def _rebuilds_its_input(self) -> bool:
        """XLA may put a concatenation together from its parts, which the next whole one counts."""
        pricer, last = self.pricer, self.calls[-1]
        if not pricer.by_xla or last.name != "concatenate":
            return False
        return pricer.on_tpu or pricer.fuses_concatenation(last)

    @cached_property
    def _holdings(self) -> Holdings:
        return Holdings(self.calls, self.pricer, self.role.loss_chunks)

    @cached_property
    def _without_remat(self) -> tuple[list[Tensor], int]:
        no_gradient = None if self.role.passes_gradient else self.graph.input
        return self._holdings.residuals(), self._holdings.backward_bytes(no_gradient)


_passes = lru_cache(maxsize=4096)(_Passes)


class LayerCost:
    def __init__(
        self, body: Chain, input_shape: Shape, pricer: Pricer, role: Role, variant: Variant
    ) -> None:
        self._passes = passes = _passes(
            body, input_shape, pricer, role._replace(remat="none"), variant
        )
        self.trains = role.optimizer is not None  # has a backward pass
        self.output_shape = passes.graph.output.shape
        self._again: list[Call] = []
        self._checkpoints: list[Tensor] | None = None
        if self.trains and role.remat != "none":
            self._again, self._checkpoints = _recomputed(
                passes.graph, passes.calls, role.remat, pricer.fused_attention
            )

    @cached_property
    def ops(self) -> tuple[Op, ...]:
        """Without a scope, so that identical layers can share them."""
        passes, pricer = self._passes, self._passes.pricer
        forward = dict(zip(passes.graph.calls, passes.forward, strict=False))
        recomputing = (forward[call]._replace(phase="recompute") for call in self._again)
        unpacking = (
            pricer.unpacking(call, 1 + (call in self._again) + any(wanted.of_inputs))
            for call, wanted in passes.gradients.items()
            if pricer.quantised and pricer.is_quantised(call)
        )
        return (*passes.forward, *recomputing, *passes.backward, *unpacking)

    @cached_property
    def matmul_flops(self) -> int:
        again = (self._passes.pricer.matmul_flops(call) for call in self._again if call.gemm)
        return self._passes.matmul_flops + sum(again)

    @cached_property
    def held(self) -> Held:
        return self._passes.held(self._checkpoints)

    @cached_property
    def output_bytes(self) -> int:
        return self._passes.pricer.bytes([self._passes.graph.output])

    @property
    def dense(self) -> Params:
        return self._passes.params[0]

    @property
    def routed(self) -> Params:
        """The experts'."""
        return self._passes.params[1]

    @cached_property
    def params(self) -> Params:
        return Params.total(self._passes.params)


layer_cost = lru_cache(maxsize=16_384)(LayerCost)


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
