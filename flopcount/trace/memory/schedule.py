"""The order in which kernels run: the program's, but for what XLA reliably moves."""

from flopcount.trace.fusion import Reads
from flopcount.trace.graph import Node, Value


def promptly(reads: Reads) -> list[Node]:
    """A weight is updated as soon as its gradient is made and it is no longer read."""
    times: dict[Node | None, int] = {}
    last_read: dict[Value, int] = {}
    for time, (node, values) in enumerate(reads.items()):
        times[node] = time
        if node.phase != "other" or node.body:
            last_read.update(dict.fromkeys(values, time))
        elif made := [times[value.producer] for value in values if value.producer in times]:
            times[node] = max(made + [last_read.get(v, 0) for v in values if not v.producer])
    return sorted(reads, key=times.__getitem__)


def hiding_exchanges(reads: Reads) -> list[Node] | None:
    """If gradients are summed between devices, that goes last, with the products that make them."""
    exchanges = [node for node in reads if _sums_gradients(node)]
    makers = (value.producer for node in exchanges for value in node.inputs)
    held_back = {*exchanges, *(n for n in makers if n and n.work and n.work.matmul_flops)}
    late: Reads = {}
    for node, values in reads.items() if exchanges else ():
        if node in held_back or any(value.producer in late for value in values):
            late[node] = values
    return [*(node for node in reads if node not in late), *late] if late else None


def _sums_gradients(node: Node) -> bool:
    return bool(node.work and node.work.collective and node.work.collective.carries == "gradients")
