"""What differs between versions of JAX, and what it shows only through the names of its classes."""

import inspect
from collections.abc import Iterator, Sequence
from functools import lru_cache
from types import CodeType
from typing import Any

import jax
from jax.extend import core
from jax.interpreters import partial_eval

# From 0.11 a Jaxpr holds its constants, and ClosedJaxpr is another name for it.
Jaxpr = Any
Equation = Any

_CALLEE_PARAMS = ("jaxpr", "call_jaxpr", "call", "callee", "fwd_jaxpr", "body_jaxpr")
_DROPPABLE_EFFECTS = {"NamedAxisEffect", "InternalMutableArrayEffect", "ReadEffect"}
_DCE_TAKES_LIVE_INPUTS = "live_inputs" in inspect.signature(partial_eval.dce_jaxpr).parameters


def opened(jaxpr: Jaxpr) -> Jaxpr:
    """The jaxpr itself, without the wrapper that holds its constants."""
    return getattr(jaxpr, "jaxpr", jaxpr)


def variables(jaxpr: Jaxpr) -> tuple[Sequence[Any], Sequence[Any]]:
    """The variables whose values a jaxpr holds, and those that its caller gives."""
    bare = opened(jaxpr)
    held = len(getattr(jaxpr, "consts", ()))
    return bare.constvars[:held], [*bare.constvars[held:], *bare.invars]


def without_constants(jaxpr: Jaxpr) -> Jaxpr:
    """In the newest JAX, one that is passed its constants may hold stale tracers of them too."""
    return jaxpr.with_consts(()) if getattr(jaxpr, "consts", ()) else jaxpr


def callee(eqn: Equation) -> Jaxpr:
    """The body of an equation that has just one."""
    return next(eqn.params[name] for name in _CALLEE_PARAMS if name in eqn.params)


def is_jaxpr(value: Any) -> bool:
    return isinstance(value, core.Jaxpr | core.ClosedJaxpr)


def bodies(eqn: Equation) -> Iterator[Jaxpr]:
    for value in eqn.params.values():
        yield from filter(is_jaxpr, value if isinstance(value, tuple) else (value,))


def with_equations(jaxpr: Jaxpr, eqns: Sequence[Equation]) -> Jaxpr:
    """It keeps only those of its effects that the new equations may still have."""
    bare = opened(jaxpr)
    effects = bare.effects if any(eqn.effects for eqn in eqns) else frozenset()
    changed = bare.replace(eqns=eqns, effects=effects)
    return changed if bare is jaxpr else jaxpr.replace(jaxpr=changed)


def effects_of(eqn: Equation) -> Any:
    """Its own, unless its bodies have lost all theirs."""
    inside = list(bodies(eqn))
    return eqn.effects if not inside or any(body.effects for body in inside) else frozenset()


def as_plain_call(eqn: Equation, body: Jaxpr) -> Equation:
    return eqn.replace(primitive=core.primitives.closed_call_p, params={"call_jaxpr": body})


def evaluated(jaxpr: Jaxpr, held: Sequence[Any], given: Sequence[Any]) -> list[Any]:
    """Its results, with other values for those that it holds."""
    return list(core.jaxpr_as_fun(core.ClosedJaxpr(opened(jaxpr), held))(*given))


def scan_split(eqn: Equation) -> tuple[int, int]:
    """How many of a scan's inputs are constants, and how many after those are carried."""
    if "num_consts" in eqn.params:
        return eqn.params["num_consts"], eqn.params["num_carry"]
    constants, carry, _ = eqn.params["ft_in"].unpack()
    return len(constants), len(carry)


def manual_axes(eqn: Equation) -> frozenset[Any]:
    """The mesh axes over which a shard_map splits its body."""
    name = "newly_manual_axes" if "newly_manual_axes" in eqn.params else "manual_axes"
    return frozenset(eqn.params[name])


def expanded(jaxpr: Jaxpr) -> Jaxpr:
    """``jaxpr`` with ordinary primitives in the place of high-level ("hijax") ones."""
    if not opened(jaxpr).is_high:
        return jaxpr
    return jax.jit(core.jaxpr_as_fun(jaxpr), keep_unused=True).trace(*jaxpr.in_avals).lojax.jaxpr


def narrowed(eqn: Equation, used_outputs: list[bool]) -> Equation:
    """``eqn`` without what only its unused outputs need, if JAX knows how to cut it down."""
    rule: Any = partial_eval.dce_rules.get(eqn.primitive)
    if rule is None:
        return eqn
    live_inputs = [[True] * len(eqn.invars)] if _DCE_TAKES_LIVE_INPUTS else []
    return rule(used_outputs, *live_inputs, eqn)[1] or eqn


def has_effects(eqn: Equation) -> bool:
    """Whether an equation must run even if nothing reads its results."""
    return any(type(effect).__name__ not in _DROPPABLE_EFFECTS for effect in eqn.effects)


def written(jaxpr: Jaxpr) -> set[Any]:
    """Those of its variables that are references which it writes to."""
    effects = opened(jaxpr).effects
    return {each.input for each in effects if type(each).__name__ in ("WriteEffect", "AccumEffect")}


def is_transform(entry: Any) -> bool:
    """Whether an entry of a name stack is a transformation, such as jvp, and not a scope."""
    return type(entry).__name__ == "Transform"


def frames(eqn: Equation) -> Iterator[tuple[CodeType, int]]:
    """The code and instruction of each call that led to an equation, innermost first."""
    traceback = eqn.source_info.traceback
    return zip(*traceback.raw_frames(), strict=True) if traceback else iter(())


@lru_cache(maxsize=4096)
def line_of(code: CodeType, instruction: int) -> int | None:
    return next((line for start, end, line in code.co_lines() if start <= instruction < end), None)
