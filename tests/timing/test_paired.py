import random

import jax.numpy as jnp
import pytest

import flopcount
from flopcount.core.errors import InputError
from flopcount.core.verdicts import verdict_of
from flopcount.timing.paired import compare_subjects
from flopcount.timing.subject import Subject


@pytest.fixture(autouse=True)
def _seeded_turns(monkeypatch):
    """The order of turns decides which simulated call gets which draw."""
    monkeypatch.setattr(random, "SystemRandom", lambda: random.Random(0))


class Machine:
    """Simulated calls, whose speed wanders by a factor of two and is interrupted now and then."""

    def __init__(self, seed, jitter=0.03):
        self.random = random.Random(seed)
        self.jitter = jitter
        self.load = 1.0
        self.elapsed_s = 0.0
        self.order = []

    def subject(self, seconds):
        def run(calls):
            if self.random.random() < 0.02:
                self.load = self.random.uniform(1, 2)
            interruption = self.random.expovariate(1 / seconds) * (self.random.random() < 0.2)
            taken = calls * seconds * self.load * self.random.lognormvariate(0, self.jitter)
            self.elapsed_s += taken + interruption
            self.order.append(seconds)
            return taken + interruption

        return Subject(run, "simulated")

    def compare(self, ratio, seconds=0.003, threshold=0.05, max_time_s=4.0, **options):
        a, b = self.subject(seconds), self.subject(seconds * ratio)
        return compare_subjects(a, b, threshold, max_time_s, **options)


@pytest.mark.parametrize(
    ("low", "ratio", "high", "verdict"),
    [
        (0.94, 1.0, 1.07, "same"),
        (1.03, 1.049, 1.07, "same"),
        (1.03, 1.051, 1.07, "slower"),
        (0.1, 0.9, 0.97, "faster"),
        (1.02, 1.5, 3, "inconclusive"),
        (0.99, 1.0, 1.08, "inconclusive"),
        (0.92, 1.0, 1.01, "inconclusive"),
        (0.1, 0.9, 0.98, "inconclusive"),
    ],
)
def test_a_verdict_needs_an_interval_that_rules_out_a_gross_mistake(low, ratio, high, verdict):
    assert verdict_of(ratio, (low, high), 0.05) == verdict


@pytest.mark.parametrize(("ratio", "verdict"), [(1, "same"), (1.1, "slower"), (0.9, "faster")])
def test_changes_are_found_under_drifting_load(ratio, verdict):
    results = [Machine(seed).compare(ratio) for seed in range(20)]
    assert {result.verdict for result in results} == {verdict}
    assert all(result.ratio == pytest.approx(ratio, rel=0.04) for result in results)


def test_a_clear_case_stops_early_and_an_unclear_one_uses_its_time():
    calm, wild = Machine(0), Machine(0, jitter=2)
    assert calm.compare(2).verdict == "slower"
    assert wild.compare(1).verdict == "inconclusive"
    assert 1 <= calm.elapsed_s < 1.2
    assert 4 <= wild.elapsed_s < 6


def test_neither_side_always_goes_first():
    machine = Machine(0)
    rounds = machine.compare(2, seconds=0.002).rounds
    firsts = machine.order[-2 * rounds :: 2]
    assert 0.25 < firsts.count(0.002) / rounds < 0.75


def test_many_comparisons_share_one_error_rate():
    # With no threshold at all, any verdict on unchanged code is an interval that missed.
    def gate_errs(seed):
        machine = Machine(seed)
        results = (machine.compare(1, 0.05, threshold=0, comparisons=20) for _ in range(20))
        return any(result.verdict != "inconclusive" for result in results)

    # At most 5 in 100 are expected, against about 50 if each comparison had its own 5%.
    assert sum(map(gate_errs, range(100))) <= 12


def test_slow_calls_get_the_rounds_that_their_confidence_needs():
    # The range of n ratios misses the median with probability 2/2ⁿ.
    assert Machine(0).compare(1, seconds=10, max_time_s=1).rounds == 6
    assert Machine(0).compare(1, seconds=10, max_time_s=1, comparisons=100).rounds == 12


def test_real_functions_with_donation():
    x = jnp.eye(192)

    def longer(x):
        for _ in range(12):
            x = jnp.tanh(x @ x)
        return x

    result = flopcount.compare(lambda x: x @ x, longer, x, donate_argnums=0, max_time_s=0.5)
    assert result.verdict == "slower"
    assert result.ci[0] <= result.ratio <= result.ci[1]
    assert result.device.startswith("CPU")
    assert not x.is_deleted()


@pytest.mark.parametrize(
    "option", [{"threshold": -0.1}, {"threshold": float("nan")}, {"comparisons": 0}]
)
def test_bad_options_are_refused(option):
    with pytest.raises(InputError, match=next(iter(option))):
        flopcount.compare(jnp.sin, jnp.cos, jnp.ones(3), **option)
