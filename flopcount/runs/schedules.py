"""Learning rates for every layer, step by step. A rate of zero freezes a leading layer."""

from collections.abc import Sequence
from math import cos, pi

from flopcount.models.freezeout import Schedule
from flopcount.runs.settings import Settings

_WARM_UP_EPOCHS = 1
_PATIENCE = 2  # epochs without a better validation loss
_CUT = 0.5


def learning_rates(
    settings: Settings, peak: float, layers: int, epochs_done: float, val_losses: Sequence[float]
) -> list[float]:
    """A function of the run's history alone, so that a resumed run needs no state for it."""
    now = epochs_done / settings.epochs
    match settings.schedule:
        case "freezeout":
            rates = Schedule(settings.t0, settings.scale).learning_rates(layers, now, peak)
        case "cosine":
            rates = [peak * (1 + cos(pi * now)) / 2] * layers
        case _:
            warm = min(1.0, 0.1 + 0.9 * epochs_done / _WARM_UP_EPOCHS)
            rates = [peak * warm * _CUT ** _plateaus(val_losses)] * layers
    frozen = settings.frozen
    return [0.0] * frozen + rates[frozen:]


def frozen_layers(rates: Sequence[float]) -> int:
    return next((index for index, rate in enumerate(rates) if rate > 0), len(rates) - 1)


def _plateaus(losses: Sequence[float]) -> int:
    best, waited, count = float("inf"), 0, 0
    for loss in losses:
        best, waited = (loss, 0) if loss < best else (best, waited + 1)
        if waited == _PATIENCE:
            waited, count = 0, count + 1
    return count
