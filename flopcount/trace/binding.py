"""A call as people write it, made into a function of positional arguments alone.

What is bound to a function is a constant of its program. That is wrong for arrays given by keyword,
and for NNX modules, which are updated in place.
"""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeGuard

import jax

from flopcount.core.errors import InputError
from flopcount.trace.arguments import ARRAYS
from flopcount.trace.weights import parameter_names

Function = Callable[..., Any]

_NNX_BASES = ("Object", "Pytree", "Variable")
_OPEN = object()  # in the place of an argument that each call gives


class Bound(NamedTuple):
    fn: Function
    args: tuple[Any, ...]
    shift: int = 0  # how many arguments now come before those that were given


def bound(
    fn: Function,
    args: Sequence[Any],
    keywords: Mapping[str, Any] | None = None,
    to_jit: bool = False,
) -> Bound:
    """With ``to_jit``, partials around a jitted function are undone, so that it can be called."""
    held: tuple[Any, ...] = ()
    held_by_name: dict[str, Any] = {}
    keywords, to_jit = keywords or {}, to_jit and _holds_a_jit(fn)
    while (layer := _outer_layer(fn)) and (to_jit or _holds_a_module(fn)):
        fn, held, held_by_name = layer[0], (*layer[1], *held), {**layer[2], **held_by_name}
    is_input = _holds_arrays if to_jit else _has_a_module
    places = [_OPEN if is_input(each) else each for each in held]
    first = [each for each, place in zip(held, places, strict=True) if place is _OPEN]
    named = {**held_by_name, **keywords}
    passed = {
        name: value
        for name, value in named.items()
        if (_holds_arrays if name in keywords else is_input)(value)
    }
    if named or len(first) < len(held):
        kind = _JittedCall if is_jitted(fn) else _Call
        fn = kind(fn, [*places, *[_OPEN] * len(args)], named | dict.fromkeys(passed, _OPEN))
    return Bound(fn, (*first, *args, *passed.values()), len(first))


def is_jitted(fn: Function) -> TypeGuard[jax.stages.Wrapped]:
    return isinstance(fn, jax.stages.Wrapped)


@contextmanager
def explaining_captured_modules() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if "different trace level" not in str(error):  # Flax raises more than one type for it
            raise
        raise InputError(
            "the function closes over an NNX module, and updates it or hands it to a "
            "transformation: pass the module as an argument, or bind it with functools.partial"
        ) from error


def _outer_layer(fn: Function) -> tuple[Function, Sequence[Any], Mapping[str, Any]] | None:
    """The function inside, and the arguments that this one gives it."""
    if isinstance(fn, functools.partial):
        return fn.func, fn.args, fn.keywords
    if inspect.ismethod(fn):
        return fn.__func__, (fn.__self__,), {}
    if _is_module(fn):
        return type(fn).__call__, (fn,), {}
    if inspect.isfunction(fn) and "cached_args" in fn.__code__.co_freevars:  # nnx.cached_partial
        held = inspect.getclosurevars(fn).nonlocals
        return held["f"], held["cached_args"], {}
    return None


def _is_module(thing: Any) -> bool:
    bases = (kind for kind in type(thing).__mro__ if kind.__name__ in _NNX_BASES)
    return any(kind.__module__.startswith("flax.nnx") for kind in bases)


def _has_a_module(value: Any) -> bool:
    containers = (tuple, list, dict)
    parts = jax.tree.leaves(value, is_leaf=lambda each: not isinstance(each, containers))
    return any(map(_is_module, parts))


def _holds_a_module(fn: Function) -> bool:
    if not (layer := _outer_layer(fn)):
        return False
    inner, args, keywords = layer
    return any(map(_has_a_module, (*args, *keywords.values()))) or _holds_a_module(inner)


def _holds_a_jit(fn: Function) -> bool:
    return is_jitted(fn) or (isinstance(fn, functools.partial) and _holds_a_jit(fn.func))


def _holds_arrays(value: Any) -> bool:
    return any(isinstance(leaf, ARRAYS) for leaf in jax.tree.leaves(value))


class _Call:
    """Its arguments fill the open places, in order. It is a pytree, as ``fn`` may be a module."""

    def __init__(self, fn: Any, places: Sequence[Any], named: Mapping[str, Any]) -> None:
        self.__wrapped__, self.__name__ = fn, getattr(fn, "__name__", "call")
        self._places, self._named = places, named

    @property
    def __signature__(self) -> inspect.Signature:
        names = parameter_names(self.__wrapped__, len(self._places))
        pairs = (*zip(names, self._places, strict=False), *self._named.items())
        left = dict.fromkeys(name for name, value in pairs if value is _OPEN)
        kind = inspect.Parameter.POSITIONAL_ONLY
        return inspect.Signature([inspect.Parameter(name, kind) for name in left])

    def __call__(self, *args: Any) -> Any:
        return self._apply(self.__wrapped__, args)

    def _apply(self, method: Function, args: Sequence[Any]) -> Any:
        given = iter(args)
        placed = [next(given) if each is _OPEN else each for each in self._places]
        named = {key: next(given) if each is _OPEN else each for key, each in self._named.items()}
        return method(*placed, **named)


jax.tree_util.register_pytree_node(
    _Call,
    lambda self: ([self.__wrapped__], self),
    lambda self, children: _Call(children[0], self._places, self._named),
)


class _JittedCall(_Call):
    def trace(self, *args: Any) -> Any:
        return self._apply(self.__wrapped__.trace, args)

    def lower(self, *args: Any) -> Any:
        return self._apply(self.__wrapped__.lower, args)
