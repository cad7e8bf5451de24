"""The fastest layout that fits, for one job on a given number of devices."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import ceil

import numpy as np

from flopcount.core.cost import Memory
from flopcount.core.flop_shares import Shares
from flopcount.core.step import Step
from flopcount.hardware.step_time import StepTime, network_in_use, predict
from flopcount.models.layouts import Layouts
from flopcount.planning.job import Job

_NEARLY_AS_SMALL = 1.1


@dataclass(frozen=True, eq=False)
class Plan:
    """One layout, and what it takes. Each of its arrays holds a single number."""

    job: Job
    devices: int
    remat: str
    layout: Layouts
    time: StepTime
    meets: bool | None = None  # the deadline and the budget, if there is either
    frontier: bool | None = None  # no other plan with a price is both faster and cheaper

    @cached_property
    def step(self) -> Step:
        return self.job.step(self.remat, self.layout)

    @cached_property
    def network_bytes_per_s(self) -> float | None:
        """Of each device, if it sends anything to other hosts."""
        return network_in_use(self.step, self.job.device, self.job.tags, self.job.fit)

    @cached_property
    def batch(self) -> int:
        return self.job.batch_on(self.devices)

    @cached_property
    def memory(self) -> Memory:
        return self.step.memory

    @property
    def fits(self) -> bool:
        return bool(self.memory.total <= self.job.device.usable_bytes)

    @cached_property
    def step_s(self) -> float:
        return float(sum(self.time))

    @cached_property
    def seconds_at_peak(self) -> Shares:
        """Over ``step_s``, these are its utilisations."""
        whole = self.job.whole
        devices_to_each = self.devices * int(whole.step.samples) / self.batch
        return whole.cost._by_precision.shares(devices_to_each, self.job.chip.peak_flops_per_s)

    @cached_property
    def steps(self) -> int | None:
        samples = self.job.samples
        return ceil(samples / self.batch) if samples else None

    @property
    def total_s(self) -> float | None:
        return self.steps and self.steps * self.step_s

    @property
    def device_hours(self) -> float | None:
        return self.total_s and self.total_s * self.devices / 3600

    @property
    def usd(self) -> float | None:
        price, hours = self.job.device.usd_per_hour, self.device_hours
        return None if price is None or hours is None else price * hours


def best_plan(job: Job, devices: int) -> Plan:
    """The fastest layout that fits or, if none does, the fastest of those that come closest."""
    if plan := fitting_plan(job, devices):
        return plan
    options, _ = job.layouts_on(devices)
    needed = job.memory_on(devices, job.remats[-1])
    closest = options.where(needed <= _NEARLY_AS_SMALL * needed.min())
    return _fastest(job, devices, job.remats[-1], closest)


def fitting_plan(job: Job, devices: int) -> Plan | None:
    """The fastest layout that fits, and of equals the simplest."""
    plans = (_fastest(job, devices, *contenders) for contenders in _contenders(job, devices))
    return min(plans, key=lambda plan: plan.step_s, default=None)


def _contenders(job: Job, devices: int) -> Iterator[tuple[str, Layouts]]:
    """For each degree of remat, the layouts that fit and that no other is sure to beat."""
    options, mesh = job.layouts_on(devices)
    # Outside a pipeline, a larger micro-batch on the same mesh is faster, unless it pads more.
    padded = options.micro_batch * options.micro_batches
    behind = (mesh[:-1] == mesh[1:]) & (padded[:-1] <= padded[1:]) & (options.pp[1:] == 1)
    undecided = np.ones(len(mesh), bool)
    for remat in job.remats:
        fits = job.memory_on(devices, remat) <= job.device.usable_bytes
        chosen = fits & undecided
        chosen[1:] &= ~(behind & fits[:-1])
        if chosen.any():
            yield remat, options.where(chosen)
        undecided &= ~fits  # more remat could only slow these down
        if not undecided.any():
            return


def _fastest(job: Job, devices: int, remat: str, options: Layouts) -> Plan:
    times = predict(job.step(remat, options), job.device, job.tags, job.fit)
    best = times.total.argmin()
    return Plan(job, devices, remat, options.where(best), StepTime(*(part[best] for part in times)))
