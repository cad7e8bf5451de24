"""cuDNN's attention as the partitioner is shown it. JAX's own rule splits its batch and heads."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from flopcount.trace import compat
from flopcount.trace.arrays import Aval
from flopcount.trace.rules.cudnn import BIAS, axes_of

Batched = Callable[[Sequence[Any], Sequence[Aval]], Sequence[Any]]  # from operands, to such results


def splits_by_head(eqn: compat.Equation) -> bool:
    """Unless its keys are in pages."""
    if not eqn.primitive.name.startswith("dot_product_attention"):
        return False
    query, key = (var.aval for var in eqn.invars[:2])
    return bool(query.ndim == 4 and query.shape[0] == key.shape[0])


def by_head(eqn: compat.Equation, call: Batched) -> compat.Jaxpr:
    """``call`` on arrays that all start with the batch and the heads of keys."""
    query, key = (var.aval for var in eqn.invars[:2])
    head_axis, _ = axes_of(eqn.params)
    lead = query.shape[0], key.shape[head_axis]

    def heads_of(aval: Aval, like_queries: bool) -> int | None:
        """The axis, if it has one for the heads beside that for the batch."""
        axis = head_axis if like_queries and aval.ndim == 4 else 1
        is_whole = aval.ndim > 2 and aval.shape[0] == lead[0] and aval.shape[axis] % lead[1] == 0
        return axis if is_whole else None

    def given(at: int, x: Any) -> Any:
        if (axis := heads_of(x, at != BIAS)) is None:  # such as a mask that the heads share
            rows = lead[0] if x.shape[:1] == lead[:1] else 1
            return jnp.broadcast_to(x.reshape(rows, -1).max(axis=1, keepdims=True), lead)
        x = jnp.moveaxis(x, axis, 1)
        return x.reshape(*lead, -1, *x.shape[2:])

    def program(*operands: Any) -> list[Any]:
        avals = [var.aval for var in eqn.outvars]
        results = [jnp.zeros(aval.shape, aval.dtype) for aval in avals]
        axes = {at: axis for at, a in enumerate(avals) if (axis := heads_of(a, at != BIAS))}
        wanted = [jax.typeof(given(at, results[at])) for at in axes]
        made = call([given(at, x) for at, x in enumerate(operands) if x.size], wanted)
        for (at, axis), x in zip(axes.items(), made, strict=True):
            results[at] = jnp.moveaxis(x.reshape(lead[0], -1, *x.shape[3:]), 1, axis)
        return results

    # Without a mesh in their types, the partitioner is left to place these.
    with jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), ())):
        shapes = (jax.ShapeDtypeStruct(var.aval.shape, var.aval.dtype) for var in eqn.invars)
        return jax.make_jaxpr(program)(*shapes)
