"""Giving each operation a layer, where only the weights have names.

An operation that reads a weight belongs to that weight's layer, and so does the weight's gradient.
One that reads none belongs to the innermost module that holds the layers on both sides of it:
the scores between ``attn/query`` and ``attn/out`` are ``attn``'s.
"""

from bisect import bisect
from collections.abc import Iterable

from flopcount.trace.arrays import elements
from flopcount.trace.graph import Graph, Node, Scope, Value, Weight

_WEIGHT_GRADIENTS = ("dot_general", "conv_general_dilated", "ragged_dot_general", "scatter-add")
_SCALAR_BYTES = 8
_NEAREST = 64


def full_scope(node: Node) -> Scope:
    if not node.layer or not node.scope:
        return node.layer or node.scope
    return (*node.scope, *(name for name in node.layer if name not in node.scope))


def follow_weights(node: Node) -> None:
    """Name a node after the weights that it reads. A weight cast or scaled is still a weight."""
    weights = [value.weight for value in node.inputs if value.weight]
    if not weights:
        return
    node.layer = _common([weight.layer for weight in weights])
    if not node.layer:
        most = max(weight.peers for weight in weights)
        node.layer = _common([weight.layer for weight in weights if weight.peers == most])
    if node.body:
        for value, inner in node.inner_outputs().items():
            value.weight = inner.weight
    elif node.layer and _reads_only_weights(node, weights[0].peers):
        for value in node.outputs:
            value.weight = Weight(node.layer, weights[0].peers)


def _reads_only_weights(node: Node, peers: int) -> bool:
    return node.name != "gather" and all(
        value.weight.peers == peers if value.weight else value.nbytes <= _SCALAR_BYTES
        for value in node.inputs
    )


def name_layers(graph: Graph, has_weights: bool, nested: bool, in_backward_body: bool) -> None:
    if has_weights:
        passes: dict[bool, list[Node]] = {False: [], True: []}
        for node in graph.nodes:
            if node.phase != "other":
                backward = node.phase == "backward" or (
                    in_backward_body and node.phase == "forward"
                )
                passes[backward].append(node)
        _name_weight_gradients(graph.nodes, passes[True])
        # A loop's body lies inside whatever module holds all its weights.
        around = _common(v.weight.layer for v in graph.inputs if v.weight) if nested else None
        for backward, nodes in passes.items():
            _name_between(nodes, around or (), backward, ends_outside=not (nested or backward))
    _name_updates([node for node in graph.nodes if node.phase == "other"])


def _common(scopes: Iterable[Scope | None]) -> Scope | None:
    """The longest start that the scopes share, or None if there are none."""
    shared = None
    for scope in scopes:
        if shared is None:
            shared = scope
        elif scope is not None:
            while scope[: len(shared)] != shared:
                shared = shared[:-1]
    return shared


def _name_weight_gradients(nodes: list[Node], backward: list[Node]) -> None:
    """A weight's gradient reads no weight, but shares an operand with a product that does.

    It shares the cotangent with the input's gradient, which JAX emits right after it. Where there
    is none, it shares the input with the forward product; those come back in reverse order.
    """
    position = {node: at for at, node in enumerate(nodes)}
    claimed: set[Node] = set()
    for node in backward:
        if node.name not in _WEIGHT_GRADIENTS:
            continue
        # If it reads something with a name, it may be the input's gradient, or read a named batch.
        peers = max([value.weight.peers for value in node.inputs if value.weight], default=0)
        size, at = elements(node.eqn.outvars[0].aval), position[node]
        # The gradients of a batch of examples are a multiple of the weight's size.
        partners = {
            user: (size != weight, position[user] < at, abs(position[user] - at))
            for value in node.inputs
            for user in _nearest_users(value, position, at)
            if user not in claimed and user.name in (node.name, "gather")
            for weight in _weight_sizes(user, more_peers_than=peers)
            if weight and size % weight == 0
        }
        if partners:
            node.layer = min(partners, key=partners.__getitem__).layer
            claimed.update(user for user in partners if user.layer == node.layer)


def _nearest_users(value: Value, position: dict[Node, int], at: int) -> list[Node]:
    """All the users of most values. Of one that every layer reads, those around a position."""
    if len(value.users) <= 2 * _NEAREST:
        return value.users
    middle = bisect(value.users, -at, key=lambda user: -position[user])
    return value.users[max(middle - _NEAREST, 0) : middle + _NEAREST]


def _weight_sizes(node: Node, more_peers_than: int) -> list[int]:
    pairs = zip(node.inputs, node.eqn.invars, strict=True)
    return [elements(var.aval) for v, var in pairs if v.weight and v.weight.peers > more_peers_than]


def _name_between(nodes: list[Node], around: Scope, backward: bool, ends_outside: bool) -> None:
    """Name the nodes of one pass that read no weight, from the layers before and after them.

    ``ends_outside`` says that the pass's results, such as a loss, belong to no layer.
    """
    before: dict[Node | None, Scope | None] = {}
    for node in nodes:
        before[node] = node.layer
        if node.layer is None:
            before[node] = _common([before.get(value.producer) for value in node.inputs])
    after: dict[Node, Scope | None] = {}
    scaling: set[Node] = set()
    dead_ends = []
    for node in reversed(nodes):
        if node.layer is not None:
            after[node] = node.layer
            if node.name == "mul" and not backward:
                scaling.add(node)
            continue
        users = [u for value in node.outputs for u in value.users if after.get(u) is not None]
        after[node] = ahead = _common([after[user] for user in users])
        if ends_outside and not users and any(value.returned for value in node.outputs):
            after[node] = node.layer = ()
        elif not users:
            dead_ends.append(node)
        elif _is_contraction(node):
            node.layer = _common([before[node] or around, ahead])
        elif before[node] is None:  # a mask or a table, made for those who read it
            node.layer = _common([user.layer for user in users])
        elif scaling.issuperset(users):  # the statistics that a normalisation's scale applies to
            node.layer = ahead
            scaling.add(node)
        else:
            node.layer = _common([before[node], ahead])
    # These are residuals and the gradients of biases, which go with their operands' other readers.
    for node in reversed(dead_ends):
        arrays = _arrays(node)
        others = [u.layer for value in arrays for u in value.users[:_NEAREST] if u in after]
        shared = None if _is_contraction(node) else _common(others)
        node.layer = shared or _common(map(_made_in, arrays)) or around


def _name_updates(nodes: list[Node]) -> None:
    """An optimiser's work on a weight goes to the layer that its gradient came from."""
    unnamed = [node for node in nodes if not node.scope and not node.body]
    for node in unnamed:
        node.layer = _common([_gradient_source(value) for value in _arrays(node)])
    for node in reversed(unnamed):
        if node.layer is None:
            users = (user for value in node.outputs for user in value.users)
            node.layer = _common([user.layer for user in users])


def _gradient_source(value: Value) -> Scope | None:
    node = value.producer
    if node is None or (node.phase == "other" and node.layer is None):
        return None
    return full_scope(node)


def _made_in(value: Value) -> Scope | None:
    return value.producer.layer if value.producer else None


def _arrays(node: Node) -> list[Value]:
    return [value for value in node.inputs if value.nbytes > _SCALAR_BYTES]


def _is_contraction(node: Node) -> bool:
    return bool(node.work and node.work.matmul_flops) or node.body is not None
