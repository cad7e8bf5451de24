"""Whether a sharded function, which can always be counted, can also be run here."""

from typing import Any

import jax
from jax.sharding import AbstractMesh, NamedSharding

from flopcount.core.cost import Cost
from flopcount.core.device_counts import mesh_in_words


def sharding_of(leaf: Any) -> NamedSharding | None:
    sharding = getattr(leaf, "sharding", None)
    return sharding if isinstance(sharding, NamedSharding) else None


def why_untimeable(cost: Cost, args: Any) -> str | None:
    if not cost.mesh:
        return None
    mesh = mesh_in_words(cost.mesh)
    shardings = filter(None, map(sharding_of, jax.tree.leaves(args)))
    if any(isinstance(each.mesh, AbstractMesh) and each.mesh.size > 1 for each in shardings):
        return f"it is sharded over an AbstractMesh ({mesh}), which has no devices"
    if cost.devices > jax.device_count():
        return f"its mesh ({mesh}) needs {cost.devices:,} devices, and JAX has {jax.device_count()}"
    return None
