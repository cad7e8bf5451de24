"""Limits that a benchmark sets on its own counts."""

from collections.abc import Iterator, Mapping
from numbers import Real

from flopcount.core.cost import Cost
from flopcount.core.device_counts import device_amounts
from flopcount.core.errors import InputError
from flopcount.core.quantities import parse_count

_MOST_LAYERS = 3


def checked_limits(**given: float | str | None) -> dict[str, float]:
    """The limits that are set, by the count that each applies to."""
    limits: dict[str, float] = {}
    for metric, limit in given.items():
        if isinstance(limit, str):
            limits[metric] = parse_count(limit)
        elif isinstance(limit, Real) and limit >= 0:  # NaN would let everything through
            limits[metric] = limit
        elif limit is not None:
            raise InputError(f"max_{metric} must be a number, 0 or more, not {limit!r}")
    return limits


def _counted(cost: Cost, metric: str) -> int:
    amounts = device_amounts(cost)
    counted: int = amounts[metric] if metric in amounts else getattr(cost, metric)
    return counted


def breaches(cost: Cost, limits: Mapping[str, float]) -> Iterator[str]:
    for metric, limit in limits.items():
        if (counted := _counted(cost, metric)) > limit:
            layers = {
                name: _counted(part, metric) for name, part in cost.by_scope().items() if name
            }
            largest = sorted(filter(layers.get, layers), key=lambda name: -layers[name])
            shares = ", ".join(f"{n} ({layers[n] / counted:.0%})" for n in largest[:_MOST_LAYERS])
            where = f"; the largest layers are {shares}" if shares else ""
            yield f"{metric} is {counted:,}, over max_{metric}={int(limit):,}{where}"
