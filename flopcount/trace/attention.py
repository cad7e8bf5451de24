"""Finding attention by its flow: a product gives scores, whose exponentials meet other products."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from flopcount.core.cost import Credit, Op
from flopcount.trace.arrays import elements
from flopcount.trace.graph import Graph, Node, Value
from flopcount.trace.known.masks import visible_share
from flopcount.trace.references import PRODUCTS
from flopcount.trace.registry import Fusion
from flopcount.trace.rules.cudnn import BIAS, WITH_BIAS

_MOST_STEPS = 64  # between a product and the exponential, which a chain of layers soon passes
_PASS_ON = ("get", "load", "layout_cast", "transpose", "wgmma_accumulator_deref")
_RESIZING = ("concatenate", "pad", "slice")
_SINKS = 0.02  # at most, of the scores: columns that are put beside them for the softmax alone


class Softmax(NamedTuple):
    """With the products around it. In a kernel it is that of one tile."""

    scores: list[Node]
    of_probabilities: list[Node]  # P·V forward, and dV backward
    gradients: list[Node]  # dP, which is multiplied by the probabilities
    of_gradients: list[Node]  # dQ and dK
    size: int
    visible: float  # the share of the scores that no mask hides

    @property
    def products(self) -> list[Node]:
        return [*self.scores, *self.of_probabilities, *self.gradients, *self.of_gradients]

    def attends(self, backward: bool) -> bool:
        """A classifier's probabilities meet products too, but only as the gradient of its loss."""
        is_forward = (node.phase != "backward" for node in self.of_probabilities)
        return bool(self.gradients) or (any(is_forward) and not backward)


def credit_attention(graph: Graph, backward: bool, in_kernel: bool) -> None:
    """Mark what a backward pass forms again, and what a mask hides."""
    for node in graph.nodes:
        if node.name in ("exp", "exp2") and (softmax := _around(node, graph)):
            graph.softmaxes.append(softmax)
            if backward or node.phase == "backward":
                # A kernel that leaves dV to another forms dP a second time, as it does the scores.
                repeated = softmax.gradients if not softmax.of_probabilities else ()
                for product in (*softmax.scores, *repeated):
                    product.phase = "recompute"
            if in_kernel or softmax.attends(backward):
                _hide(softmax.products, softmax.visible)
            for product in softmax.products if in_kernel else ():
                product.rule = product.rule and product.rule._replace(kind="attention")
        elif node.name.startswith(WITH_BIAS) and node.work:
            frame = graph.frame.within(node.callers)
            if (bias := frame.operands(node.eqn)[BIAS]).aval.ndim > 1:
                _hide([node], visible_share(bias, frame.runs))


def _hide(products: Iterable[Node], visible: float) -> None:
    for node in products if visible < 1 else ():
        assert node.work is not None
        every, before = node.work.credit or (node.work.matmul_flops,) * 2
        node.work = node.work._replace(credit=Credit(every, min(before, round(every * visible))))


def _around(exponential: Node, graph: Graph) -> Softmax | None:
    size = elements(exponential.eqn.outvars[0].aval)
    before = _upstream(exponential.inputs[0], size)
    scores = [node for node in before if _is_product(node)]
    centred = any(node.name == "sub" for node in before)  # on the maximum, as a softmax is
    if not (scores and centred) or any(v.weight for node in scores for v in node.inputs):
        return None
    readers: dict[bool, list[Node]] = {False: [], True: []}
    gradients: list[Node] = []
    pending, seen = [(exponential.outputs[0], False)], set[Node]()
    while pending and len(seen) < _MOST_STEPS:
        value, is_gradient = pending.pop()
        for node in (user for user in value.users if user not in seen):
            seen.add(node)
            if _is_product(node):
                readers[is_gradient].append(node)
            elif node.name == "swap":
                pending.append((node.inputs[0], is_gradient))
            elif _passes_on(node, size):
                others = (v for v in node.inputs if v is not value and node.name == "mul")
                met = [n for v in others for n in _upstream(v, size) if _is_product(n)]
                gradients += (met := [n for n in met if n not in (*scores, *gradients)])
                pending.append((node.outputs[0], is_gradient or bool(met)))
    if not any(readers.values()):
        return None
    frame = graph.frame.within(exponential.callers)
    visible = visible_share(frame.operands(exponential.eqn)[0], frame.runs)
    return Softmax(scores, readers[False], gradients, readers[True], size, visible)


def _upstream(value: Value, size: int) -> list[Node]:
    """The products that it comes from, and the maps in between."""
    found: dict[Node, None] = {}
    pending = [value]
    while pending:
        for node in _makers(pending.pop()):
            if node in found:
                continue
            if _is_product(node):
                found[node] = None
            elif node.name == "swap" or _passes_on(node, size):
                found[node] = None
                pending += node.inputs
        if len(found) > _MOST_STEPS:
            return []
    return list(found)


def _makers(value: Value) -> Iterator[Node]:
    """In a kernel, those that write to it as well."""
    if value.producer:
        yield value.producer
    for user in value.users[:_MOST_STEPS]:
        if (user.name == "swap" or user.name in PRODUCTS) and user.inputs[0] is value:
            yield user


def _is_product(node: Node) -> bool:
    return bool(node.work and node.work.gemm) and node.name in ("dot_general", *PRODUCTS)


def _passes_on(node: Node, size: int) -> bool:
    keeps_each = node.fusion is Fusion.MAP or node.name.removesuffix("_p") in _PASS_ON
    if not (keeps_each or node.name in _RESIZING):
        return False
    return abs(elements(node.eqn.outvars[0].aval) - size) <= _SINKS * size


def with_masks_in_backward(ops: Sequence[Op]) -> Sequence[Op]:
    """A backward pass may not show the mask, so its products go by forward ones of their sizes."""

    def likeness(op: Op) -> object:
        return op.gemm and (op.kind, op.gemm.batch, *sorted(op.gemm[1:]))

    masked = {likeness(op): [0, 0] for op in ops if op.credit and op.phase != "backward"}
    masked.pop(None, None)
    if not masked:
        return ops
    # A forward pass that nothing needs is dead, and then its recomputation is all there is.
    in_forward = {likeness(op) for op in ops if op.phase == "forward"}
    for op in ops:
        phase = "forward" if likeness(op) in in_forward else "recompute"
        if op.phase == phase and (total := masked.get(likeness(op))):
            total[0] += op.credited.every * op.repeat
            total[1] += op.credited.visible * op.repeat

    def credited(op: Op) -> Op:
        every, visible = masked.get(likeness(op), (0, 0))
        if op.phase != "backward" or not every:
            return op
        own = op.credited.every
        return op._replace(credit=Credit(own, own * visible // every))

    return list(map(credited, ops))
