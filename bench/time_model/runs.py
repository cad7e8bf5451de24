"""Published runs, laid out and stacked so that one pass of the time model prices them all."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from flopcount.core.errors import InputError
from flopcount.core.op_table import Array, OpTable
from flopcount.hardware.catalogue import catalogue, find_device
from flopcount.hardware.constants import Constants, Fit
from flopcount.hardware.device import Device
from flopcount.hardware.speeds import Limits, limits_of, speeds_of
from flopcount.hardware.step_time import PlacedStep, busy_seconds, step_time
from flopcount.planning.job import Job
from flopcount.planning.planner import Plan, best_plan
from flopcount.planning.scenario import Scenario, read_scenarios
from flopcount.planning.targets import Targets
from flopcount.targets.target import Target


class Run(NamedTuple):
    scenario: Scenario
    target: Target
    device: Device

    def planned(self, fit: Fit) -> Plan:
        job = Job.on(self.device, self.scenario, self.target, fit)
        return best_plan(job, self.scenario.devices or 1)


def model_of(scenario: Scenario) -> object:
    """Runs of one architecture are one model, whatever their name, input size or vocabulary."""
    return (scenario.layers, scenario.hidden, scenario.ffn) if scenario.layers else scenario.model


def read_runs(paths: Iterable[Path]) -> list[Run]:
    targets, devices, runs = Targets(), catalogue(), []
    for scenario in (scenario for path in paths for scenario in read_scenarios(path)):
        if not (scenario.device and scenario.measured_step_s):
            raise InputError(f"{scenario.place}: a run needs its device and measured_step_s")
        runs.append(Run(*targets.of(scenario), find_device(scenario.device, devices)))
    return runs


class Stack:
    """The operations of all the plans in one table, with the layouts held as they are."""

    def __init__(self, plans: Sequence[Plan]) -> None:
        tables = [_table(plan) for plan in plans]
        self._table = OpTable(*map(np.concatenate, zip(*tables, strict=True)))
        self._phases = np.concatenate([plan.step.ops.phases for plan in plans])
        self._lengths = [len(table.repeat) for table in tables]
        self._starts = np.cumsum([0, *self._lengths[:-1]])
        self._placed = _stacked([PlacedStep.on(plan.job.device, plan.step) for plan in plans])

        limits = [limits_of(plan.job.device) for plan in plans]
        rates = {
            name: np.array([each.flops_per_s.get(name, np.nan) for each in limits])
            for name in {name for table in tables for name in table.precisions()}
        }
        self._limits = Limits(rates, *_stacked([each[1:] for each in limits]))
        self._limits_by_op = Limits(
            {name: self._by_op(rate) for name, rate in rates.items()},
            *map(self._by_op, self._limits[1:]),
        )

    def one_pass(self, constants: Constants) -> Array:
        """Each constant has a value for each plan."""
        by_op = Constants(*map(self._by_op, constants))
        speeds = speeds_of(self._limits_by_op, by_op)
        seconds = busy_seconds(self._table, self._phases, speeds, by_op)
        return np.add.reduceat(seconds, self._starts, axis=-1)

    def step_s(self, constants: Constants, one_pass: Array) -> Array:
        speeds = speeds_of(self._limits, constants)
        return step_time(one_pass, self._placed, speeds, constants).total

    def _by_op(self, by_plan: Any) -> Array:
        return np.repeat(by_plan, self._lengths)


def _table(plan: Plan) -> OpTable:
    table = plan.step.ops.table(plan.step.samples, plan.step.tensor_share)
    return OpTable(*map(np.ravel, table))


def _stacked(items: Sequence[Any]) -> Any:
    """A nested tuple of arrays, from a sequence of nested tuples of numbers."""
    first = items[0]
    if not isinstance(first, tuple):
        return np.array(items, float)
    parts = map(_stacked, zip(*items, strict=True))
    return type(first)(*parts) if hasattr(first, "_fields") else tuple(parts)
