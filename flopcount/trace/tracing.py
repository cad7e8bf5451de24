"""Tracing a function on the shapes of its arguments, whatever else those arguments hold."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.tree_util import GetAttrKey

from flopcount.core.errors import InputError
from flopcount.trace import compat
from flopcount.trace.absent_devices import as_if_on_an_accelerator
from flopcount.trace.arguments import weights_in
from flopcount.trace.binding import bound, explaining_captured_modules
from flopcount.trace.graph import Graph
from flopcount.trace.known.frames import Frame
from flopcount.trace.known.sources import Constant, Source
from flopcount.trace.meshes import mesh_of_arguments, within_mesh
from flopcount.trace.trips import StatedTrips
from flopcount.trace.walker import Walker
from flopcount.trace.weights import Leaf, captured, label, name_weights, parameter_names

_ARRAYS = (jax.Array, jax.ShapeDtypeStruct, jax.Ref)
_SPLASH_MASK = ("data_next", "mask_next", "block_mask", "partial_mask_blocks", "q_sequence")
_NUMBERS = (bool, int, float, complex)


class Traced(NamedTuple):
    jaxpr: compat.Jaxpr
    inputs: list[Leaf]  # one for each of the jaxpr's inputs
    held: list[Leaf]  # arrays that the function closes over


def trace(fn: Callable[..., Any], args: Sequence[Any]) -> Traced:
    """Arrays are traced, and so are Python numbers outside modules, as ``jax.jit`` would.

    If the function can't take those numbers as tracers, it gets them as they are; then NumPy's too.
    """
    fn, args, _ = bound(fn, args)
    owners = ["self", *parameter_names(fn, len(args))]
    with_paths, tree = jax.tree.flatten_with_path((fn, *args))
    own = len(jax.tree.leaves(fn))  # if it is a module
    weights = {*range(own), *(own + at for at in weights_in(args))}
    leaves = [
        Leaf(owners[path[0].idx], path[1:], leaf, at in weights)
        for at, (path, leaf) in enumerate(with_paths)
    ]
    arrays = [at for at, leaf in enumerate(leaves) if _is_array(leaf.array)]
    numbers = [at for at, leaf in enumerate(leaves) if _is_loose_number(leaf)]
    shaped = [at for at in arrays if not isinstance(leaves[at].array, np.generic)]
    for at in arrays:
        _check_shape(leaves[at])
    with (
        as_if_on_an_accelerator(),
        within_mesh(mesh_of_arguments(leaves[at].array for at in arrays)),
    ):
        for traced in dict.fromkeys(map(tuple, (sorted(arrays + numbers), arrays))):
            if len(traced) > len(shaped):
                with suppress(Exception):  # a fault of any other kind comes again below
                    return _trace(fn, tree, leaves, traced)
        with explaining_captured_modules():
            return _trace(fn, tree, leaves, shaped)


def _trace(fn: Callable[..., Any], tree: Any, leaves: list[Leaf], traced: Sequence[int]) -> Traced:
    def on_arrays(*tracers: Any) -> list[Any]:
        given = [leaf.array for leaf in leaves]
        for at, tracer in zip(traced, tracers, strict=True):
            given[at] = tracer
        function, *args = jax.tree.unflatten(tree, given)
        result = function(*args)
        # NNX updates its modules in place, and returns none of that work.
        unchanged = set(map(id, given))
        updated = [leaf for leaf in jax.tree.leaves((function, args)) if id(leaf) not in unchanged]
        results = [*jax.tree.leaves(result), *updated]
        return [each for each in results if isinstance(each, jax.Array)]

    inputs = [leaves[at] for at in traced]
    jaxpr = compat.expanded(jax.make_jaxpr(on_arrays)(*(leaf.array for leaf in inputs)))
    return Traced(jaxpr, inputs, _held_leaves(fn))


def _held_leaves(fn: Callable[..., Any]) -> list[Leaf]:
    held: dict[int, Leaf] = {}
    for owner, thing in captured(fn):
        with suppress(TypeError, ValueError):  # not everything that is in reach is a valid pytree
            for path, leaf in jax.tree.leaves_with_path(thing):
                if isinstance(leaf, jax.Array):
                    held.setdefault(id(leaf), Leaf(owner, path, leaf))
    return list(held.values())


def _is_array(leaf: Any) -> bool:
    if isinstance(leaf, np.ndarray | np.generic):
        return leaf.dtype.kind not in "OSUTMm"
    return isinstance(leaf, _ARRAYS)


def _is_loose_number(leaf: Leaf) -> bool:
    return type(leaf.array) in _NUMBERS and not any(type(key) is GetAttrKey for key in leaf.path)


def _check_shape(leaf: Leaf) -> None:
    if not all(isinstance(size, int | np.integer) and size >= 0 for size in leaf.array.shape):
        raise InputError(
            f"{leaf.name} has the shape {leaf.array.shape}; a count needs definite sizes"
        )


class Labelled(NamedTuple):
    jaxpr: compat.Jaxpr
    graph: Graph
    walker: Walker  # which made the graph, and can price it
    arrays: list[Any] | None  # one for each input, unless JAX split some into several


def labelled_graph(fn: Callable[..., Any], args: Sequence[Any]) -> Labelled:
    return labelled(trace(fn, args))


def labelled(traced: Traced, stated_trips: StatedTrips | None = None) -> Labelled:
    jaxpr, inputs, held = traced
    names = name_weights([*inputs, *held])
    walker = Walker(stated_trips or StatedTrips(), keep_class_names=not any(names))
    whole = len(compat.variables(jaxpr)[1]) == len(inputs)
    graph = walker.flattener.flatten(
        Frame(jaxpr, list(map(_source, inputs, jaxpr.in_avals)) if whole else ())
    )
    if not whole:
        return Labelled(jaxpr, graph, walker, None)
    label(graph, [*graph.inputs, *(walker.flattener.held_value(x.array) for x in held)], names)
    return Labelled(jaxpr, graph, walker, [leaf.array for leaf in inputs])


def _source(leaf: Leaf, aval: Any) -> Source:
    """Arguments are data, but for the tables that splash attention makes of a fixed mask."""
    is_mask = leaf.path and getattr(leaf.path[-1], "name", None) in _SPLASH_MASK
    return (
        Constant(aval, leaf.array)
        if is_mask and isinstance(leaf.array, jax.Array)
        else Source(aval)
    )
