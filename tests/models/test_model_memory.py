import pytest

from flopcount.core.peak import by_kind
from flopcount.core.workload import Workload
from flopcount.models.arithmetic.model_memory import explained_cost
from flopcount.models.catalogue import MODELS, load

WORKLOADS = [
    Workload("infer"),
    Workload(batch=64),
    Workload(batch=1, precision="bf16", remat="full", frozen=1),
]


@pytest.mark.parametrize("workload", WORKLOADS, ids=["infer", "train", "frozen"])
@pytest.mark.parametrize("name", MODELS)
def test_the_explanation_adds_up_to_the_peak(name, workload):
    cost = explained_cost(load(name), workload)
    assert sum(each.bytes for each in cost.memory) == cost.peak_memory_bytes
    assert sum(p.peak_memory_bytes for p in cost.by_scope().values()) == cost.peak_memory_bytes
    assert max(sum(moment.bytes) for moment in cost._timeline) == cost.peak_memory_bytes


def test_each_layer_holds_its_own_state():
    cost = explained_cost(load("mlp"), Workload(batch=1, optimizer="adamw", frozen=1))
    frozen, trained, _ = (by_kind(part.memory) for part in cost.by_scope().values())
    first, second = 4 * (784 + 1) * 512, 4 * (512 + 1) * 256
    state = "weights", "optimizer", "gradients", "inputs"
    assert [frozen[kind] for kind in state] == [first, 0, 0, 4 * 784]
    assert [trained[kind] for kind in state] == [second, 2 * second, second, 0]
    assert [each.phase for each in cost._timeline] == [*["forward"] * 3, *["backward"] * 2, "other"]
