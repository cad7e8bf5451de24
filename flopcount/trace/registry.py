"""The table of rules, which say what one application of a primitive costs."""

import operator
from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple, TypeVar

from flopcount.core.collective import Collective
from flopcount.core.cost import Credit, Gemm, Kind
from flopcount.core.errors import InputError
from flopcount.core.names import suggestion
from flopcount.trace.arrays import Aval


class Operation(NamedTuple):
    """What a rule is shown. Each input and output has a ``shape``, a ``dtype`` and a ``size``."""

    inputs: Sequence[Aval]
    outputs: Sequence[Aval]
    params: Mapping[str, Any]
    axis_sizes: Mapping[Any, int]  # of the mesh, inside a shard_map


class Work(NamedTuple):
    """What a rule finds."""

    flops: int = 0  # matmul_flops included
    matmul_flops: int = 0
    transcendentals: int = 0
    collective_bytes: int = 0
    gemm: Gemm | None = None
    dtype: str | None = None  # that of the result, unless given
    scratch_bytes: int = 0  # held while it runs
    recomputed: "Work | None" = None  # forward work that a backward kernel repeats besides
    collective: Collective | None = None
    precision: str | None = None
    groups: int = 1
    credit: Credit | None = None
    supposed: tuple[str, str] | None = None  # what something is called, and what is assumed of it


class Fusion(Enum):
    """How an operation shares a kernel with its neighbours."""

    VIEW = auto()  # returns its input under another shape or label
    TRANSPOSE = auto()  # a layout, which the kernel before or after it takes on
    MAP = auto()  # makes each element on its own, so it can run inside its readers
    EXPAND = auto()  # a map that makes much from little
    SLICE = auto()  # a map that reads only part of its first input
    REDUCE = auto()  # takes maps in, and stores its result
    UPDATE = auto()  # overwrites part of its first input in place
    KERNEL = auto()  # reads and writes memory


Formula = Callable[[Operation], Work | None]


class Rule(NamedTuple):
    formula: Formula  # gives None for what it can't count
    kind: Kind
    fusion: Fusion


BUILT_IN: dict[str, Rule] = {}
USERS: dict[str, Rule] = {}

_Formula = TypeVar("_Formula", bound=Formula)
_UserFormula = TypeVar("_UserFormula", bound=Callable[[Operation], Any])
_NO_WORK = Work()
_USER_AMOUNTS = ("flops", "matmul_flops", "transcendentals", "collective_bytes")


def counts(
    names: str, kind: Kind, fusion: Fusion = Fusion.KERNEL
) -> Callable[[_Formula], _Formula]:
    """Register a built-in formula for the primitives in ``names``, which spaces separate."""

    def register(formula: _Formula) -> _Formula:
        BUILT_IN.update(dict.fromkeys(names.split(), Rule(formula, kind, fusion)))
        return formula

    return register


def free(names: str, fusion: Fusion) -> None:
    """Declare primitives free of arithmetic. Whatever bytes they move still count."""
    counts(names, "movement", fusion)(lambda op: _NO_WORK)


def rule(primitive: Any) -> Callable[[_UserFormula], _UserFormula]:
    """Teach ``count`` an operation, or replace its own formula for one.

    ``primitive`` is a JAX primitive or its name, or the name of an FFI target or a Pallas kernel.
    The function gets one argument with ``inputs`` and ``outputs``, lists of things that have a
    ``shape``, a ``dtype`` and a ``size``, and the primitive's ``params``. It returns the FLOPs of
    one call; or a dict of any of ``matmul_flops``, ``flops`` (which includes them),
    ``transcendentals`` and ``collective_bytes``; or None if it can't tell::

        @flopcount.rule("my_matmul")
        def _(op):
            return {"matmul_flops": 2 * op.outputs[0].size * op.inputs[0].shape[-1]}
    """
    name = getattr(primitive, "name", primitive)
    if not isinstance(name, str) or not name:
        raise InputError(f'rule needs a primitive or its name, as in @rule("fft"): {primitive!r}')

    def register(formula: _UserFormula) -> _UserFormula:
        USERS[name] = Rule(lambda op: _checked(name, formula(op)), "other", Fusion.KERNEL)
        return formula

    return register


def _checked(name: str, answer: Any) -> Work | None:
    if answer is None:
        return None
    amounts: dict[str, Any] = {}
    for key, value in (answer if isinstance(answer, Mapping) else {"flops": answer}).items():
        if key not in _USER_AMOUNTS:
            hint = suggestion(str(key), _USER_AMOUNTS)
            raise InputError(f"the rule for {name} gave an unknown amount {key!r}{hint}")
        whole = int(value) if isinstance(value, float) and value.is_integer() else value
        if not hasattr(whole, "__index__") or whole < 0:
            raise InputError(f"the rule for {name} gave {key} = {value!r}, which is not a count")
        amounts[key] = operator.index(whole)
    least = amounts.get("matmul_flops", 0) + amounts.get("transcendentals", 0)
    if amounts.setdefault("flops", least) < amounts.get("matmul_flops", 0):
        raise InputError(f"the rule for {name} gave fewer flops than the matmul_flops they include")
    return Work(**amounts)
