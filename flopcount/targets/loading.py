"""TARGETs that name a function: ``file.py:name`` and ``package.module:name``."""

import inspect
import math
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

from flopcount.core import units
from flopcount.core.cost import Cost
from flopcount.core.errors import InputError
from flopcount.core.limits import MAX_ARRAY_AXES, MAX_ARRAY_AXIS, within
from flopcount.core.machine import host_memory_bytes
from flopcount.core.names import choose, suggestion
from flopcount.core.quantities import parse_count
from flopcount.targets.meshes import KEYWORD, MeshShape, mesh_keyword
from flopcount.targets.user_code import import_source, running

_ARRAY = re.compile(r"\s*(\w+)\s*\[([^\[\]]*)\]\s*")
_GIVE_INPUTS = "give each input like --arg 'f32[32,128]'"
_SHORT_DTYPES = {
    "bf16": "bfloat16",
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"i{bits}": f"int{bits}" for bits in (4, 8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (4, 8, 16, 32, 64)},
    **{f"c{bits}": f"complex{bits}" for bits in (64, 128)},
    "f8e4m3fn": "float8_e4m3fn",
    "f8e5m2": "float8_e5m2",
    "bool": "bool",
    "key": "key",
}
_DTYPES = _SHORT_DTYPES | {name: name for name in _SHORT_DTYPES.values()}


class Function(NamedTuple):
    """Trace or call ``fn`` inside ``user_code.running(name)``, which words its errors."""

    name: str
    fn: Callable[..., Any]
    args: tuple[Any, ...]  # may hold ShapeDtypeStructs; see materialise

    def __str__(self) -> str:
        return self.name


class Imported(NamedTuple):
    """What a TARGET names, imported but not yet called."""

    name: str
    found: Callable[..., Any]
    mesh: MeshShape | None = None  # to give it, in the place of its keyword's default

    def __str__(self) -> str:
        return self.name

    @property
    def lacks_mesh(self) -> bool:
        keyword = mesh_keyword(self.found)
        return bool(not self.mesh and keyword and keyword.default is keyword.empty)


def is_function(text: str | Function) -> bool:
    """Whether a TARGET is Python code, and not a zoo model or a config file."""
    if isinstance(text, Function):
        return True
    if text.endswith((".py", ".py:")):
        return True
    _, colon, name = text.rpartition(":")
    named = bool(colon) and not re.search(r"[/\\]|\.json$", name)
    return named and not os.path.exists(text)  # noqa: PTH110 (never raises)


def load_function(
    text: str | Imported | Function, arg_specs: Sequence[str] = (), expected: str | None = None
) -> Function:
    """The function that ``text`` names and its arguments.

    With ``arg_specs``, such as ``f32[32,128]``, the name is the function itself. Without, it takes
    no arguments, or only a ``mesh``, and returns ``(fn, args)``, which messages may call
    ``expected``.
    """
    if isinstance(text, Function):
        if arg_specs:
            raise InputError(f"--arg is for a function that is named; {text} has its arguments")
        return text
    named = text if isinstance(text, Imported) else look_up(text)
    text, found = named.name, named.found
    if arg_specs:
        args = tuple(map(_abstract_array, arg_specs))
        if problem := _why_not_callable(found, args):
            raise InputError(f"{text} can't take {len(args)} --arg: {problem}")
        return Function(text, found, args)
    mesh = MeshShape() if named.lacks_mesh else named.mesh
    keywords = {KEYWORD: mesh.abstract()} if mesh else {}
    if problem := _why_not_callable(found, (), **keywords):
        remedy = expected and f"name a function without arguments that returns {expected}"
        raise InputError(f"{text} is {problem}; {remedy or _GIVE_INPUTS}")
    with running(text), _able_to_trace_cudnn():
        built = found(**keywords)
    match built:
        case (fn, tuple() | list() as inputs) if callable(fn):
            return Function(text, fn, tuple(inputs))
    expected = expected or "(fn, args), with args a tuple"
    raise InputError(f"{text} must return {expected}; it returned {_described(built)}")


def traced(
    text: str | Imported | Function,
    arg_specs: Sequence[str],
    while_trips: int | Mapping[str, int] | None = None,
    strict: bool = False,
) -> tuple[tuple[Any, ...], Cost, list[str]]:
    """A function's arguments, its cost, and the warnings that go with that."""
    source = look_up(text) if isinstance(text, str) else text
    name, fn, args = load_function(source, arg_specs)

    from flopcount.trace.counter import count_quietly

    with running(name):
        cost, doubts = count_quietly(fn, args, while_trips, strict)
    if isinstance(source, Imported) and source.lacks_mesh and not arg_specs:
        alone = f"The mesh of {name} has no default, so it is one device: {MeshShape()}."
        cost = replace(cost, assumptions=(*cost.assumptions, alone))
    return args, cost, doubts


