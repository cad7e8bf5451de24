"""One element of a primitive's result, from the elements of its operands that it needs."""

import math
import operator
from collections.abc import Callable, Hashable, Sequence
from functools import reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from jax import lax

from flopcount.trace import compat
from flopcount.trace.known.runs import Array, Index, Runs, UnknownError, check_size
from flopcount.trace.known.sources import At, Reader, Source, clipped
from flopcount.trace.references import is_indexer, is_slice, references_in


class Asked(NamedTuple):
    eqn: compat.Equation
    which: int  # of its results
    operands: Sequence[Source]
    at: At
    reader: Reader
    runs: Runs

    @property
    def params(self) -> Any:
        return self.eqn.params

    def shape(self, operand: int) -> tuple[int, ...]:
        return tuple(self.eqn.invars[operand].aval.shape)

    def read(self, operand: int, at: At = ()) -> Array:
        return self.reader.read(self.operands[operand], at)

    def beside(self, operand: int) -> Array:
        """The element in the same place, of an operand that may be broadcast."""
        sizes = zip(self.at, self.shape(operand), strict=False)
        return self.read(operand, [index if size > 1 else 0 for index, size in sizes])

    def all_beside(self) -> list[Array]:
        values = [self.beside(operand) for operand in range(len(self.operands))]
        check_size(*map(np.shape, values))
        return values


_Rule = Callable[[Asked], Array]
_RULES: dict[str, _Rule] = {}


def rule_for_elements(eqn: compat.Equation) -> _Rule | None:
    """Those of an exported function have only the parameters that their cost depends on."""
    name = eqn.primitive.name
    return None if "results" in eqn.params and name not in _MAPS else _RULES.get(name)


def _reads(names: str) -> Callable[[_Rule], _Rule]:
    def register(rule: _Rule) -> _Rule:
        _RULES.update(dict.fromkeys(names.split(), rule))
        return rule

    return register


def _quotient(a: Array, b: Array) -> Array:
    """Of integers, rounded towards zero."""
    return (a - np.fmod(a, b)) // b if np.issubdtype(a.dtype, np.integer) else a / b


_OPERATORS = "add sub mul neg abs eq ne lt le gt ge xor pow"
_MAPS: dict[str, Callable[..., Array]] = {
    **{name: getattr(operator, name) for name in _OPERATORS.split()},
    **{name: getattr(np, name) for name in ("sign", "floor", "ceil", "sqrt", "log", "square")},
    "and": operator.and_,
    "or": operator.or_,
    "not": np.invert,
    "min": np.minimum,
    "max": np.maximum,
    "div": _quotient,
    "rem": np.fmod,
    "shift_left": np.left_shift,
    "shift_right_arithmetic": np.right_shift,
    "shift_right_logical": lambda x, by: x.astype(f"u{x.itemsize}") >> by.astype(f"u{x.itemsize}"),
    "clamp": lambda low, x, high: np.minimum(np.maximum(x, low), high),
    "convert_element_type": lambda x: x,
}


_COMBINED = {"sum": operator.add, **{name: _MAPS[name] for name in ("min", "max", "and", "or")}}
_MOST_COMBINED = 256  # values, each of which is read apart


@_reads(" ".join(_MAPS))
def _map(asked: Asked) -> Array:
    name = asked.eqn.primitive.name
    if name in asked.reader.overlooks and asked.eqn.outvars[0].aval.dtype.kind in "iu":
        for one, other in ((0, 1), (1, 0)):
            try:
                asked.beside(one)
            except UnknownError:
                return asked.beside(other)
    return _MAPS[name](*asked.all_beside())


@_reads("integer_pow")
def _power(asked: Asked) -> Array:
    return asked.beside(0) ** asked.params["y"]


@_reads("round")
def _round(asked: Asked) -> Array:
    x = asked.beside(0)
    to_even = asked.params["rounding_method"] == lax.RoundingMethod.TO_NEAREST_EVEN
    return np.rint(x) if to_even else np.trunc(x + np.copysign(0.5, x))


@_reads(" ".join(f"reduce_{name}" for name in _COMBINED))
def _reduce(asked: Asked) -> Array:
    axes, shape = asked.params["axes"], asked.shape(0)
    _check_few(asked, math.prod(shape[axis] for axis in axes))
    kept = iter(asked.at)
    along = [range(size) if axis in axes else [next(kept)] for axis, size in enumerate(shape)]
    combined = _COMBINED[asked.eqn.primitive.name.removeprefix("reduce_")]
    return reduce(combined, (asked.read(0, at) for at in product(*along)))


@_reads("cumsum")
def _running_total(asked: Asked) -> Array:
    axis, at = asked.params["axis"], asked.at
    _check_few(asked, length := asked.shape(0)[axis])
    includes = operator.ge if asked.params["reverse"] else operator.le
    terms = ((each, asked.read(0, [*at[:axis], each, *at[axis + 1 :]])) for each in range(length))
    return sum(np.where(includes(each, at[axis]), term, 0) for each, term in terms)


def _check_few(asked: Asked, values: int) -> None:
    """Only counts and flags are worth it: a mask's reader would go through every softmax."""
    if asked.eqn.outvars[0].aval.dtype.kind not in "biu" or not 0 < values <= _MOST_COMBINED:
        raise UnknownError


@_reads("select_n")
def _select(asked: Asked) -> Array:
    which, *cases = asked.all_beside()
    return _chosen(which, cases)


