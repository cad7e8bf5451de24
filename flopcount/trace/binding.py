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
    keywords = dict(keywords or {})
    while (layer := _outer_layer(fn)) and (_holds_a_module(fn) or (to_jit and _holds_a_jit(fn))):
        fn, held, keywords = layer[0], (*layer[1], *held), {**layer[2], **keywords}
    args = (*held, *args)
    if not keywords:
        return Bound(fn, args, len(held))
    passed = {name: value for name, value in keywords.items() if _holds_data(value)}
    fixed = {name: value for name, value in keywords.items() if name not in passed}
    kind = _JittedWithKeywords if is_jitted(fn) else _WithKeywords
    return Bound(kind(fn, len(args), tuple(passed), fixed), (*args, *passed.values()), len(held))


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
    if inspect.isfunction(fn) and "cached_args" in fn.__code__.co_freevars:  # nnx.cached_partial
        held = inspect.getclosurevars(fn).nonlocals
        return held["f"], held["cached_args"], {}
    return None


def _holds_a_module(fn: Function) -> bool:
    def is_module(thing: Any) -> bool:
        return any(kind.__module__.startswith("flax.nnx") for kind in type(thing).__mro__)

    if not (layer := _outer_layer(fn)):
        return False
    inner, args, keywords = layer
    return any(map(is_module, (*args, *keywords.values()))) or _holds_a_module(inner)


def _holds_a_jit(fn: Function) -> bool:
    return is_jitted(fn) or (isinstance(fn, functools.partial) and _holds_a_jit(fn.func))


def _holds_data(value: Any) -> bool:
    return any(isinstance(leaf, (*ARRAYS, float)) for leaf in jax.tree.leaves(value))


class _WithKeywords:
    """Its last arguments go to ``fn`` by name. It is a pytree, since ``fn`` may be a module."""

    def __init__(self, fn: Any, count: int, names: Sequence[str], fixed: Mapping[str, Any]) -> None:
        self.__wrapped__, self.__name__ = fn, getattr(fn, "__name__", "call")
        self._count, self._names, self._fixed = count, names, fixed

    @property
    def __signature__(self) -> inspect.Signature:
        names = dict.fromkeys([*parameter_names(self.__wrapped__, self._count), *self._names])
        kind = inspect.Parameter.POSITIONAL_ONLY
        return inspect.Signature([inspect.Parameter(name, kind) for name in names])

    def __call__(self, *args: Any) -> Any:
        return self._apply(self.__wrapped__, args)

    def _apply(self, method: Function, args: Sequence[Any]) -> Any:
        named = dict(zip(self._names, args[self._count :], strict=True))
        return method(*args[: self._count], **named, **self._fixed)


jax.tree_util.register_pytree_node(
    _WithKeywords,
    lambda self: ([self.__wrapped__], self),
    lambda self, children: _WithKeywords(children[0], self._count, self._names, self._fixed),
)


class _JittedWithKeywords(_WithKeywords):
    def trace(self, *args: Any) -> Any:
        return self._apply(self.__wrapped__.trace, args)

    def lower(self, *args: Any) -> Any:
        return self._apply(self.__wrapped__.lower, args)
