"""The fastest layout that fits, for one job on a given number of devices."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import ceil

import numpy as np

from flopcount.hardware.footprint import Footprint
from flopcount.hardware.layouts import Layouts
from flopcount.hardware.memory import Memory, memory
from flopcount.hardware.op_time import OpSeconds
from flopcount.hardware.step_time import StepTime, network_bytes_per_s, pass_seconds, step_time
from flopcount.planning.job import Job

_NEARLY_AS_SMALL = 1.1


@dataclass(frozen=True, eq=False)
class Plan:
    """One layout, and what it takes. Each of its arrays holds a single number."""

    job: Job
    devices: int
    footprint: Footprint
    layout: Layouts
    time: StepTime
    network_bytes_per_s: float | None  # of each device, if it sends anything to other hosts

    @cached_property
    def batch(self) -> int:
        return self.job.batch_on(self.devices)

    @cached_property
    def memory(self) -> Memory:
        return memory(self.footprint, self.layout)

    @property
    def fits(self) -> bool:
        return bool(self.memory.total <= self.job.usable_bytes)

    @cached_property
    def step_s(self) -> float:
        return float(sum(self.time))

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
    footprint = job.footprint(job.remats[-1])
    needed = memory(footprint, options).total
    return _fastest(
        job, devices, footprint, options.where(needed <= _NEARLY_AS_SMALL * needed.min())
    )


def fitting_plan(job: Job, devices: int) -> Plan | None:
    """The fastest layout that fits, and of equals the simplest."""
    plans = (_fastest(job, devices, *contenders) for contenders in _contenders(job, devices))
    return min(plans, key=lambda plan: plan.step_s, default=None)


def _contenders(job: Job, devices: int) -> Iterator[tuple[Footprint, Layouts]]:
    """For each degree of remat, the layouts that fit and that no other is sure to beat."""
    options, mesh = job.layouts_on(devices)
    # Outside a pipeline, a larger micro-batch on the same mesh is faster, unless it pads more.
    padded = options.micro_batch * options.micro_batches
    behind = (mesh[:-1] == mesh[1:]) & (padded[:-1] <= padded[1:]) & (options.pp[1:] == 1)
    undecided = np.ones(len(mesh), bool)
    for remat in job.remats:
        footprint = job.footprint(remat)
        fits = memory(footprint, options).total <= job.usable_bytes
        chosen = fits & undecided
        chosen[1:] &= ~(behind & fits[:-1])
        if chosen.any():
            yield footprint, options.where(chosen)
        undecided &= ~fits  # more remat could only slow these down
        if not undecided.any():
            return


def _fastest(job: Job, devices: int, footprint: Footprint, options: Layouts) -> Plan:
    # Many layouts give a device the same operations, so each pair of (samples, tp) is priced once.
    pairs = options.micro_batch / options.cp + 1j * options.tp
    distinct, which = np.unique(pairs, return_inverse=True)
    table = footprint.ops.table(distinct.real, distinct.imag)
    by_op = pass_seconds(table, footprint.ops.recomputed, job.speeds, job.constants)
    one_pass = OpSeconds(*(part.sum(axis=1)[which] for part in by_op))
    demand = job.demand(footprint, options)
    times = step_time(one_pass, demand, job.speeds, job.constants)
    best = times.total.argmin()
    time = StepTime(*(part[best] for part in times))
    sends = any(traffic.network_bytes[best] for traffic in demand.collectives)
    network = float(network_bytes_per_s(demand, job.constants)) if sends else None
    return Plan(job, devices, footprint, options.where(best), time, network)
