"""A sharded function, lowered for a compiler's devices whichever its own mesh has."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from flopcount.trace import compat
from flopcount.trace.meshes import mesh_of_program, within_mesh
from flopcount.trace.sharded.tags import rewritten, within
from flopcount.trace.tracing import Traced


def on_mesh(traced: Traced, devices: Sequence[Any]) -> jax.stages.Lowered:
    """All its shardings are made abstract, and one more result, which is empty, names the devices.

    ``compile(device_assignment=...)`` would compile for the CPU, whatever devices it is given.
    """
    arrays = [leaf.array for leaf in traced.inputs]
    own: Any = mesh_of_program(traced.jaxpr, arrays)
    grid = np.reshape(devices[: own.size], own.axis_sizes)
    everywhere = NamedSharding(Mesh(grid, own.axis_names), PartitionSpec())
    jaxpr = rewritten(traced.jaxpr, _without_devices)
    inputs, results = compat.variables(jaxpr)[1], compat.opened(jaxpr).outvars

    # Our jit takes the place of the function's own: only the outermost can donate, or place an
    # array on the host.
    taken, donated = (_of_jits(jaxpr, "invars", key) for key in ("in_shardings", "donated_invars"))
    left = _of_jits(jaxpr, "outvars", "out_shardings")
    body = rewritten(jaxpr, _unjitted) if len(compat.opened(jaxpr).eqns) == 1 else jaxpr

    def program(*values: Any) -> tuple[list[Any], Any]:
        return compat.evaluated(body, body.consts, values), jnp.zeros(0)

    args = [
        _argument(var.aval, _named(taken.get(id(var))) or _named(getattr(array, "sharding", None)))
        for var, array in zip(inputs, arrays, strict=True)
    ]
    jitted = jax.jit(
        program,
        out_shardings=([_named(left.get(id(var))) for var in results], everywhere),
        donate_argnums=[at for at, var in enumerate(inputs) if donated.get(id(var))],
    )
    with jax.set_mesh(None), within_mesh(own):
        return jitted.lower(*args)


def _of_jits(jaxpr: compat.Jaxpr, side: str, param: str) -> dict[int, Any]:
    """What the function's own jits say of each of their inputs or results, by its id."""
    return {
        id(var): said
        for eqn in compat.opened(jaxpr).eqns
        if eqn.primitive.name == "jit"
        for var, said in zip(getattr(eqn, side), eqn.params[param], strict=True)
    }


def _unjitted(eqn: compat.Equation) -> compat.Equation:
    return compat.as_plain_call(eqn, compat.callee(eqn)) if eqn.primitive.name == "jit" else eqn


def _argument(aval: Any, sharding: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(aval.shape, aval.dtype, sharding=sharding, weak_type=aval.weak_type)


def _named(sharding: Any) -> Any:
    """None leaves the choice to the compiler."""
    spans = isinstance(sharding, NamedSharding) and sharding.mesh.size > 1
    return _abstract(sharding) if spans else None


def _without_devices(eqn: compat.Equation) -> compat.Equation:
    eqn = within(eqn, _without_devices)
    params = {name: _abstract(value) for name, value in eqn.params.items()}
    if "ctx_mesh" in params:  # a jit's note of ``jax.set_mesh``, which can't be abstract
        params["ctx_mesh"] = Mesh(np.empty((), object), ())
    return eqn.replace(params=params)


def _abstract(value: Any) -> Any:
    if isinstance(value, NamedSharding) and isinstance(value.mesh, Mesh):
        return value.update(mesh=value.mesh.abstract_mesh)
    if isinstance(value, Mesh):
        return value.abstract_mesh
    return tuple(map(_abstract, value)) if type(value) is tuple else value
