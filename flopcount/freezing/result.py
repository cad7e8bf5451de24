"""The result of `densenet` and `freezeout`."""

from collections.abc import Mapping, Sequence
from typing import NotRequired, TypedDict

from flopcount.compilers.result import Verification
from flopcount.core.result import Result
from flopcount.models.freezeout import Scale, Schedule


class TimedStage(TypedDict):
    """FLOPs are for one sample, and times for a batch."""

    frozen: int
    flops_analytic: int
    flops_traced: float
    flops_traced_all: int
    flops_xla: int | None
    compile_s: float
    step_s: float
    ci_s: Sequence[float]
    device_s: NotRequired[float | None]
    launches: NotRequired[int | None]
    predicted_s: float | None


class CompiledStage(Verification):
    frozen: int
    kernels: int
    predicted_s: float
    memory_bytes: int


class FreezeOutResult(Result):
    """One model under one schedule. docs/freezeout.md describes each key."""

    name: str
    growth: int | None
    depth: int | None
    t0: float
    scale: Scale
    params: int
    forward_flops: int
    train_flops: int
    saving_published: float | None
    saving_flops: float
    speedup_flops: float
    epochs: int
    constant_time_epochs: float
    batch: int
    precision: str
    steps: int
    layer_costs: Mapping[str, int]
    stage_flops: Sequence[int]
    # Predicted, for a device.
    device: str | None = None
    saving_predicted: float | None = None
    unfrozen_s: float | None = None
    saved_s: float | None = None
    unfrozen_usd: float | None = None
    saved_usd: float | None = None
    # Measured.
    stages: Sequence[TimedStage] | None = None
    rounds: int | None = None
    saving_measured: float | None = None
    saving_measured_ci: Sequence[float] | None = None
    speedup_measured: float | None = None
    compile_s: float | None = None
    saving_net: float | None = None
    freeze_groups: Sequence[int] | None = None
    saving_net_grouped: float | None = None
    # Compiled, with verify.
    topology: str | None = None
    compiled_stages: Sequence[CompiledStage] | None = None
    saving_kernels: float | None = None


def schedule_of(result: FreezeOutResult) -> Schedule:
    return Schedule(result.t0, result.scale)
