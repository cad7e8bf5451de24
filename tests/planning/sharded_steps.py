"""Targets for plans: one layer trained by SGD, with its weights split by columns."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AbstractMesh, AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

BATCH, WIDTH = 4098, 8192  # the batch divides by 2, and not by 4
USUAL = AbstractMesh((2, 4), ("rows", "columns"), (AxisType.Auto,) * 2)


def _array(*shape, sharding=None):
    return jax.ShapeDtypeStruct(shape, "float32", sharding=sharding)


def _step(weights, x):
    return weights - jax.grad(lambda w: jnp.tanh(x @ w).sum())(weights)


def _on(mesh, donated=(0,)):
    rows, columns = mesh.axis_names
    weights = _array(WIDTH, WIDTH, sharding=NamedSharding(mesh, P(None, columns)))
    x = _array(BATCH, WIDTH, sharding=NamedSharding(mesh, P(rows)))
    return jax.jit(_step, donate_argnums=donated), (weights, x)


def fixed():
    return _on(USUAL)


def undonated():
    return _on(USUAL, donated=())


def with_default(mesh=USUAL):
    return _on(mesh)


def with_none(mesh=None):
    return _on(mesh or AbstractMesh((1, 1), ("up", "across"), (AxisType.Explicit,) * 2))


def without_default(*, mesh):
    return _on(mesh)


def with_other_names(mesh):
    return _step, (_array(8, 8, sharding=NamedSharding(mesh, P("fsdp"))), _array(8, 8))


def heedless(mesh=None):
    return _step, (_array(8, 8), _array(4, 8))


def placed_inside(mesh=USUAL):
    """By in_shardings, a constraint and a shard_map, and by none of its arguments."""

    def step(weights, x):
        y = jax.lax.with_sharding_constraint(x @ weights, NamedSharding(mesh, P("rows", "columns")))
        total = jax.shard_map(
            lambda y: jax.lax.psum(y, "columns"),
            mesh=mesh,
            in_specs=P("rows", "columns"),
            out_specs=P("rows"),
        )
        return total(y)

    specs = (NamedSharding(mesh, P(None, "columns")), NamedSharding(mesh, P("rows")))
    return jax.jit(step, in_shardings=specs), (_array(WIDTH, WIDTH), _array(BATCH, WIDTH))


def on_cpu_devices():
    jax.config.update("jax_num_cpu_devices", 8)
    jax.set_mesh(mesh := Mesh(np.reshape(jax.devices(), (2, 4)), USUAL.axis_names))
    return placed_inside(mesh)
