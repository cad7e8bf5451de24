"""A user's file: an MLP split as in Megatron, by columns and then by rows."""

import jax
import numpy as np
from jax.sharding import AbstractMesh, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

BATCH, WIDTH, HIDDEN, DEVICES = 32, 64, 256, 4
SPECS = {"up": P(None, "model"), "down": P("model")}


def forward(params, x):
    with jax.named_scope("mlp"):
        with jax.named_scope("up"):
            x = x @ params["up"]
        with jax.named_scope("down"):
            return x @ params["down"]


def on(mesh, rows=None):
    def array(spec, *shape):
        return jax.ShapeDtypeStruct(shape, "float32", sharding=NamedSharding(mesh, spec))

    up, down = array(SPECS["up"], WIDTH, HIDDEN), array(SPECS["down"], HIDDEN, WIDTH)
    step = jax.jit(forward, out_shardings=NamedSharding(mesh, P(rows)))
    return step, ({"up": up, "down": down}, array(P(rows), BATCH, WIDTH))


def abstract():
    return on(AbstractMesh((DEVICES,), ("model",)))


def concrete():
    return on(Mesh(np.reshape(jax.devices(), (2, DEVICES)), ("data", "model")), "data")
