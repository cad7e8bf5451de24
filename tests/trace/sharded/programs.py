"""A stack of residual MLPs, which is the least that every kind of parallelism applies to."""

from collections import Counter

import jax
import jax.numpy as jnp
from jax import lax
from jax.sharding import AbstractMesh, AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

LAYERS, ROWS, WIDTH, HIDDEN = 3, 512, 64, 256
PRODUCT = 2 * ROWS * WIDTH * HIDDEN  # the FLOPs of each one
MATRIX = 4 * WIDTH * HIDDEN  # bytes
STREAM = 4 * ROWS * WIDTH


def mesh_of(kind=AxisType.Auto, **sizes):
    return AbstractMesh(tuple(sizes.values()), tuple(sizes), (kind,) * len(sizes))


def on(mesh, shape, *spec, dtype=jnp.float32):
    return jax.ShapeDtypeStruct(shape, dtype, sharding=NamedSharding(mesh, P(*spec)))


def sgd_step(mesh, rows=None, width=None, hidden=None, wrap=lambda block: block):
    """Each dimension is split over the axis that is named for it."""
    weights = {
        "up": on(mesh, (LAYERS, WIDTH, HIDDEN), None, width, hidden),
        "down": on(mesh, (LAYERS, HIDDEN, WIDTH), None, hidden, width),
    }

    def dot(x, w, columns):
        if mesh.explicit_axes:
            return jnp.dot(x, w, out_sharding=P(rows, columns))
        return lax.with_sharding_constraint(x @ w, P(rows, columns))

    def block(x, layer):
        with jax.named_scope("up"):
            y = jnp.tanh(dot(x, layer["up"], hidden))
        with jax.named_scope("down"):
            return x + dot(y, layer["down"], None), None

    def loss(weights, x):
        return jnp.square(lax.scan(wrap(block), x, weights)[0]).sum()

    def step(weights, x):
        return jax.tree.map(lambda w, g: w - 0.1 * g, weights, jax.grad(loss)(weights, x))

    placed = jax.tree.map(lambda w: w.sharding, weights)
    return (
        jax.jit(step, donate_argnums=0, out_shardings=placed),
        weights,
        on(mesh, (ROWS, WIDTH), rows),
    )


def exchanges(cost):
    """How many there are of each kind, axes and size."""
    counts = Counter()
    for each in cost.collectives:
        counts[each.kind, *each.axes, each.bytes] += each.count
    return counts
