"""The ``mesh`` keyword of a function that returns ``(fn, args)``, and the meshes to give it."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from heapq import nsmallest
from math import log2
from typing import TYPE_CHECKING, Any, NamedTuple

from flopcount.core import units

if TYPE_CHECKING:
    from jax.sharding import AbstractMesh

KEYWORD = "mesh"


class MeshShape(NamedTuple):
    """An AbstractMesh in plain values, which can be sent to a compiler's process."""

    names: tuple[str, ...] = ("data", "model")
    sizes: tuple[int, ...] = (1, 1)
    explicit: tuple[str, ...] = ()  # the other axes are automatic

    @classmethod
    def of(cls, mesh: Any) -> "MeshShape":
        return cls(tuple(mesh.axis_names), tuple(mesh.axis_sizes), tuple(mesh.explicit_axes))

    def abstract(self) -> "AbstractMesh":
        from jax.sharding import AbstractMesh, AxisType

        types = (AxisType.Explicit if n in self.explicit else AxisType.Auto for n in self.names)
        return AbstractMesh(self.sizes, self.names, tuple(types))

    def __str__(self) -> str:
        return units.mesh(dict(zip(self.names, self.sizes, strict=True)))


def mesh_keyword(make: Callable[..., Any]) -> inspect.Parameter | None:
    """Unless its default shows that it is for something else."""
    try:
        keyword = inspect.signature(make).parameters.get(KEYWORD)
    except (TypeError, ValueError):  # built in
        return None
    if not keyword or keyword.kind not in (keyword.POSITIONAL_OR_KEYWORD, keyword.KEYWORD_ONLY):
        return None
    is_open = keyword.default is None or keyword.default is keyword.empty
    return keyword if is_open or is_mesh(keyword.default) else None


def is_mesh(value: object) -> bool:
    from jax.sharding import AbstractMesh, Mesh

    return isinstance(value, Mesh | AbstractMesh) and not value.empty


def mesh_used_by(fn: Callable[..., Any], args: Sequence[Any]) -> MeshShape | None:
    import jax

    from flopcount.trace.meshes import mesh_of_program
    from flopcount.trace.tracing import trace

    for leaf in jax.tree.leaves(args):
        if is_mesh(mesh := getattr(getattr(leaf, "sharding", None), "mesh", None)):
            return MeshShape.of(mesh)
    mesh = mesh_of_program(trace(fn, args).jaxpr, ())
    return mesh and MeshShape.of(mesh)


def factorisations(devices: int, like: MeshShape, most: int) -> list[MeshShape]:
    """The ``most`` that are nearest to ``like``, and of equals those with the larger first axes."""
    from flopcount.models.layouts import divisors  # and NumPy, which most commands do without

    def distance(sizes: Sequence[int]) -> tuple[float, Iterable[int]]:
        apart = (abs(log2(size / own)) for size, own in zip(sizes, like.sizes, strict=False))
        return round(sum(apart), 6), [-size for size in sizes]

    # Distances add up, so only the nearest beginnings can lead to the nearest wholes.
    beginnings: dict[int, list[tuple[int, ...]]] = {1: [()]}
    for _ in like.names:
        longer: dict[int, list[tuple[int, ...]]] = defaultdict(list)
        for used, shapes in beginnings.items():
            for size in divisors(devices // used):
                longer[used * size] += [(*shape, size) for shape in shapes]
        beginnings = {used: nsmallest(most, each, key=distance) for used, each in longer.items()}
    return [like._replace(sizes=sizes) for sizes in beginnings[devices]]
