"""How the model does on runs that it wasn't fitted to, and the ranges that follow from that."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from math import hypot, log

import numpy as np

from bench.time_model.fitting import PRIOR, fit_constants
from bench.time_model.runs import Run, model_of
from flopcount.core.op_table import Array
from flopcount.hardware.constants import Fit
from flopcount.hardware.uncertainty import NO_EVIDENCE, Range, of_job, step_range
from flopcount.planning.assumptions import case_of
from flopcount.planning.planner import Plan

COVERAGE = 0.8
# A group's spread starts from NO_EVIDENCE, which weighs as much as this many of its models.
_PRIOR_MODELS = 0.15
_LEAST_WIDENING = 0.08  # the devices with runs have close siblings, which others may not


def model_folds(runs: Sequence[Run]) -> list[int]:
    """Each fold is one whole language model and one whole vision model, to halve the fits."""
    numbers: dict[str, dict[object, int]] = defaultdict(dict)
    for run in runs:
        of_domain = numbers[run.target.domain]
        of_domain.setdefault(model_of(run.scenario), len(of_domain))
    return [numbers[run.target.domain][model_of(run.scenario)] for run in runs]


def left_out(
    runs: Sequence[Run], folds: Sequence[Hashable], tell: Callable[[str], None]
) -> list[Plan]:
    """Each run as planned with constants, and layouts, that owe nothing to its fold."""
    plans = {}
    for number, fold in enumerate(distinct := dict.fromkeys(folds), 1):
        tell(f"fit {number} of {len(distinct)}")
        fit = fit_constants([run for run, its in zip(runs, folds, strict=True) if its != fold])
        plans |= {at: run.planned(fit) for at, run in enumerate(runs) if folds[at] == fold}
    return [plans[at] for at in range(len(runs))]


def log_errors(plans: Sequence[Plan]) -> Array:
    return np.array([log(plan.step_s / plan.job.scenario.measured_step_s) for plan in plans])


def with_evidence(fit: Fit, plans: Sequence[Plan], errors: dict[str, Array]) -> Fit:
    """``errors`` are those with the run's model, its device and its generation left out."""
    cases = list(map(case_of, plans))
    groups = np.array([case.group for case in cases])
    explained = [
        hypot(*(each.spread for each in of_job(plan.step_s, case)))
        for plan, case in zip(plans, cases, strict=True)
    ]
    unexplained = np.sqrt(np.maximum(errors["model"] ** 2 - np.square(explained), 0))
    spread = {}
    for group in dict.fromkeys(groups.tolist()):
        members = np.flatnonzero(groups == group)
        models = len({model_of(plans[at].job.scenario) for at in members})
        weight = _PRIOR_MODELS / (models + _PRIOR_MODELS)
        spread[group] = _blend(_spread(unexplained[members]), NO_EVIDENCE, weight)
    for unseen in ("device", "generation"):
        extra = _spread(errors[unseen]) ** 2 - _spread(errors["model"]) ** 2
        spread[unseen] = max(extra, _LEAST_WIDENING**2) ** 0.5
    counts = Counter(groups.tolist()) + Counter(case.device.name for case in cases)
    return replace(fit, spread=spread, runs=dict(counts))


def left_out_ranges(
    plans: Sequence[Plan], errors: dict[str, Array], folds: Sequence[int]
) -> list[Range]:
    """Each run's range, from the errors of the other folds alone."""
    fits = {}
    for fold in set(folds):
        others = np.flatnonzero(np.array(folds) != fold)
        known = {unseen: each[others] for unseen, each in errors.items()}
        fits[fold] = with_evidence(PRIOR, [plans[at] for at in others], known)
    return [
        step_range(plan.step_s, case_of(plan), fits[fold])
        for plan, fold in zip(plans, folds, strict=True)
    ]


def _spread(errors: Array) -> float:
    return float(np.quantile(np.abs(errors), COVERAGE))


def _blend(seen: float, prior: float, weight: float) -> float:
    return float(((1 - weight) * seen**2 + weight * prior**2) ** 0.5)
