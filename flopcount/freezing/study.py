"""What `densenet` and `freezeout` are asked."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from flopcount.core.errors import InputError
from flopcount.core.limits import MAX_EPOCHS, MAX_SAMPLES, within
from flopcount.core.workload import Workload
from flopcount.models.freezeout import Schedule

_CIFAR_SAMPLES = 50_000


@dataclass(frozen=True)
class Study:
    workload: Workload  # of zoo models; a function has its own
    given_batch: int | None
    scales: Sequence[str]
    t0s: Sequence[float]
    target_saving: float | None  # solved for, in the place of t0s
    epochs: int
    samples: int | None  # in an epoch; by default those of the data, or CIFAR's
    data: Path | None
    device: str | None  # to predict for
    price: float | None
    measure: bool
    calibrate: bool  # if the prediction beside a measurement needs it
    verify: bool
    stages: int | None  # how many to time or compile; None for all

    def __post_init__(self) -> None:
        within("epochs", self.epochs, 1, MAX_EPOCHS)
        for t0 in self.t0s:
            Schedule(t0)
        if self.samples is not None:
            within("samples", self.samples, 1, MAX_SAMPLES)
        if self.target_saving is not None and not 0 < self.target_saving < 1:
            raise InputError(
                f"the target saving must lie between 0 and 1, like 20%, not {self.target_saving:g}"
            )
        if self.stages is not None and self.stages < 2:
            raise InputError(f"both ends are timed, so stages must be 2 or more, not {self.stages}")
        if self.measure and self.device not in (None, "local"):
            raise InputError(
                f"--measure times this machine and --device predicts for {self.device}: "
                "run them one at a time"
            )

    def steps(self, batch: int) -> int:
        return self.epochs * -(-(self.samples or _CIFAR_SAMPLES) // batch)
