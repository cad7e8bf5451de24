"""Signs in a program that timing it would time something other than the call asked for."""

from collections.abc import Iterator

import jax

from flopcount.core import units
from flopcount.trace.dependence import Dependence

_MUCH = 0.1  # of the FLOPs
_FEWEST_FLOPS = 10_000  # that take any time beside a call


def of_folding(dependence: Dependence, compiled: jax.stages.Compiled) -> Iterator[str]:
    """XLA's count of what it compiled can clear a program, but misses loops and libraries."""
    flops, constant = dependence.flops, dependence.constant_flops
    if constant < max(_MUCH * flops, _FEWEST_FLOPS):
        return
    if (compiled.cost_analysis() or {}).get("flops", 0) < flops - constant / 2:
        yield (
            f"{units.percent(constant / flops)} of the FLOPs depend on no argument, so the "
            "compiler may have folded them into constants and left them untimed: pass the arrays "
            "that the function closes over as arguments"
        )


def of_feedback(renewed: bool) -> str:
    why = "how much work a call does depends on its data, and some of that is donated"
    if renewed:
        return f"{why}, so each call was given a fresh copy instead of the last one's results"
    return f"{why}: calls after the first were fed back its results, and may have done less or more"
