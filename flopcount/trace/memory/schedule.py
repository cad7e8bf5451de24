"""The order in which kernels run: the program's, but for what XLA reliably moves."""

from flopcount.trace.graph import Node, Value
from flopcount.trace.memory.storage import Reads

# What an H100 multiplies, at about 630 TFLOP/s, while its links send one byte, at 450 GB/s.
_FLOPS_PER_BYTE_SENT = 1400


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
    """Gradients are summed between devices at the end, if any are, and XLA holds back enough of
    the products that make them to run meanwhile. It takes a convolution to need no time."""
    exchanges = [node for node in reads if _sent_of_gradients(node)]
    if not exchanges:
        return None
    held_back = set(exchanges)
    flops = _FLOPS_PER_BYTE_SENT * sum(map(_sent_of_gradients, exchanges))
    for maker in (value.producer for node in reversed(exchanges) for value in node.inputs):
        if maker and maker.rule and maker.work and maker.work.matmul_flops and flops > 0:
            held_back.add(maker)
            flops -= 0 if maker.rule.kind == "conv" else maker.work.matmul_flops
    late: Reads = {}
    for node, values in reads.items():
        if node in held_back or any(value.producer in late for value in values):
            late[node] = values
    return [*(node for node in reads if node not in late), *late]


def _sent_of_gradients(node: Node) -> int:
    work = node.work
    sums = work and work.collective and work.collective.carries == "gradients"
    return work.collective_bytes if work and sums else 0
