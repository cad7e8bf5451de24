"""The children of a user's parameters, which are the layers that FreezeOut freezes."""

from collections import defaultdict
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from flopcount.targets.arguments import ARRAYS, NO_WEIGHTS, paths_in, weights_in


class Children(NamedTuple):
    places: dict[str, list[int]]  # by name, where each one's weights are among the leaves
    lists: list[str]  # those that are a list of blocks
    left_out: list[str]  # what lies beside a child called params, and may be weights too


def children_of(params: Any) -> Children:
    """Wrappers with one child are skipped, and Flax's variables or a TrainState is one of those."""
    paths, leaves = paths_in(params), jax.tree.leaves(params)
    weights = {at: (paths[at], leaves[at].ndim) for at in weights_in([params])}
    real = (
        path
        for path, leaf in zip(paths, leaves, strict=True)
        if isinstance(leaf, ARRAYS) and jnp.issubdtype(leaf.dtype, jnp.inexact)
    )
    outermost = dict.fromkeys(name for path in real for name in path[:1])
    beside = outermost if "params" in outermost else ()
    left_out = [name for name in beside if name not in ("params", *NO_WEIGHTS)]
    depth = 1
    while len({tuple(path[:depth]) for path, _ in weights.values()}) == 1 < len(weights):
        depth += 1

    places = defaultdict(list)
    blocks: dict[str, set[str]] = defaultdict(set)
    for at, (path, ndim) in weights.items():
        name = "/".join(path[:depth])
        places[name].append(at)
        blocks[name].update(key for key in path[depth : depth + 1] if key.isdigit() and ndim > 1)
    return Children(dict(places), [name for name in places if len(blocks[name]) > 1], left_out)
