"""The most probable constants, given the priors and some runs."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, logit

from bench.time_model import priors
from bench.time_model.runs import Run, Stack
from flopcount.core.op_table import Array
from flopcount.hardware.constants import SHARES, Constants, Fit

NAMES = Constants._fields
# Errors in log step time are taken to follow Student's t. Its heavy tails keep a run that was
# starved of data, or short of memory, from bending the constants.
NOISE, DEGREES_OF_FREEDOM = 0.05, 3
PRIOR = Fit({name: value for name, (value, _) in priors.BASE.items()}, priors.EXPECTED)

_IS_SHARE = np.array([name in SHARES for name in NAMES])
_BETWEEN_DEVICES = NAMES.index("link_efficiency")  # from here on, no operation's time changes
_NUDGE, _SETTLED = 1e-4, 0.1
_MOST_JACOBIANS, _STEPS_PER_JACOBIAN = 20, 5


def fit_constants(runs: Sequence[Run]) -> Fit:
    """Layouts that the runs leave open are chosen under the priors."""
    problem = Problem(runs)
    return problem.as_fit(problem.solve())


class Problem:
    """Each unknown is the log of a factor on one constant, for one tag or for every run."""

    def __init__(self, runs: Sequence[Run]) -> None:
        plans = [run.planned(PRIOR) for run in runs]
        tags = [plan.job.tags for plan in plans]
        spreads = {(None, name): spread for name, (_, spread) in priors.BASE.items()}
        for tag in sorted({tag for some in tags for tag in some}):
            spreads |= {(tag, name): spread for name, spread in priors.spreads_of(tag).items()}
        self.unknowns = list(spreads)
        self.spreads = np.array(list(spreads.values()))
        self._constant = np.array([NAMES.index(name) for _, name in spreads])
        self._applies = np.array([[tag in (None, *some) for tag, _ in spreads] for some in tags])
        expected = np.array([PRIOR.constants(some) for some in tags])
        self._expected = np.where(_IS_SHARE, logit(expected.clip(0, 1)), np.log(expected))
        self._stack = Stack(plans)
        self._measured = np.log([run.scenario.measured_step_s for run in runs])

    def solve(self) -> Array:
        """Gauss-Newton, reweighting the runs at each step. A Jacobian serves while it helps."""
        unknowns = np.zeros(len(self.unknowns))
        for _ in range(_MOST_JACOBIANS):
            errors, slopes = self.linearised(unknowns)
            at_first = loss = self._loss(unknowns, errors)
            length = 1.0
            for _ in range(_STEPS_PER_JACOBIAN):
                trial = unknowns + length * self.newton_step(unknowns, errors, slopes)
                its_errors = self.errors(trial)
                if (its_loss := self._loss(trial, its_errors)) < loss:
                    unknowns, errors, loss = trial, its_errors, its_loss
                else:
                    length /= 2
            if at_first - loss < _SETTLED:
                break
        return unknowns

    def newton_step(self, unknowns: Array, errors: Array, slopes: Array) -> Array:
        step = np.zeros_like(unknowns)
        for _ in range(5):
            left = errors + slopes @ step
            weights = (DEGREES_OF_FREEDOM + 1) / (DEGREES_OF_FREEDOM * NOISE**2 + left**2)
            curvature = slopes.T @ (weights[:, None] * slopes) + np.diag(self.spreads**-2.0)
            gradient = slopes.T @ (weights * errors) + unknowns / self.spreads**2
            step = -np.linalg.solve(curvature, gradient)
        return step

    def errors(self, unknowns: Array) -> Array:
        constants = _constants(self._logs(unknowns))
        return (
            np.log(self._stack.step_s(constants, self._stack.one_pass(constants))) - self._measured
        )

    def linearised(self, unknowns: Array) -> tuple[Array, Array]:
        """The errors and their Jacobian, from one nudge to each constant of all runs at once."""
        logs = self._logs(unknowns)
        one_pass = self._stack.one_pass(_constants(logs))
        predicted = np.log(self._stack.step_s(_constants(logs), one_pass))
        slopes = np.empty_like(logs)
        for index, nudge in enumerate(_NUDGE * np.eye(len(NAMES))):
            nudged = _constants(logs + nudge)
            its_pass = one_pass if index >= _BETWEEN_DEVICES else self._stack.one_pass(nudged)
            slopes[:, index] = (np.log(self._stack.step_s(nudged, its_pass)) - predicted) / _NUDGE
        return predicted - self._measured, slopes[:, self._constant] * self._applies

    def as_fit(self, unknowns: Array) -> Fit:
        factors = {tag: dict(expected) for tag, expected in priors.EXPECTED.items()}
        for (tag, name), factor in zip(self.unknowns, np.exp(unknowns).tolist(), strict=True):
            of_tag = factors.setdefault(tag or "", {})
            of_tag[name] = of_tag.get(name, 1.0) * factor
        base = Fit(PRIOR.base, {"": factors.pop("")}).constants([""])
        return Fit(base._asdict(), factors)

    def _logs(self, unknowns: Array) -> Array:
        return self._expected + (self._applies * unknowns) @ np.eye(len(NAMES))[self._constant]

    def _loss(self, unknowns: Array, errors: Array) -> float:
        misfit = (DEGREES_OF_FREEDOM + 1) * np.log1p((errors / NOISE) ** 2 / DEGREES_OF_FREEDOM)
        return (misfit.sum() + ((unknowns / self.spreads) ** 2).sum()) / 2


def _constants(logs: Array) -> Constants:
    return Constants(*np.where(_IS_SHARE, expit(logs), np.exp(logs)).T)