def _chosen(which: Array, cases: Sequence[Array]) -> Array:
    return reduce(
        lambda rest, at: np.where(which == at, cases[at], rest), range(1, len(cases)), cases[0]
    )


@_reads("iota")
def _iota(asked: Asked) -> Array:
    return asked.at[asked.params["dimension"]]


@_reads("broadcast_in_dim broadcast_to")
def _broadcast(asked: Asked) -> Array:
    shape = asked.shape(0)
    axes = asked.params.get("broadcast_dimensions", range(-len(shape), 0))
    return asked.read(0, [asked.at[a] if n > 1 else 0 for a, n in zip(axes, shape, strict=True)])


@_reads("reshape squeeze")
def _reshape(asked: Asked) -> Array:
    before, after = asked.shape(0), asked.eqn.outvars[0].aval.shape
    if asked.eqn.primitive.name == "reshape" and asked.params["dimensions"] is not None:
        raise UnknownError
    long = [(index, size) for index, size in zip(asked.at, after, strict=True) if size > 1]
    if [size for _, size in long] == [size for size in before if size > 1]:
        return asked.read(0, [long.pop(0)[0] if size > 1 else 0 for size in before])
    check_size(*(np.shape(index) for index, _ in long))
    place = reduce(lambda outer, axis: outer * axis[1] + axis[0], long, np.int64(0))
    return asked.read(0, [place // math.prod(before[a + 1 :]) % n for a, n in enumerate(before)])


@_reads("transpose")
def _transpose(asked: Asked) -> Array:
    return asked.read(0, [asked.at[axis] for axis in np.argsort(asked.params["permutation"])])


@_reads("rev")
def _reverse(asked: Asked) -> Array:
    axes = enumerate(zip(asked.at, asked.shape(0), strict=True))
    flipped = asked.params["dimensions"]
    return asked.read(0, [size - 1 - i if axis in flipped else i for axis, (i, size) in axes])


@_reads("tile")
def _tile(asked: Asked) -> Array:
    return asked.read(0, list(map(operator.mod, asked.at, asked.shape(0))))


@_reads("slice")
def _slice(asked: Asked) -> Array:
    strides = asked.params["strides"] or [1] * len(asked.at)
    axes = zip(asked.params["start_indices"], strides, asked.at, strict=True)
    return asked.read(0, [start + stride * index for start, stride, index in axes])


@_reads("dynamic_slice")
def _dynamic_slice(asked: Asked) -> Array:
    axes = enumerate(zip(asked.at, asked.shape(0), asked.params["slice_sizes"], strict=True))
    at = [clipped(_position(asked.read(1 + a)), n - taken + 1) + i for a, (i, n, taken) in axes]
    return asked.read(0, at)


@_reads("unstack")
def _unstack(asked: Asked) -> Array:
    axis = asked.params["axis"]
    return asked.read(0, [*asked.at[:axis], asked.which, *asked.at[axis:]])


@_reads("concatenate")
def _concatenate(asked: Asked) -> Array:
    axis, start = asked.params["dimension"], 0
    result: Array = 0
    for operand in range(len(asked.operands)):
        if size := asked.shape(operand)[axis]:
            at = [*asked.at[:axis], clipped(asked.at[axis] - start, size), *asked.at[axis + 1 :]]
            result = np.where(asked.at[axis] >= start, asked.read(operand, at), result)
            start += size
    return result


@_reads("get load masked_load")
def _load(asked: Asked) -> Array:
    (reference,) = references_in(asked.eqn)
    places = {id(atom): place for place, atom in enumerate(asked.eqn.invars)}

    def number(given: Any) -> Array:
        if not hasattr(given, "aval"):
            return given
        if given.aval.shape:
            raise UnknownError
        return _position(asked.read(places[id(given)]))

    at = list(asked.at)
    if asked.eqn.primitive.name == "masked_load" and reference.masked:
        raise UnknownError
    for transform in reversed(reference.transforms):
        if not is_indexer(transform):
            raise UnknownError
        at = [
            number(each.start) + each.stride * at.pop(0) if is_slice(each) else number(each)
            for each in transform.indices
        ]
    return asked.read(0, at)


def _position(index: Array) -> Array:
    """Wide enough to be added to."""
    return index if np.asarray(index).itemsize >= 4 else index.astype(np.int32)


def grid_axis(axis: int) -> Hashable:
    """The name of an axis that a kernel asks for by its number."""
    return "axis of the grid", axis


def device_axis(name: Hashable) -> Hashable:
    return "axis of the mesh", name


def _named(asked: Asked, name: Hashable) -> Index:
    if name not in asked.runs.named:
        raise UnknownError
    return asked.runs.named[name]


@_reads("program_id")
def _program_id(asked: Asked) -> Array:
    return asked.reader.points(_named(asked, grid_axis(asked.params["axis"])))


@_reads("num_programs")
def _num_programs(asked: Asked) -> Array:
    return _named(asked, grid_axis(asked.params["axis"])).size


@_reads("axis_index")
def _axis_index(asked: Asked) -> Array:
    names = asked.params["axis_name"]
    names = names if isinstance(names, tuple) else (names,)
    if asked.reader.knows_devices:
        names = [device_axis(n) if device_axis(n) in asked.runs.named else n for n in names]
    indices = [_named(asked, name) for name in names]
    return reduce(lambda outer, index: outer * index.size + asked.reader.points(index), indices, 0)


@_reads("query_cluster_cancel")
def _stolen_work(asked: Asked) -> Array:
    """Whichever block takes over another's point of the grid, each point is worked on once."""
    return 0
