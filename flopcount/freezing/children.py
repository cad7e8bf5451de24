"""The children of a user's parameters, which are the layers that FreezeOut freezes."""

from collections import defaultdict
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

ARRAYS = (jax.Array, jax.ShapeDtypeStruct, np.ndarray)
_NO_WEIGHTS = ("batch_stats", "opt_state")


class Children(NamedTuple):
    places: dict[str, list[int]]  # by name, where each one's weights are among the leaves
    lists: list[str]  # those that are a list of blocks
    left_out: list[str]  # what lies beside a child called params, and may be weights too


def children_of(params: Any) -> Children:
    """Wrappers with one child are skipped, and Flax's variables or a TrainState is one of those."""
    weights = {
        at: ([jax.tree_util.keystr((key,), simple=True) for key in path], leaf.ndim)
        for at, (path, leaf) in enumerate(jax.tree.leaves_with_path(params))
        if isinstance(leaf, ARRAYS) and jnp.issubdtype(leaf.dtype, jnp.inexact)
    }
    outermost = dict.fromkeys(name for path, _ in weights.values() for name in path[:1])
    left_out = []
    if "params" in outermost:
        left_out = [name for name in outermost if name not in ("params", *_NO_WEIGHTS)]
        weights = {at: each for at, each in weights.items() if each[0][0] == "params"}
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
