"""Which of a function's arguments are its weights, and which its batch.

By JAX's custom the weights come first, perhaps beside an optimiser's state, and the batch last.
Both are found as places among ``jax.tree.leaves(args)``.
"""

from collections.abc import Collection, Sequence
from itertools import groupby
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

ARRAYS = (jax.Array, jax.ShapeDtypeStruct, np.ndarray)
NO_WEIGHTS = ("batch_stats", "opt", "opt_state", "optim", "optimizer", "optimiser")


def paths_in(tree: Any) -> list[tuple[str, ...]]:
    """The names that lead to each leaf."""
    paths = (path for path, _ in jax.tree.leaves_with_path(tree))
    return [tuple(jax.tree_util.keystr((key,), simple=True) for key in path) for path in paths]


def weights_in(args: Sequence[Any]) -> list[int]:
    """Those of the first argument that has any. Past the very first, a batch doesn't count."""
    if found := _weights_among(tuple(args[:1])):
        return found
    batch = set(batch_in(args))
    for count in range(2, len(args) + 1):
        if found := [at for at in _weights_among(tuple(args[:count])) if at not in batch]:
            return found
    return []


def _weights_among(tree: Any) -> list[int]:
    """Floating-point arrays, but no optimiser's. Beside a child called params, nothing counts."""
    paths, leaves = paths_in(tree), _leaves(tree)
    real = [
        at for at, x in enumerate(leaves) if x is not None and jnp.issubdtype(x.dtype, jnp.inexact)
    ]
    parents = {paths[at][: paths[at].index("params")] for at in real if "params" in paths[at]}

    def is_weight(path: tuple[str, ...]) -> bool:
        beside = (path[:depth] in parents and name != "params" for depth, name in enumerate(path))
        return not any(beside) and set(path).isdisjoint(NO_WEIGHTS)

    return [at for at in real if is_weight(paths[at])]


def batch_in(args: Sequence[Any], read_first: Collection[int] = ()) -> list[int]:
    """The last arrays that agree on their first axis, as in ``step(params, images, labels)``.

    The first of several arguments is never the batch. What has its shapes, as momentum or a mask
    does, and a lone vector of rates, are the batch only if nothing else can be. Where a trace has
    shown what the first layer reads, ``read_first`` settles it.
    """
    own: list[tuple[int, Any]] = []
    mirrored: list[tuple[int, Any]] = []
    weight_shapes = _shapes(args[0]) if args[1:] else []
    start = 0
    for position, argument in enumerate(args):
        leaves = _leaves(argument)
        mirrors = len(leaves) > 1 and _shapes(argument) == weight_shapes
        if position or len(args) == 1:
            items = [(at, x) for at, x in enumerate(leaves, start) if _holds_items(x)]
            (mirrored if mirrors else own).extend(items)
        start += len(leaves)
    runs = [dict(run) for _, run in groupby(own or mirrored, lambda each: each[1].shape[0])]

    def likelihood(run: dict[int, Any]) -> tuple[int, bool, bool, int]:
        first, *others = run.values()
        rates = not others and first.ndim == 1 and jnp.issubdtype(first.dtype, jnp.inexact)
        mask = not others and first.ndim > 1 and first.shape in weight_shapes
        read = max((x.size for at, x in run.items() if at in read_first), default=0)
        return read, not rates, not mask, max(run)

    return list(max(runs, key=likelihood, default={}))


def samples_in(args: Sequence[Any], read_first: Collection[int] = ()) -> int | None:
    places = batch_in(args, read_first)
    return jax.tree.leaves(args)[places[0]].shape[0] if places else None


def is_key(array: Any) -> bool:
    old_style = (array.shape, array.dtype) == ((2,), np.uint32)
    return old_style or bool(jnp.issubdtype(array.dtype, jax.dtypes.prng_key))


def _leaves(tree: Any) -> list[Any]:
    """With None in the place of what isn't an array, or is part of optax's state."""

    def is_state(node: Any) -> bool:
        return type(node).__module__.startswith("optax")

    return [
        leaf if isinstance(node, ARRAYS) else None
        for node in jax.tree.leaves(tree, is_leaf=is_state)
        for leaf in jax.tree.leaves(node)
    ]


def _shapes(tree: Any) -> list[tuple[int, ...]]:
    return [np.shape(leaf) for leaf in _leaves(tree)]


def _holds_items(array: Any) -> bool:
    return array is not None and array.ndim > 0 and array.size > 0 and not is_key(array)
