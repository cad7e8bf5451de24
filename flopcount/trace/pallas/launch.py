"""A kernel's lines of the cost table: one launch, and all that runs inside it added up."""

from collections import defaultdict
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

from flopcount.core.cost import Credit, Op
from flopcount.trace.arrays import dtype_name
from flopcount.trace.control import times
from flopcount.trace.graph import Node, Often
from flopcount.trace.pallas.scores import AttentionShares


def launch(
    node: Node, inside: Iterable[Op], moved: int, attention: AttentionShares | None
) -> list[Op]:
    """Its traffic goes with its products, since the one is hidden behind the other."""
    ops = _added_up(inside, node.copies)
    if attention:
        ops = [_as_attention(op, attention) for op in ops]
    left, products = moved, sum(op.matmul_flops for op in ops)
    for at, op in enumerate(ops):
        if op.matmul_flops:
            share = moved * op.matmul_flops // products
            ops[at], left = op._replace(bytes=share, unfused_bytes=share), left - share
    arrays = node.eqn.outvars or node.eqn.invars
    dtype = dtype_name(arrays[0].aval if arrays else None)
    return [Op(node.name, "movement", dtype, bytes=left, unfused_bytes=left), *ops]


def as_declared(inside: list[Op], estimate: Any) -> list[Op]:
    """Scaled to the FLOPs that the kernel's author gives, which are its products' if it has any."""
    amount = "matmul_flops" if any(op.matmul_flops for op in inside) else "flops"
    counted = sum(getattr(op, amount) * op.repeat for op in inside) or 1
    return times(inside, Fraction(int(estimate.flops)) / counted)


def _added_up(inside: Iterable[Op], copies: int) -> list[Op]:
    totals: dict[Op, list[Often]] = defaultdict(lambda: [0, 0, 0])
    for op in inside:
        if op.flops:
            line = Op(*op[:3], fused=True, precision=op.precision, scope=op.scope, phase=op.phase)
            for at, amount in enumerate((op.matmul_flops, op.flops, op.transcendentals)):
                totals[line][at] += amount * op.repeat
    return [
        line._replace(
            matmul_flops=round(matmul),
            flops=round(flops),
            transcendentals=round(exps),
            copies=copies,
        )
        for line, (matmul, flops, exps) in totals.items()
    ]


def _as_attention(op: Op, attention: AttentionShares) -> Op:
    """The softmax is part of it too, and is timed with it."""
    if op.kind != "attention":
        return op if op.matmul_flops else op._replace(kind="attention")
    every, visible = (round(op.matmul_flops * share) for share in attention[:2])
    return op._replace(gemm=attention.gemm, credit=Credit(every, visible))
