from itertools import combinations

import numpy as np
import pytest

from flopcount.core.workload import Workload
from flopcount.freezing.groups import fewest_stages, grouped_cost
from flopcount.models.arithmetic.model_cost import model_cost
from flopcount.models.freezeout import Schedule, stage_flops
from tests.networks.tiny import MODELS


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_stage_flops_are_those_of_each_whole_step(model):
    steps = [model_cost(model, Workload(frozen=frozen)) for frozen in range(len(model.layers))]
    assert stage_flops(model, Workload()) == [step.matmul_flops for step in steps]


def test_schedule_by_hand():
    schedule = Schedule(0.5, "squared")
    assert schedule.freeze_times(3) == [0.25, 0.5625, 1]
    assert schedule.saving([10, 6, 4]) == pytest.approx(0.3125 * 0.4 + 0.4375 * 0.6)
    assert schedule.learning_rates(3, 0, 0.1) == pytest.approx([0.4, 0.1 / 0.5625, 0.1])
    assert schedule.learning_rates(3, 0.125, 0.1)[0] == pytest.approx(0.2)
    assert schedule.learning_rates(3, 0.5, 0.1)[::2] == pytest.approx([0, 0.05])


@pytest.mark.parametrize("seed", range(10))
def test_fewest_groups_agree_with_brute_force(seed):
    rng = np.random.default_rng(seed)
    costs, shares = sorted(rng.random(8), reverse=True), rng.dirichlet(np.ones(8)).tolist()

    def saved(stages):
        return costs[0] - sum(
            w * costs[max(s for s in stages if s <= i)] for i, w in enumerate(shares)
        )

    candidates = [[0, *rest] for size in range(8) for rest in combinations(range(1, 8), size)]
    good = [stages for stages in candidates if saved(stages) >= 0.9 * saved(range(8))]
    expected = min(good, key=lambda stages: (len(stages), -saved(stages)))
    assert fewest_stages(costs, shares, 0.9) == expected
    assert grouped_cost(costs, shares, expected) == pytest.approx(costs[0] - saved(expected))


def test_no_groups_where_nothing_is_saved():
    assert fewest_stages([3, 2, 1], Schedule(1).stage_shares(3), 0.9) == [0]
