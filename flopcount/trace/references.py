"""The windows onto references that an equation reads and writes."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax

from flopcount.trace import compat
from flopcount.trace.arrays import Aval

COPIES = ("copy_gmem_to_smem", "copy_smem_to_gmem", "dma_start", "dma_wait")
PRODUCTS = ("wgmma", "wgmma_ref", "mma", "tcgen05_mma")  # of an accumulator and two operands


class Reference(NamedTuple):
    """An operand as an equation sees it. The leaves of its transforms are atoms of the jaxpr."""

    atom: Any
    transforms: Sequence[Any] = ()
    masked: bool = False

    @property
    def aval(self) -> Aval:
        """Of the window."""
        transforms = jax.tree.map(lambda atom: atom.aval, self.transforms)
        return seen_through(self.atom.aval, transforms)

    @property
    def is_definite(self) -> bool:
        indices = (index for each in filter(is_indexer, self.transforms) for index in each.indices)
        return not any(hasattr(index.size, "aval") for index in filter(is_slice, indices))


def is_indexer(transform: Any) -> bool:
    return type(transform).__name__ == "NDIndexer"


def is_slice(index: Any) -> bool:
    return type(index).__name__ == "Slice"


def seen_through(aval: Aval, transforms: Sequence[Any]) -> Aval:
    for transform in transforms:
        aval = transform.transform_type(aval)
    return aval


def references_in(eqn: compat.Equation) -> list[Reference]:
    """That of a load or a store; a copy's source and destination; or a product's three."""
    name, params, atoms = eqn.primitive.name, eqn.params, list(eqn.invars)
    if name in ("get", "load", "swap", "addupdate"):
        leaves = atoms[len(atoms) - params["tree"].num_leaves :]
        return [Reference(atoms[0], params["tree"].unflatten(leaves))]
    if name in ("masked_load", "masked_swap"):
        atom, transforms, *others = params["args_tree"].unflatten(atoms)
        return [Reference(atom, transforms, masked=any(each is not None for each in others[:1]))]
    if name in ("dma_start", "dma_wait"):
        return [_transformed(each) for each in params["tree"].unflatten(atoms)[:2]]
    if name in COPIES or name in PRODUCTS:
        return [Reference(*pair) for pair in zip(atoms, transforms_in(params, atoms), strict=False)]
    return []


def transforms_in(params: Any, inputs: Sequence[Any]) -> Iterator[Sequence[Any]]:
    """Those of the first operands of a Mosaic GPU primitive, whose leaves follow all of them."""
    trees = [params[name] for name in _TREES if name in params]
    later = sum(tree.num_leaves for tree in trees if tree is not None)
    predicates = params.get("has_user_predicate", False)
    leaves = list(inputs[len(inputs) - later - predicates :])
    for tree in trees:
        yield (
            () if tree is None else tree.unflatten([leaves.pop(0) for _ in range(tree.num_leaves)])
        )


_TREES = (
    *(f"{name}_transforms_treedef" for name in ("src", "dst", "barrier")),
    *(
        f"{name}_transforms_tree"
        for name in ("acc", "a", "b", "barrier", "a_scale", "b_scale", "a_sparse_metadata")
    ),
)


def _transformed(given: Any) -> Reference:
    transforms: tuple[Any, ...] = ()
    while hasattr(given, "transforms"):
        given, transforms = given.ref, (*given.transforms, *transforms)
    return Reference(given, transforms)


def is_remote(eqn: compat.Equation) -> bool:
    """Whether it reaches into the memory of other devices."""
    name = eqn.primitive.name
    if name == "dma_start":
        return eqn.params["tree"].unflatten(list(eqn.invars))[-1] is not None
    transforms = (each for reference in references_in(eqn) for each in reference.transforms)
    return name.startswith("multimem_") or any(
        type(each).__name__ in ("PeerMemRef", "MulticastRef") for each in transforms
    )
