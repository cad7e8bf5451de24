"""What `densenet` and `freezeout` are asked."""

from flopcount.core.errors import InputError
from flopcount.core.fields import BATCH, FRACTION, PATH, PRICE, Field, choice, count
from flopcount.core.limits import MAX_EPOCHS, MAX_SAMPLES
from flopcount.core.names import fold
from flopcount.core.options import Options, option, several, switch
from flopcount.core.quantities import parse_count, parse_fraction
from flopcount.core.workload import Workload
from flopcount.models.freezeout import POWERS, Schedule
from flopcount.targets.options import RUNNABLE_PRECISION, Calibrating

_CIFAR_SAMPLES = 50_000


def _saving(text: str) -> float:
    if not 0 < (saving := parse_fraction(text)) < 1:
        raise InputError(f"it must lie between 0 and 1, like 20%, not {saving:g}")
    return saving


def _stages(text: str) -> int | None:
    stages = None if fold(text) == "all" else parse_count(text)
    if stages is not None and stages < 2:
        raise InputError(f"both ends are timed, so stages must be 2 or more, not {stages}")
    return stages


class _Schedules(Options):
    heading = "schedule"
    t0 = several(
        FRACTION,
        "when the first layer freezes, as a fraction of the run before scaling",
        str(Schedule.t0),
        aliases=["--t_0"],
    )
    target_saving = option(
        Field(_saving, "SHARE"), "solve for the t0 that saves this share of the FLOPs"
    )
    scale = several(
        choice(POWERS, "scale")._replace(metavar="S"),
        "any of these",
        " ".join(POWERS),
        aliases=["--how_scale"],
    )


class _Run(Options):
    heading = "the training run"
    batch = option(BATCH, "", "50", aliases=["--batch_size"])
    epochs = option(count(MAX_EPOCHS), "", "100")
    samples = option(count(MAX_SAMPLES), "in an epoch (the data's, or 50,000)")
    precision = option(RUNNABLE_PRECISION, "bf16 is mixed", "fp32")


class Study(Calibrating, _Run, _Schedules):
    heading = "time and money"
    measure = switch("time real steps on this machine")
    stages = option(Field(_stages, "N|all"), "how many to time or compile", "3")
    data = option(PATH, "time them on these images")
    device = option(Field(str.lower), "predict the saving on this device, such as h100 or local")
    verify = switch("compile stages for --device, which needn't be here")
    price = option(PRICE, "of the device, an hour")

    def check(self) -> None:
        if self.target_saving is not None:
            self.refuse(["t0"], "is not allowed with --target-saving, which solves for it")
        if not (self.measure or self.verify):
            why = "says how many stages to time or compile; add --measure or --verify"
            self.refuse(["stages"], why)
        if self.measure or not self.device:
            self.refuse(["price"], "goes with a prediction for --device")
        if self.measure and self.device not in (None, "local"):
            raise InputError(
                f"--measure times this machine and --device predicts for {self.device}: "
                "run them one at a time"
            )

    @property
    def workload(self) -> Workload:
        """Of zoo models. A function has its own."""
        return Workload(batch=self.batch, precision=self.precision)

    def steps(self, batch: int) -> int:
        return self.epochs * -(-(self.samples or _CIFAR_SAMPLES) // batch)
