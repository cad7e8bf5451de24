"""A number on each equation, which XLA carries to every instruction that it makes of it."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from flopcount.trace import compat
from flopcount.trace.pallas.kernels import KERNELS
from flopcount.trace.registry import BUILT_IN
from flopcount.trace.scopes import TAG

_NUMBERED = re.compile(rf"{TAG}(\d+)")


class Tagged(NamedTuple):
    jaxpr: compat.Jaxpr  # in which no two calls share a body
    equations: list[tuple[compat.Equation, ...]]  # for each tag: those around it, and then its own


def tagged(jaxpr: compat.Jaxpr) -> Tagged:
    """The numbers rise in the order of the program."""
    equations: list[tuple[compat.Equation, ...]] = []

    def numbered(eqn: compat.Equation, around: tuple[compat.Equation, ...]) -> compat.Equation:
        stack = eqn.source_info.name_stack.extend(f"{TAG}{len(equations)}")
        equations.append(chain := (*around, eqn))
        eqn = eqn.replace(source_info=eqn.source_info.replace(name_stack=stack))
        if eqn.primitive.name == "scan":  # so that one trip of XLA's loop is one of the scan
            eqn = eqn.replace(params=eqn.params | {"unroll": 1})
        return within(eqn, lambda inner: numbered(inner, chain))

    return Tagged(rewritten(jaxpr, lambda eqn: numbered(eqn, ())), equations)


def tag_in(name: str) -> int | None:
    """The innermost, in an instruction's metadata or an equation's name stack."""
    found = _NUMBERED.findall(name)
    return int(found[-1]) if found else None


_Rewrite = Callable[[compat.Equation], compat.Equation]


def rewritten(jaxpr: compat.Jaxpr, rewrite: _Rewrite) -> compat.Jaxpr:
    return compat.with_equations(jaxpr, [rewrite(eqn) for eqn in compat.opened(jaxpr).eqns])


def within(eqn: compat.Equation, rewrite: _Rewrite) -> compat.Equation:
    """``eqn`` with its bodies rewritten, unless they run inside a single kernel."""
    if eqn.primitive.name in BUILT_IN or eqn.primitive.name in KERNELS:
        return eqn

    def param(value: Any) -> Any:
        if compat.is_jaxpr(value):
            return rewritten(value, rewrite)
        if isinstance(value, tuple) and any(map(compat.is_jaxpr, value)):
            return getattr(type(value), "_make", tuple)(map(param, value))
        return value

    return eqn.replace(params={name: param(value) for name, value in eqn.params.items()})
