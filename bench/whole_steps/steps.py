"""A model made into a jitted training step, and the shapes to call it with."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.sharding import AbstractMesh, Mesh
from jax.sharding import PartitionSpec as P

from bench.whole_steps.layouts import Layout

Step = tuple[Any, tuple[Any, ...]]  # the jitted function and its arguments

_OPTIMISERS = {
    "adamw": lambda: optax.adamw(3e-4),
    "sgd": lambda: optax.sgd(0.1),
    "momentum": lambda: optax.sgd(0.1, momentum=0.9, nesterov=True),
    "clipped": lambda: optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(3e-4)),
    "adafactor": lambda: optax.adafactor(1e-2),
    "lion": lambda: optax.lion(1e-4, mu_dtype=jnp.bfloat16),
    "lamb": lambda: optax.lamb(1e-3),
}


class Model(NamedTuple):
    init: Callable[[jax.Array], Any]
    loss: Callable[..., jax.Array]  # of the weights, a random key, inputs and targets
    inputs: jax.ShapeDtypeStruct
    targets: jax.ShapeDtypeStruct


def zeros(shapes: Any, key: jax.Array) -> Any:
    """An ``init`` from a tree of shapes. It is only traced, so the values don't matter."""
    return jax.tree.map(jnp.zeros, shapes, is_leaf=lambda each: isinstance(each, tuple))


def tokens(batch: int, length: int) -> tuple[jax.ShapeDtypeStruct, ...]:
    return (jax.ShapeDtypeStruct((batch, length), jnp.int32),) * 2


def labelled_images(batch: int, side: int) -> tuple[jax.ShapeDtypeStruct, ...]:
    images = jax.ShapeDtypeStruct((batch, side, side, 3), jnp.float32)
    return images, jax.ShapeDtypeStruct((batch,), jnp.int32)


def cross_entropy(logits: jax.Array, labels: jax.Array) -> jax.Array:
    return optax.softmax_cross_entropy_with_integer_labels(logits.astype("float32"), labels).mean()


def training_step(
    make_model: Callable[[Layout], Model],
    mesh: Mesh | AbstractMesh | None,
    *,
    optimiser: str = "adamw",
    donate: bool = True,
    constrained: bool = True,
    microbatches: int = 1,
    by_hand: bool = False,  # with shard_map
) -> Step:
    layout, update_rule = Layout(mesh, constrained), _OPTIMISERS[optimiser]()
    model = make_model(Layout() if by_hand else layout)
    key = jax.eval_shape(jax.random.key, 0)
    weights = jax.eval_shape(model.init, key)
    state, batch = (weights, jax.eval_shape(update_rule.init, weights)), model[2:]
    gradient = jax.value_and_grad(model.loss)
    if by_hand:
        gradient = jax.value_and_grad(_mapped(model.loss, weights, layout))
    if microbatches > 1:
        gradient = partial(_accumulated, gradient, microbatches, layout)

    def step(state: Any, key: jax.Array, inputs: jax.Array, targets: jax.Array) -> Any:
        weights, moments = state
        loss, gradients = gradient(weights, key, inputs, targets)
        updates, moments = update_rule.update(gradients, moments, weights)
        return (optax.apply_updates(weights, updates), moments), loss

    jit = partial(jax.jit, step, donate_argnums=(0,) if donate else ())
    if mesh is None:
        return jit(), (state, key, *batch)
    of_state, whole = jax.tree.map_with_path(layout.of_weight, state), layout.of_activation("")
    shardings = (of_state, whole, *[layout.of_activation("b")] * 2)
    args = jax.tree.map(lambda x, where: x.update(sharding=where), (state, key, *batch), shardings)
    return jit(out_shardings=(of_state, whole)), args


def _accumulated(
    gradient: Callable[..., Any], count: int, layout: Layout, weights: Any, key: Any, *batch: Any
) -> Any:
    def add(total: Any, microbatch: Any) -> Any:
        return jax.tree.map(jnp.add, total, gradient(weights, *microbatch)), None

    split = [x.reshape(-1, count, *x.shape[1:]).swapaxes(0, 1) for x in batch]
    microbatches = (jax.random.split(key, count), *(layout.constrain(x, ".b") for x in split))
    total, _ = jax.lax.scan(add, (0.0, jax.tree.map(jnp.zeros_like, weights)), microbatches)
    return jax.tree.map(lambda x: x / count, total)


def _mapped(loss: Callable[..., jax.Array], weights: Any, layout: Layout) -> Callable[..., Any]:
    specs = jax.tree.map_with_path(lambda *leaf: layout.of_weight(*leaf).spec, weights)
    rows = layout.of_activation("b").spec

    def gathered(x: jax.Array, spec: P) -> jax.Array:
        if "fsdp" not in spec:
            return x
        return jax.lax.all_gather(x, "fsdp", axis=spec.index("fsdp"), tiled=True)

    @jax.shard_map(mesh=layout.mesh, in_specs=(specs, P(), rows, rows), out_specs=P())
    def mean_loss(weights: Any, *rest: jax.Array) -> jax.Array:
        return jax.lax.pmean(loss(jax.tree.map(gathered, weights, specs), *rest), rows[0])

    return mean_loss
