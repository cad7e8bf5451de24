"""The names of layers, read from the paths of their weights."""

import functools
import inspect
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import dropwhile, takewhile
from typing import Any, NamedTuple

import jax
from jax.tree_util import GetAttrKey, SequenceKey

from flopcount.trace.graph import Graph, Scope, Value, Weight

_COLLECTIONS = ("params", "batch_stats")
_RANDOM_STATE = "rngs"  # which an NNX layer holds as if it were a layer of its own
_BOXES = ("value", "raw_value")  # the attribute under which an NNX variable keeps its array


class Leaf(NamedTuple):
    """An array that the function is given or holds."""

    owner: str  # the argument or variable that it came in
    path: tuple[Any, ...]
    array: Any
    is_weight: bool = False  # going by its place among the arguments

    @property
    def name(self) -> str:
        return self.owner + jax.tree_util.keystr(self.path)


class Named(NamedTuple):
    weight: Weight
    in_module: bool  # held as an attribute, as NNX and Equinox hold them


def parameter_names(fn: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = inspect.signature(fn).parameters.values()
    except (TypeError, ValueError):
        return [f"arg{index}" for index in range(count)]
    names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return [names[index] if index < len(names) else f"arg{index}" for index in range(count)]


def captured(fn: Callable[..., Any]) -> Iterator[tuple[str, Any]]:
    """What a function holds besides its arguments: often the model itself."""
    if isinstance(fn, functools.partial):
        yield from zip(parameter_names(fn.func, len(fn.args)), fn.args, strict=True)
        yield from fn.keywords.items()
        yield from captured(fn.func)
    elif inspect.ismethod(fn):
        yield "self", fn.__self__
    elif (wrapped := getattr(fn, "__wrapped__", None)) is not None:
        yield "self", wrapped
        yield from captured(wrapped)
    elif inspect.isfunction(fn):
        try:
            found = inspect.getclosurevars(fn)
        except ValueError:  # a variable that has no value yet
            return
        yield from (found.nonlocals | found.globals).items()  # type: ignore[operator]


def name_weights(leaves: Sequence[Leaf]) -> list[Named | None]:
    """Each leaf's layer: its path, less its own name and whatever wraps the whole model."""
    paths = [_unboxed(leaf.path) for leaf in leaves]
    names = [tuple(map(_name, path)) for path in paths]
    short = [name[_leading_positions(path) :] for name, path in zip(names, paths, strict=True)]
    # Positions and the argument's name are noise, until they are all that tells two layers apart.
    for longer in (names, [(leaf.owner, *name) for leaf, name in zip(leaves, names, strict=True)]):
        uses = Counter(short)
        clashing = {
            leaf.owner
            for leaf, name, path in zip(leaves, short, paths, strict=True)
            if uses[name] > 1 and len(path) > 1
        }
        short = [
            long if leaf.owner in clashing else name
            for leaf, name, long in zip(leaves, short, longer, strict=True)
        ]
    peers = Counter(leaf.owner for leaf in leaves)
    return [
        Named(Weight(layer, peers[leaf.owner]), type(leaf.path[-1]) is GetAttrKey)
        if len(path) > 1 and (layer := _layer(name))
        else None
        for leaf, path, name in zip(leaves, paths, short, strict=True)
    ]


def label(graph: Graph, values: Sequence[Value | None], names: Sequence[Named | None]) -> None:
    """Mark the weights, unless the name stacks already tell the layers apart."""
    scopes = {
        name
        for node in graph.nodes
        if node.scope and (node.rule is None or node.rule.kind in ("matmul", "conv"))
        for name in node.scope
    }
    for value, named in zip(values, names, strict=True):
        if value and named:
            unnamed_module = named.in_module and named.weight.layer[-1] not in scopes
            value.weight = named.weight if unnamed_module or not scopes else None


def _layer(name: Scope) -> Scope:
    inside = dropwhile(_COLLECTIONS.__contains__, name[:-1])
    return tuple(takewhile(_RANDOM_STATE.__ne__, inside))


def _unboxed(path: tuple[Any, ...]) -> tuple[Any, ...]:
    boxed = len(path) > 1 and type(path[-1]) is GetAttrKey and path[-1].name in _BOXES
    return path[:-1] if boxed else path


def _leading_positions(path: tuple[Any, ...]) -> int:
    return next((at for at, key in enumerate(path) if type(key) is not SequenceKey), 0)


def _name(key: Any) -> str:
    return jax.tree_util.keystr((key,), simple=True)
