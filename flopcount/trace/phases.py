"""The phases of what lies outside differentiation: the model's own work, or an optimiser's."""

from flopcount.trace.graph import Graph, Node, Value

_LEAST_LAYER_BYTES = 1024  # less is a table of coefficients


def settle_phases(graph: Graph) -> None:
    """What follows a backward pass, or serves only that, is "other". The rest is forward.

    So an optimiser is "other", and frozen layers that run before the gradient are forward. So is
    a model that runs after it: the same one with its new weights, or one whose weights stay fixed.
    """
    returned = {value.nbytes for value in graph.outputs}
    replaced = {value for value in graph.inputs if value.nbytes in returned}
    fixed = {*graph.inputs, *graph.constants} - replaced
    of_state = {v for v in replaced if all(user.phase is None for user in v.users)}
    after_backward: set[Node | None] = set()
    run_again: set[Node | None] = set()
    undecided = []
    for node in graph.nodes:
        if node.phase is None:
            undecided.append(node)
            makers = {value.producer for value in node.inputs}
            if not run_again.isdisjoint(makers):
                run_again.add(node)
                node.phase = "forward"
            elif not after_backward.isdisjoint(makers):
                is_model = _repeats_forward(node) or _is_layer_of(node, fixed)
                node.phase = "forward" if is_model else "other"
                if is_model:
                    run_again.add(node)
            elif node.inputs and of_state.issuperset(v for v in node.inputs if v.nbytes):
                of_state.update(node.outputs)
        if node.phase in ("backward", "other") or _differentiates(node):
            after_backward.add(node)
    for node in reversed(undecided):
        if _differentiates(node):
            node.phase = "forward"  # so that its body's own phases stand
        elif node.phase is None:
            users = [user for value in node.outputs for user in value.users]
            serves_other = all(u.phase == "other" and not _differentiates(u) for u in users)
            keeps_state = after_backward and of_state.issuperset(node.outputs)
            node.phase = "other" if serves_other and (users or keeps_state) else "forward"


def _is_layer_of(node: Node, fixed: set[Value]) -> bool:
    """Whether it multiplies by an array that isn't replaced, as an optimiser's state would be."""
    works = node.body.ops if node.body else [node.work] if node.work else []
    if not any(each.matmul_flops for each in works):
        return False
    for value in node.inputs:
        while value.producer and len(value.producer.inputs) == 1:  # a cast or a transpose
            value = value.producer.inputs[0]
        if value in fixed and value.nbytes >= _LEAST_LAYER_BYTES:
            return True
    return False


def _repeats_forward(node: Node) -> bool:
    """Whether it is a product or a lookup that the forward pass made of one of the same arrays."""
    if node.name != "gather" and not (node.work and node.work.gemm):
        return False
    return any(
        (user.phase, user.name) == ("forward", node.name)
        and user.inputs[at] is value
        and user.outputs[0].shape == node.outputs[0].shape
        for at, value in enumerate(node.inputs)
        for user in value.users
        if user.outputs and node.outputs
    )


def _differentiates(node: Node) -> bool:
    return node.body is not None and node.body.differentiates
