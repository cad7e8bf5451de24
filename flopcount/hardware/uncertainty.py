"""The 80% range of a prediction, from how the model did on runs that it wasn't fitted to.

A spread is the half-width of that range in log time. Independent ones add as squares.
"""

from collections.abc import Iterator
from math import exp, hypot, log1p
from typing import NamedTuple

from flopcount.hardware.catalogue import built_in
from flopcount.hardware.constants import Fit, family_of
from flopcount.hardware.coverage import Uncovered
from flopcount.hardware.device import Device
from flopcount.hardware.step_time import DEVICES_ON_A_BOARD

# Too few published runs bear on these to fit them, so they are judgements.
NO_EVIDENCE = 0.35
_UNTESTED_FEATURE = 0.15
_SHORT_STEP, _SHORT_STEP_S = 0.3, 0.01
_HOST_OVERHEAD_S = 0.04
_FEW_RUNS = 20


class Widening(NamedTuple):
    spread: float
    reason: str | None = None


class Range(NamedTuple):
    low: float
    high: float
    notes: list[str]


class Case(NamedTuple):
    """What is predicted, as far as that bears on the evidence for it."""

    domain: str  # language, vision or function
    stack: str
    device: Device
    devices: int = 1
    untested: tuple[str, ...] = ()  # its features that no published run has
    uncovered: tuple[Uncovered, ...] = ()
    at_peak_s: float = 0.0  # what its products take at the data sheet's rates

    @property
    def group(self) -> str:
        """Runs of one group are about equally hard to predict."""
        software = "jax" if self.device.is_tpu else self.stack.partition("-")[0]
        return f"{self.domain} {software} {family_of(self.device)}"


def step_range(step_s: float, case: Case, fit: Fit) -> Range:
    widenings = [_of_group(case, fit), *_of_device(case.device, fit), *of_job(step_s, case)]
    factor = exp(hypot(*(each.spread for each in widenings)))
    notes = [f"The range is wider where {each.reason}." for each in widenings if each.reason]
    slowest_s = step_s * factor + sum(each.extra_s for each in case.uncovered)
    fastest_s = min(max(step_s / factor, case.at_peak_s), step_s)
    return Range(fastest_s, slowest_s, [*notes, *(each.note for each in case.uncovered)])


def of_job(step_s: float, case: Case) -> Iterator[Widening]:
    """The widenings that set a job apart from others of its group."""
    for feature in case.untested:
        yield Widening(_UNTESTED_FEATURE, f"a job has {feature}, which no published run has")
    if step_s < _SHORT_STEP_S:
        yield Widening(_SHORT_STEP, "a step is under 10 ms, shorter than any published one")
    if case.stack == "jax" and case.devices > DEVICES_ON_A_BOARD:
        spread = log1p(_HOST_OVERHEAD_S / max(step_s, _SHORT_STEP_S))
        reason = "a short step spans several hosts: such JAX runs lost up to 50 ms a step"
        yield Widening(spread, reason if spread > _UNTESTED_FEATURE / 2 else None)


def _of_group(case: Case, fit: Fit) -> Widening:
    domain, software, family = case.group.split()
    if domain == "function":
        return Widening(
            NO_EVIDENCE, "the target is a function: the constants were fitted to models"
        )
    where = {"tpu": "TPUs", "rtx": "RTX-class GPUs"}.get(family, "data-centre GPUs")
    runs, what = fit.runs.get(case.group, 0), f"of {domain} models with {software} on {where}"
    if not runs:
        return Widening(NO_EVIDENCE, f"evidence is lacking: there is no published run {what}")
    thin = f"evidence is thin: there are {runs} published runs {what}"
    return Widening(fit.spread[case.group], thin if runs < _FEW_RUNS else None)


def _of_device(device: Device, fit: Fit) -> Iterator[Widening]:
    if fit.runs.get(device.name):
        return
    siblings = (other for other in built_in().values() if other.generation == device.generation)
    if any(fit.runs.get(other.name) for other in siblings):
        reason = "the device is unmeasured, with no published run: it inherits from its generation"
        yield Widening(fit.spread["device"], reason)
    else:
        reason = "the device is unmeasured, and its whole generation has no published run"
        yield Widening(fit.spread["generation"], reason)