def materialise(args: tuple[Any, ...]) -> tuple[Any, ...]:
    """``args`` with seeded random arrays in the place of ShapeDtypeStructs.

    Matrices are scaled like fresh weights, so that deep products stay finite. Bytes take any
    value; other integers are 0 or 1, which are valid as indices and as labels.
    """
    import jax
    import numpy as np

    leaves, tree = jax.tree.flatten(args)
    abstract = [leaf for leaf in leaves if isinstance(leaf, jax.ShapeDtypeStruct)]
    needed = sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in abstract)
    if (memory := host_memory_bytes()) and needed > memory:
        raise InputError(
            f"the arguments take {units.size(needed)}, and this machine has {units.size(memory)}"
        )
    random = np.random.default_rng(0)

    def filled(leaf: Any) -> Any:
        if not isinstance(leaf, jax.ShapeDtypeStruct):
            return leaf
        if jax.numpy.issubdtype(leaf.dtype, jax.dtypes.prng_key):
            return jax.random.split(jax.random.key(0), leaf.shape)
        values: Any
        if jax.numpy.issubdtype(leaf.dtype, np.inexact):
            fan_in = max(leaf.shape[-2], 1) if leaf.ndim > 1 else 1
            values = random.standard_normal(leaf.shape, np.float32) / math.sqrt(fan_in)
        else:
            values = random.integers(256 if leaf.dtype == np.uint8 else 2, size=leaf.shape)
        placed = leaf.sharding if getattr(leaf.sharding, "is_concrete", False) else None
        return jax.device_put(np.asarray(values).astype(leaf.dtype), placed)

    return tuple(jax.tree.unflatten(tree, map(filled, leaves)))


def look_up(text: str) -> Imported:
    source, _, name = text.rpartition(":")
    if not source or not name or text.endswith(".py"):
        raise InputError(f"{text!r} names no function; write file.py:name or package.module:name")
    found: Any = import_source(source)
    for part in name.split("."):
        with running(text):
            if not hasattr(found, part):
                public = [known for known in dir(found) if not known.startswith("_")]
                raise InputError(f"{source} has no {name!r}{suggestion(part, public)}")
            found = getattr(found, part)
    if not callable(found):
        raise InputError(f"{text} is {_described(found)}, not a function")
    return Imported(text, found)


def _able_to_trace_cudnn() -> AbstractContextManager[None]:
    """For code that finds its weights' shapes by tracing the model."""
    if "jax" not in sys.modules:  # the code may have JAX's environment still to set
        return nullcontext()
    from flopcount.trace.absent_devices import as_if_with_cudnn

    return as_if_with_cudnn()


def _why_not_callable(fn: Callable[..., Any], args: tuple[Any, ...], **keywords: Any) -> str | None:
    try:
        signature = inspect.signature(fn)
    except (TypeError, ValueError):  # built in: calling it will tell
        return None
    try:
        signature.bind(*args, **keywords)
    except TypeError as error:
        return str(error)
    return None


def _described(value: object) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(type(item).__name__ for item in value[:4])})"
    return f"of type {type(value).__name__}"


def _abstract_array(spec: str) -> Any:
    import jax

    match = _ARRAY.fullmatch(spec)
    if not match:
        raise InputError(
            f"--arg {spec!r} is not a dtype and a shape, like 'f32[32,128]' or 'i32[]'"
        )
    name = _DTYPES[choose(match[1], _DTYPES, "dtype")]
    sizes = match[2].strip().removesuffix(",").split(",") if match[2].strip() else []
    within("the number of axes in --arg", len(sizes), 0, MAX_ARRAY_AXES)
    shape = [within("a size in --arg", parse_count(size), 0, MAX_ARRAY_AXIS) for size in sizes]
    if name == "key":
        return jax.ShapeDtypeStruct(shape, jax.eval_shape(jax.random.key, 0).dtype)
    dtype = jax.numpy.dtype(name)
    if jax.dtypes.canonicalize_dtype(dtype) != dtype:
        raise InputError(f"JAX would narrow --arg {spec!r} to half its width; set JAX_ENABLE_X64=1")
    return jax.ShapeDtypeStruct(shape, dtype)
