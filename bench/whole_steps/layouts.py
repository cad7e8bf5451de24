"""Where weights and activations lie on a mesh with some of the axes data, fsdp and tensor."""

import re
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.sharding import AbstractMesh, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

_BY_COLUMN = re.compile(r"\b(query|key|value|gate|up|head)\b")
_BY_ROW = re.compile(r"\b(out|down|embed)\b")


class Layout(NamedTuple):
    mesh: Mesh | AbstractMesh | None = None
    constrained: bool = True  # or else activations are left to the compiler

    def axes(self, *names: str) -> tuple[str, ...] | None:
        return tuple(name for name in names if self.mesh and name in self.mesh.shape) or None

    def of_activation(self, dimensions: str) -> NamedSharding:
        """A letter for each dimension: b splits it as the batch, t by tensor, a dot not at all."""
        meanings = {"b": self.axes("data", "fsdp"), "t": self.axes("tensor"), ".": None}
        return NamedSharding(self.mesh, P(*(meanings[letter] for letter in dimensions)))

    def of_weight(self, path: Any, weight: jax.ShapeDtypeStruct) -> NamedSharding:
        """Megatron's split by the weight's name, then FSDP's along the longest dimension left."""
        name, spec = jax.tree_util.keystr(path), [None] * weight.ndim
        if weight.ndim >= 2 and "norm" not in name:  # a stack of scales has two dimensions too
            if _BY_COLUMN.search(name):
                spec[-1] = self.axes("tensor")
            elif _BY_ROW.search(name) and "bias" not in name:
                spec[-2] = self.axes("tensor")
            ways = self.mesh.shape.get("fsdp", 1)
            free = [i for i in (-1, -2) if not spec[i] and weight.shape[i] % ways == 0]
            if free:
                spec[max(free, key=lambda i: weight.shape[i])] = self.axes("fsdp")
        return NamedSharding(self.mesh, P(*spec))

    def typed(self, dimensions: str) -> NamedSharding | None:
        """The ``out_sharding`` that an explicit mesh asks for."""
        return self.of_activation(dimensions) if self.mesh and self.mesh.explicit_axes else None

    def constrain(self, x: jax.Array, dimensions: str) -> jax.Array:
        if not self.mesh or not self.constrained or self.mesh.explicit_axes:
            return x
        return jax.lax.with_sharding_constraint(x, self.of_activation(dimensions))

    def dot(self, x: jax.Array, weight: jax.Array, dimensions: str) -> jax.Array:
        product = jnp.dot(x, weight.astype(x.dtype), out_sharding=self.typed(dimensions))
        return self.constrain(product, dimensions)
