"""Count what a JAX computation costs, time it, and predict it on other hardware.

The names in ``__all__`` are the public interface. They load on first use, because importing JAX
takes far longer than most of what flopcount computes.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from flopcount.core.errors import FlopcountError, FlopcountWarning
from flopcount.core.version import __version__

if TYPE_CHECKING:
    from flopcount import kernels
    from flopcount.api.estimate import estimate
    from flopcount.api.functions import bench, freezeout, plan
    from flopcount.api.utilisation import utilisation
    from flopcount.core.cost import Cost
    from flopcount.timing.paired import compare
    from flopcount.timing.timer import measure
    from flopcount.trace.counter import count
    from flopcount.trace.registry import rule

__all__ = [
    "Cost",
    "FlopcountError",
    "FlopcountWarning",
    "__version__",
    "bench",
    "compare",
    "count",
    "estimate",
    "freezeout",
    "kernels",
    "measure",
    "plan",
    "rule",
    "utilisation",
]

_HOMES = {
    "Cost": "core.cost",
    **dict.fromkeys(("bench", "freezeout", "plan"), "api.functions"),
    "compare": "timing.paired",
    "count": "trace.counter",
    "estimate": "api.estimate",
    "measure": "timing.timer",
    "rule": "trace.registry",
    "utilisation": "api.utilisation",
}


def __getattr__(name: str) -> Any:
    if name == "kernels":
        return import_module("flopcount.kernels")
    if name in _HOMES:
        return getattr(import_module(f"flopcount.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'flopcount' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
