"""The mesh that a function is written for, from wherever its shardings are given."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import jax

from flopcount.core.errors import InputError
from flopcount.core.limits import MAX_PARTITIONED_DEVICES
from flopcount.trace import compat
from flopcount.trace.registry import BUILT_IN

Mesh = Any  # with devices or without

_PLACING_PARAMS = {
    "jit": ("in_shardings", "out_shardings"),
    "shard_map": ("mesh",),
    "sharding_constraint": ("sharding",),
    "reshard": ("dst_sharding",),
    "device_put": ("devices",),
}


def mesh_of_arguments(arrays: Iterable[Any]) -> Mesh | None:
    return _largest(_mesh_in(getattr(array, "sharding", None)) for array in arrays)


def within_mesh(mesh: Mesh | None) -> AbstractContextManager[Any]:
    """Bare PartitionSpecs need a current mesh, and one without devices can't be ``set_mesh``."""
    if mesh is None or not jax.sharding.get_abstract_mesh().empty:
        return nullcontext()
    return jax.sharding.use_abstract_mesh(mesh.abstract_mesh)


def mesh_of_program(jaxpr: compat.Jaxpr, arrays: Iterable[Any]) -> Mesh | None:
    """None unless it spans several devices."""
    results = (_mesh_in(getattr(aval, "sharding", None)) for aval in jaxpr.out_avals)
    return _largest([mesh_of_arguments(arrays), *_meshes_in(jaxpr, set()), *results])


def sizes_of(mesh: Mesh) -> dict[str, int]:
    """pmap's axis has an object for a name, unless it is given one."""
    return {axis if isinstance(axis, str) else "pmap": size for axis, size in mesh.shape.items()}


def _meshes_in(jaxpr: compat.Jaxpr, seen: set[int]) -> Iterator[Mesh | None]:
    seen.add(id(jaxpr))
    for eqn in compat.opened(jaxpr).eqns:
        name = eqn.primitive.name
        if name in _PLACING_PARAMS:
            placements = [eqn.params.get(param) for param in _PLACING_PARAMS[name]]
            yield from map(_mesh_in, jax.tree.leaves(placements))
        elif placement := eqn.params.get("out_sharding") or eqn.params.get("sharding"):
            yield _mesh_in(placement)
        if name not in BUILT_IN:
            for inner in compat.bodies(eqn):
                if id(inner) not in seen:
                    yield from _meshes_in(inner, seen)


def _mesh_in(placement: Any) -> Mesh | None:
    if isinstance(placement, jax.sharding.Mesh | jax.sharding.AbstractMesh):
        return placement
    placement = getattr(placement, "sharding", placement)  # of a Format
    return placement.mesh if isinstance(placement, jax.sharding.NamedSharding) else None


def _largest(meshes: Iterable[Mesh | None]) -> Mesh | None:
    spanning = (mesh for mesh in meshes if mesh is not None and mesh.size > 1)
    largest = max(spanning, key=lambda mesh: mesh.size, default=None)
    if largest is not None and largest.size > MAX_PARTITIONED_DEVICES:
        raise InputError(
            f"a mesh may have at most {MAX_PARTITIONED_DEVICES:,} devices, not {largest.size:,}"
        )
    return largest
