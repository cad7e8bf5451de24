"""``flopcount plan``: scenarios to rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from flopcount.calibration.measuring import LOCAL
from flopcount.compilers.topology import topology_of
from flopcount.core.errors import InputError
from flopcount.core.machine import device_label
from flopcount.core.names import fold
from flopcount.core.rows import Progress, Row, no_progress
from flopcount.core.sheets.fields import located
from flopcount.hardware.catalogue import Catalogue, catalogue, find_device, recognise
from flopcount.hardware.constants import published_fit
from flopcount.hardware.device import Device
from flopcount.planning.job import Job
from flopcount.planning.rows import plan_row, summary
from flopcount.planning.scenario import Scenario, read_scenarios
from flopcount.planning.search import Option, options
from flopcount.planning.target import Target
from flopcount.planning.targets import Targets
from flopcount.planning.verification import as_compiled, verified

Price = tuple[str | None, float]  # a device, or None for the job's own, and dollars an hour


def plan(
    given: dict[str, Any],
    scenario_file: Path | None = None,
    device_file: Path | None = None,
    prices: Sequence[Price] = (),
    progress: Progress = no_progress,
) -> Iterator[Row]:
    """For one job, a row for each way to run it, the best first; for a file, a row for each job.

    ``given`` holds scenario columns, which take the place of the file's.
    """
    devices = dict(catalogue(device_file))
    for name, price in prices:
        if name is None:
            given = {**given, "price": price}
        else:
            device = find_device(name, devices)
            devices[device.name] = replace(device, usd_per_hour=price, price_source="as given")
    scenarios = read_scenarios(scenario_file, given) if scenario_file else [Scenario(**given)]

    # Every job is planned before any is reported, so that a bad row spoils no totals.
    targets = Targets()
    chosen = [_options(scenario, targets, devices) for scenario in scenarios]
    for number, (best, *others) in enumerate(chosen):
        row = plan_row(best)
        if best.plan.job.scenario.verify:
            progress(f"compiling {row['name']} for {row['device']}", number, len(chosen))
            row = verified(row, best.plan)
        if scenario_file:
            yield {**row, "alternatives": list(map(summary, others))} if others else row
        else:
            ranked = [row, *(plan_row(other, advise=False) for other in others)]
            searched = others or best.meets is not None
            for rank, each in enumerate(ranked, 1):
                yield {**each, "rank": rank} if searched else each


def _options(scenario: Scenario, targets: Targets, devices: Catalogue) -> list[Option]:
    with located(scenario.place):
        target = targets.of(scenario)
        _check(scenario, target)
        scenario = as_compiled(scenario, target) if scenario.verify else scenario
        found = options(_jobs(scenario, target, devices))
        if scenario.verify:
            topology_of(found[0].plan.job.device, found[0].plan.devices)  # or a refusal
        return found


def _jobs(scenario: Scenario, target: Target, devices: Catalogue) -> list[Job]:
    if scenario.device:
        return [Job.on(_named(scenario.device, devices), scenario, target, published_fit())]
    jobs, refusals = [], []
    for device in devices.values():
        try:
            jobs.append(Job.on(device, scenario, target, published_fit()))
        except InputError as unsuited:
            refusals.append(unsuited)
    if not jobs:
        raise refusals[0]
    return jobs


def _named(name: str, devices: Catalogue) -> Device:
    """A plan needs a data sheet, for its links and its price, so ``local`` is a listed device."""
    if fold(name) != LOCAL:
        return find_device(name, devices)
    import jax

    here = jax.local_devices()[0]
    if device := recognise(here.device_kind, devices, whole_chip=True):
        return device
    raise InputError(
        f"{device_label(here)} is not in the catalogue, which plan needs; to predict for it, use "
        'flopcount bench, freezeout --device local or flopcount.estimate(cost, "local")'
    )


def _check(scenario: Scenario, target: Target) -> None:
    """Refuse columns that contradict each other, or that would go unused."""
    if scenario.tokens and scenario.samples:
        raise InputError("give tokens or samples, not both")
    if scenario.tokens and not target.seq_len:
        remedy = "seq_len too" if target.domain == "function" else "samples"
        raise InputError(f"{target.name} has no sequence length to count tokens by; give {remedy}")
    if not (scenario.tokens or scenario.samples):
        for column in scenario.given("epochs", "deadline", "budget"):
            raise InputError(f"{column} needs the amount of data; give tokens or samples")
    if not scenario.device:
        for column in scenario.given("price"):
            raise InputError(f"a {column} needs its device; give that, or write --price h100=2.50")
        for column in scenario.given("measured_step_s"):
            raise InputError(f"{column} needs the device that it was measured on")
    if scenario.mode == "infer" and scenario.remat not in (None, "none"):
        raise InputError("remat applies only to training")
