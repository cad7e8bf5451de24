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
    jaxpr = rewritten(traced.jaxpr, _without_devices)
    grid = np.reshape(devices[: own.size], own.axis_sizes)
    everywhere = NamedSharding(Mesh(grid, own.axis_names), PartitionSpec())

    def program(*values: Any) -> tuple[list[Any], Any]:
        return compat.evaluated(jaxpr, jaxpr.consts, values), jnp.zeros(0)

    inputs = compat.variables(jaxpr)[1]
    args = [_argument(var.aval, array) for var, array in zip(inputs, arrays, strict=True)]
    donated = _donated(jaxpr)
    donations = [at for at, var in enumerate(inputs) if var in donated]
    with within_mesh(own):
        return jax.jit(program, out_shardings=(None, everywhere), donate_argnums=donations).lower(
            *args
        )


def _argument(aval: Any, array: Any) -> jax.ShapeDtypeStruct:
    sharding = getattr(array, "sharding", None)
    placed = _abstract(sharding) if isinstance(sharding, NamedSharding) else None
    return jax.ShapeDtypeStruct(aval.shape, aval.dtype, sharding=placed, weak_type=aval.weak_type)


def _donated(jaxpr: compat.Jaxpr) -> list[Any]:
    """JAX heeds only the outermost jit's donations, and the function's own is now inside ours."""
    return [
        var
        for eqn in compat.opened(jaxpr).eqns
        for var, donated in zip(eqn.invars, eqn.params.get("donated_invars", ()), strict=False)
        if donated
    ]


def _without_devices(eqn: compat.Equation) -> compat.Equation:
    eqn = within(eqn, _without_devices)
    return eqn.replace(params={name: _abstract(value) for name, value in eqn.params.items()})


def _abstract(value: Any) -> Any:
    if isinstance(value, NamedSharding) and isinstance(value.mesh, Mesh):
        return value.update(mesh=value.mesh.abstract_mesh)
    if isinstance(value, Mesh):
        return value.abstract_mesh
    return tuple(map(_abstract, value)) if type(value) is tuple else value
