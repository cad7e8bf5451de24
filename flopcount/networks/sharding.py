"""Where a step's arrays live on a mesh of devices."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from flopcount.core.errors import InputError
from flopcount.core.workload import MESH_AXES

_Tree = TypeVar("_Tree")
Rule = Callable[[tuple[int, ...]], PartitionSpec]


def make_mesh(sizes: Mapping[str, int], devices: Sequence[Any] | None = None) -> Mesh:
    """A mesh over the first of ``devices``, by default JAX's. An axis not named has size 1."""
    shape = [sizes.get(axis, 1) for axis in MESH_AXES]
    devices = jax.devices() if devices is None else devices
    if prod(shape) > len(devices):
        raise InputError(f"the mesh needs {prod(shape)} devices, and JAX has {len(devices)}")
    return Mesh(np.array(devices[: prod(shape)]).reshape(shape), MESH_AXES)


@dataclass(frozen=True)
class Placement:
    """Batches are split over both axes, and weights over ``fsdp``. No mesh means one device."""

    mesh: Mesh | None = None

    @property
    def devices(self) -> int:
        return self.mesh.size if self.mesh else 1

    def as_batch(self, shape: tuple[int, ...]) -> PartitionSpec:
        if shape[0] % self.devices:
            raise InputError(f"a batch of {shape[0]} can't be split over {self.devices} devices")
        return PartitionSpec(MESH_AXES)

    def as_weights(self, shape: tuple[int, ...]) -> PartitionSpec:
        """Split along the longest axis that divides evenly. Vectors aren't worth gathering."""
        ways = self.mesh.shape["fsdp"] if self.mesh else 1
        axes = [axis for axis, size in enumerate(shape) if size % ways == 0]
        if len(shape) < 2 or not axes:
            return PartitionSpec()
        return PartitionSpec(*[None] * max(axes, key=shape.__getitem__), "fsdp")

    def abstract(self, tree: _Tree, rule: Rule) -> _Tree:
        return self._map(
            lambda x, sharding: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding),
            tree,
            rule,
        )

    def put(self, tree: _Tree, rule: Rule) -> _Tree:
        """Host arrays onto the devices. Every process passes the same values."""
        if self.mesh is None:
            placed: _Tree = jax.device_put(tree)
            return placed
        return self._map(
            lambda x, sharding: jax.make_array_from_callback(
                x.shape, sharding, np.asarray(x).__getitem__
            ),
            tree,
            rule,
        )

    def fetch(self, tree: _Tree) -> _Tree:
        """Whole arrays on the host. Every process must call it."""
        whole = jax.jit(self.gathered)(tree) if jax.process_count() > 1 else tree
        fetched: _Tree = jax.device_get(whole)
        return fetched

    def split(self, activations: _Tree) -> _Tree:
        return self._map(jax.lax.with_sharding_constraint, activations, self.as_batch)

    def scattered(self, weights: _Tree) -> _Tree:
        return self._map(jax.lax.with_sharding_constraint, weights, self.as_weights)

    def gathered(self, weights: _Tree) -> _Tree:
        return self._map(jax.lax.with_sharding_constraint, weights, lambda _: PartitionSpec())

    def in_use(self, weights: _Tree) -> _Tree:
        """Gathered, with gradients that are scattered as they are summed."""
        if self.mesh is None:
            return weights
        gather = jax.custom_vjp(self.gathered)
        gather.defvjp(lambda x: (self.gathered(x), None), lambda _, g: (self.scattered(g),))
        whole: _Tree = gather(weights)
        return whole

    def _map(self, place: Callable[[Any, NamedSharding], Any], tree: _Tree, rule: Rule) -> _Tree:
        if (mesh := self.mesh) is None:
            return tree
        placed: _Tree = jax.tree.map(lambda x: place(x, NamedSharding(mesh, rule(x.shape))), tree)
        return placed
