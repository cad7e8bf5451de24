"""Which operations share a kernel, and the bytes that each kernel moves.

This follows XLA's loop fusion. A map runs inside the kernels that read it, if they all can take
it and recomputing it in each moves fewer bytes than storing it would. Contractions take nothing in.
"""

from collections.abc import Mapping, Sequence

from flopcount.trace.graph import Graph, Node, Value
from flopcount.trace.registry import Fusion

Hosts = Mapping[Node, Sequence[Node]]  # the kernels that each fused node runs inside
Reads = dict[Node, dict[Value, int]]  # the bytes of each value that each kernel reads

_FUSIBLE = (Fusion.MAP, Fusion.EXPAND, Fusion.SLICE, Fusion.TRANSPOSE)
_MOST_COPIES = 8
_DEAR = ("div", "rem", "random_bits", "random_split", "random_fold_in", "gather")


def fuse(graph: Graph, nested: bool) -> None:
    """Give each node either its ``hosts``, or the ``reads`` of its own kernel."""
    for node in reversed(graph.nodes):
        if node.fusion is Fusion.UPDATE and not nested and _must_copy(node, graph):
            node.fusion = Fusion.REDUCE
        if is_fusible(node):
            node.hosts = _hosts(node)
    for node, reads in reads_of(graph, {n: n.hosts for n in graph.nodes if n.hosts}).items():
        node.reads = reads


def reads_of(graph: Graph, hosts: Hosts) -> Reads:
    """In the order of the program."""
    reads: Reads = {node: {} for node in graph.nodes if node not in hosts}
    for node in graph.nodes:
        for value, amount in zip(node.inputs, _amounts_read(node), strict=True):
            if value.nbytes and value.producer not in hosts:
                for kernel in hosts.get(node) or (node,):
                    own = reads[kernel]
                    own[value] = min(own.get(value, 0) + amount, value.nbytes)
    return reads


def is_fusible(node: Node) -> bool:
    if node.fusion not in _FUSIBLE or len(node.outputs) != 1:
        return False
    return not (node.outputs[0].returned or node.outputs[0].fenced)


def traffic(node: Node) -> tuple[int, int]:
    """The bytes of a node's kernel, none if it is fused, and those that it would move alone."""
    if node.fusion is Fusion.UPDATE:
        written = _update_bytes(node)
    else:
        written = sum([value.nbytes for value in node.outputs])
    alone = written + sum(_amounts_read(node))
    return 0 if node.hosts else written + sum(node.reads.values()), alone


def _amounts_read(node: Node) -> list[int]:
    amounts = [value.nbytes for value in node.inputs]
    if node.fusion is Fusion.SLICE:
        amounts[0] = node.outputs[0].nbytes
    elif node.fusion is Fusion.UPDATE:  # only an update that combines reads what was there
        amounts[0] = _update_bytes(node) if node.work and node.work.flops else 0
    return amounts


def _must_copy(update: Node, graph: Graph) -> bool:
    """Whether an update is to an array that the caller keeps."""
    array = update.inputs[0]
    is_reference = update.name in ("swap", "addupdate")
    return array.producer is None and array not in graph.donated and not is_reference


def _update_bytes(node: Node) -> int:
    return node.inputs[2 if node.name.startswith("scatter") else 1].nbytes


def _hosts(node: Node) -> tuple[Node, ...]:
    value = node.outputs[0]
    dear = node.name in _DEAR or bool(node.work and node.work.transcendentals)
    hosts: dict[Node, None] = {}
    for user in value.users:
        if not _takes_in(user, node) or (dear and _rereads(user, value)):
            return ()
        for host in user.hosts or (user,):
            hosts[host] = None
    copies = len(hosts)
    if copies > 1 and node.fusion is not Fusion.EXPAND:
        # Stored, it is computed once, written once, and read by each kernel.
        stored = (copies + 1) * value.nbytes
        if dear or copies > _MOST_COPIES or (copies - 1) * _bytes_to_recompute(node) > stored:
            return ()
    return tuple(hosts)


def _takes_in(user: Node, node: Node) -> bool:
    if user.fusion is Fusion.UPDATE:
        return user.inputs[0] is not node.outputs[0]
    if user.fusion is Fusion.KERNEL:
        return node.fusion is Fusion.TRANSPOSE and bool(user.work and user.work.gemm)
    return True


def _rereads(user: Node, value: Value) -> bool:
    """Whether ``user`` broadcasts ``value``, and so would compute each element many times."""
    return user.fusion is Fusion.EXPAND or any(v.nbytes > 4 * value.nbytes for v in user.outputs)


def _bytes_to_recompute(node: Node) -> int:
    amounts = dict(zip(node.inputs, _amounts_read(node), strict=True))
    return sum(
        amount
        for value, amount in amounts.items()
        if not (value.producer and value.producer.fusion is Fusion.EXPAND)
    )
