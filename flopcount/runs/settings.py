"""What defines a run, and the learning rates that follow. A rate of zero freezes a layer."""

import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from math import cos, pi
from typing import Any

from flopcount.core import fields
from flopcount.core.fields import BATCH, FOLDER, FRACTION, PATH, SIZE, Field, choice, count, number
from flopcount.core.limits import MAX_EPOCHS
from flopcount.core.options import Options, option, required, switch
from flopcount.core.workload import Workload
from flopcount.models.freezeout import POWERS, Schedule
from flopcount.targets.options import RUNNABLE_PRECISION, Training

SCHEDULES = ("freezeout", "cosine", "plateau")
USUAL_RATES = {"sgd": 0.1, "adamw": 1e-3}
_WARM_UP_EPOCHS = 1
_PATIENCE = 2  # epochs without a better validation loss
_CUT = 0.5


class _Rates(Options):
    heading = "learning rate"
    schedule = option(choice(SCHEDULES, "schedule"), "", "cosine")
    lr = option(number(1e-30, 100), "the learning rate at its peak (0.1 for sgd, 0.001 for adamw)")
    t0 = option(FRACTION, "of freezeout", str(Schedule.t0))
    scale = option(choice(POWERS, "scale"), "of freezeout", Schedule.scale)


class Settings(Training, _Rates):
    target = required(Field(str, "TARGET"), "a zoo model for images, or a ViT's config.json")
    data = required(PATH, "anything that `data` reads", positional=False)
    epochs = option(count(MAX_EPOCHS), "", "10")
    batch = option(BATCH, "", "50")
    precision = option(RUNNABLE_PRECISION, "bf16 is mixed", "fp32")
    image_size = option(SIZE, "pixels along a side (the data's)")
    augment = switch("crop and flip at random")
    seed = option(count(2**32 - 1, low=0), "", "0")
    run_dir = option(
        FOLDER, "holds a folder for each run; repeating a command resumes its run", "runs"
    )
    init_from = option(fields.path("RUN"), "start all but the head from another run")

    @property
    def workload(self) -> Workload:
        return Workload("train", self.batch, self.precision, **self.given(*Training.declared))

    def folder_name(self, model_name: str, sources: Iterable[Any]) -> str:
        """Readable settings, then a digest of all of them and of the arrays it starts from.

        Paths are left out of the digest, so that a run can be resumed after its data has moved.
        """
        # Stored runs are found by this digest, so what goes into it must never change.
        step = ("batch", "precision", "optimizer", "remat", "frozen")
        plain_options = ("epochs", "schedule", "augment", "seed", "image_size")
        defining = {
            **{name: getattr(self, name) for name in plain_options},
            "target": model_name,
            "rate": self.lr,
            "data": None,
            "init_from": None,
            "workload": {"mode": "train", **{name: getattr(self, name) for name in step}},
            "freezeout": {"t0": self.t0, "scale": self.scale}
            if self.given("t0", "scale")
            else None,
        }
        digest = hashlib.sha256(json.dumps(defining, sort_keys=True).encode())
        for array in sources:
            digest.update(array.ravel().data)
        data_name = self.data.resolve().name
        words = [model_name, data_name, self.schedule, f"e{self.epochs}", f"b{self.batch}"]
        plain = (re.sub(r"[^A-Za-z0-9_]+", "-", word)[:30].strip("-") for word in words)
        return "-".join([*filter(None, plain), digest.hexdigest()[:8]])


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
