"""The FreezeOut authors' own estimate of the saving on a DenseNet-BC."""

from flopcount.models.freezeout import POWERS, Schedule
from flopcount.models.zoo.densenet import units_per_block

_LINEAR_FACTOR = 1.3  # their code gives no reason for it


def published_saving(depth: int, growth: int, schedule: Schedule) -> float:
    """It prices the backward pass like the forward, and leaves out the transitions and the head."""
    costs = [3 * 2 * growth * 1024 * 9]
    width = 2  # in multiples of the growth rate
    for area in (1024, 256, 64):
        for _ in range(units_per_block(depth, 6)):
            costs.append((4 * width + 36) * growth**2 * area)
            width += 1
        width //= 2
    t0, power = schedule.t0, POWERS[schedule.scale]
    backward = sum(c * (t0 + (1 - t0) * i / len(costs)) ** power for i, c in enumerate(costs))
    saving = 1 - (sum(costs) + backward) / (2 * sum(costs))
    return saving * _LINEAR_FACTOR if schedule.scale == "linear" else saving
