"""What defines a run."""

import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from flopcount.core.errors import InputError
from flopcount.core.limits import MAX_EPOCHS, within
from flopcount.core.workload import Workload
from flopcount.models.freezeout import Schedule

SCHEDULES = ("freezeout", "cosine", "plateau")
USUAL_RATES = {"sgd": 0.1, "adamw": 1e-3}


@dataclass(frozen=True)
class Settings:
    target: str
    data: Path
    workload: Workload
    epochs: int
    schedule: str = "cosine"
    freezeout: Schedule | None = None
    rate: float | None = None
    augment: bool = False
    seed: int = 0
    image_size: int | None = None
    init_from: Path | None = None

    def __post_init__(self) -> None:
        within("epochs", self.epochs, 1, MAX_EPOCHS)
        within("the seed", self.seed, 0, 2**32 - 1)
        if self.rate is not None and not 0 < self.rate <= 100:
            raise InputError(
                f"the learning rate must be above 0 and at most 100, not {self.rate:g}"
            )
        if self.freezeout and self.schedule != "freezeout":
            raise InputError("--t0 and --scale belong to --schedule freezeout")

    def folder_name(self, model_name: str, sources: Iterable[Any]) -> str:
        """Readable settings, then a digest of all of them and of the arrays it starts from.

        Paths are left out of the digest, so that a run can be resumed after its data has moved.
        """
        defining = asdict(self) | {"target": model_name, "data": None, "init_from": None}
        digest = hashlib.sha256(json.dumps(defining, sort_keys=True).encode())
        for array in sources:
            digest.update(array.ravel().data)
        data_name = self.data.resolve().name
        words = [model_name, data_name, self.schedule, f"e{self.epochs}", f"b{self.workload.batch}"]
        plain = (re.sub(r"[^A-Za-z0-9_]+", "-", word)[:30].strip("-") for word in words)
        return "-".join([*filter(None, plain), digest.hexdigest()[:8]])
