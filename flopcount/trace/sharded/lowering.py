"""A jaxpr as the partitioner is shown it: for a TPU, with a stand-in for each kernel.

A TPU's form keeps operations whole that other platforms expand or hand to a library. A stand-in is
split along its batch where the real call is, and otherwise runs in full on every device.
"""

import io
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
from jax.extend import core
from jax.interpreters import mlir
from jax.sharding import NamedSharding

from flopcount.compilers.partitioner import (
    BATCHED_CALL,
    OPAQUE_CALL,
    PartitioningError,
    Unpartitioned,
)
from flopcount.core.errors import InputError
from flopcount.trace import compat
from flopcount.trace.control import BODIES
from flopcount.trace.meshes import Mesh
from flopcount.trace.pallas.kernels import KERNELS
from flopcount.trace.registry import BUILT_IN
from flopcount.trace.sharded.cudnn import by_head, splits_by_head
from flopcount.trace.sharded.tags import rewritten, within

_SILENT = ("debug_print", "debug_callback", "inspect_sharding", "check", "dce_sink")
_ON_MATRICES = "cholesky eig eigh geqrf geqp3 householder_product lu qr schur svd tridiagonal"
_OF_CUDNN = ("dot_product_attention", "rnn_", "scaled_matmul")
_stand_in = core.Primitive("stand_in")
_stand_in.multiple_results = True
_stand_in.def_abstract_eval(lambda *_, results, batch_rank: results)


def batch_rank(eqn: compat.Equation) -> int | None:
    """If it needs a stand-in, the leading dimensions along which that can be split."""
    name = eqn.primitive.name
    if name in _ON_MATRICES.split():
        return int(eqn.invars[0].aval.ndim) - 2
    if name.startswith(_OF_CUDNN):
        return int(len({var.aval.shape[:1] for var in (*eqn.invars, *eqn.outvars)}) == 1)
    is_plain = name in BUILT_IN or (name in BODIES and name not in (*KERNELS, "call_exported"))
    return None if is_plain else 0


def lowered(jaxpr: compat.Jaxpr, arrays: Sequence[Any], mesh: Mesh) -> Unpartitioned:
    """Its arguments are the arrays that the jaxpr closes over, and then those it is given."""
    plain = rewritten(jaxpr, _with_stand_ins)
    held, given = compat.variables(plain)
    args = [
        _abstract(var.aval, getattr(array, "sharding", None))
        for var, array in zip((*held, *given), (*plain.consts, *arrays), strict=True)
    ]

    def program(*values: Any) -> list[Any]:
        results = compat.evaluated(plain, values[: len(held)], values[len(held) :])
        unloadable = jax.ffi.ffi_call(OPAQUE_CALL, jax.ShapeDtypeStruct((), "int32"))()
        return [*results, unloadable]

    try:
        traced = jax.jit(program, keep_unused=True).trace(*args)
        module: Any = traced.lower(lowering_platforms=("tpu",)).compiler_ir()
    except Exception as error:
        reason = " ".join(str(error).split())[:400]
        if "divisible" in reason:
            raise InputError(reason) from error
        raise PartitioningError(f"{type(error).__name__}: {reason}") from error
    module.operation.write_bytecode(bytecode := io.BytesIO())
    unplaced = [arg.sharding is None for arg in args]
    shardy = bool(jax.config.values.get("jax_use_shardy_partitioner", True))
    return Unpartitioned(bytecode.getvalue(), mesh.size, unplaced, shardy)


def _abstract(aval: Any, sharding: Any) -> jax.ShapeDtypeStruct:
    placed = sharding if isinstance(sharding, NamedSharding) and sharding.mesh.size > 1 else None
    return jax.ShapeDtypeStruct(aval.shape, aval.dtype, sharding=placed, weak_type=aval.weak_type)


def _with_stand_ins(eqn: compat.Equation) -> compat.Equation:
    name = eqn.primitive.name
    if name == "custom_partitioning":
        return compat.as_plain_call(eqn, rewritten(compat.callee(eqn), _with_stand_ins))
    if name == "device_put":
        return compat.as_plain_call(eqn, _with_barrier(eqn))
    if splits_by_head(eqn):
        return compat.as_plain_call(eqn, by_head(eqn, _along_two_axes))
    if (rank := 0 if name in _SILENT else batch_rank(eqn)) is None:
        inner = within(eqn, _with_stand_ins)
        return inner.replace(effects=compat.effects_of(inner)) if inner is not eqn else eqn
    params = {"results": tuple(var.aval for var in eqn.outvars), "batch_rank": rank}
    return eqn.replace(primitive=_stand_in, params=params, effects=frozenset())


def _along_two_axes(operands: Sequence[Any], results: Sequence[Any]) -> Any:
    return _stand_in.bind(*operands, results=tuple(results), batch_rank=2)


def _with_barrier(transfer: compat.Equation) -> compat.Jaxpr:
    """A CPU has one kind of memory, and would leave no trace of a move to the host."""

    def marked(*arrays: Any) -> Any:
        return jax.lax.optimization_barrier(transfer.primitive.bind(*arrays, **transfer.params))

    return jax.make_jaxpr(marked)(*(var.aval for var in transfer.invars))


@partial(mlir.register_lowering, _stand_in)
def _lower_stand_in(ctx: Any, *operands: Any, results: Any, batch_rank: int) -> Any:
    if not results:
        return []
    arrays = (*ctx.avals_in, *ctx.avals_out)
    batch = arrays[0].shape[:batch_rank]
    if not batch or any(aval.shape[:batch_rank] != batch for aval in arrays):
        return jax.ffi.ffi_lowering(OPAQUE_CALL)(ctx, *operands)
    return jax.ffi.ffi_lowering(BATCHED_CALL, extra_attributes=_splittable(ctx, batch_rank))(
        ctx, *operands
    )


def _splittable(ctx: Any, batch_rank: int) -> dict[str, Any]:
    """Shardy reads the rule, in which all but the batch must be whole, and XLA the rank."""
    ir, sizes = mlir.ir, list(ctx.avals_in[0].shape[:batch_rank])

    def factors(aval: Any) -> str:
        own = range(len(sizes), len(sizes) + aval.ndim - batch_rank)
        sizes.extend(aval.shape[batch_rank:])
        return f"[{', '.join(map(_factor, (*range(batch_rank), *own)))}]"

    given, made = (", ".join(map(factors, side)) for side in (ctx.avals_in, ctx.avals_out))
    declared = ", ".join(f"{_factor(at)}={size}" for at, size in enumerate(sizes))
    rule = f"#sdy.op_sharding_rule<({given})->({made}) {{{declared}}}, custom>"
    rank: dict[str, Any] = {"num_batch_dims": ir.StringAttr.get(str(batch_rank))}
    return {
        "sdy.sharding_rule": ir.Attribute.parse(rule),
        "mhlo.frontend_attributes": ir.DictAttr.get(rank),
    }


def _factor(index: int) -> str:
    """Shardy names them i to z, and then z_1 onwards."""
    letters = "ijklmnopqrstuvwxyz"
    return letters[index] if index < len(letters) else f"z_{index - len(letters) + 1}"
