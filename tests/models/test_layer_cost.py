import pytest

from flopcount.core.workload import REMATS, Lora, Workload
from flopcount.models.arithmetic.model_cost import layer_costs
from flopcount.models.catalogue import load


@pytest.mark.parametrize("name", ["resnet18", "vae", "gemma3-270m", "deepseek-v3"])
def test_a_layers_flops_are_those_of_its_operations_without_listing_them(name):
    model = load(name)
    workloads = [Workload("infer", 3), Workload(batch=3, frozen=2)]
    workloads += [Workload(batch=3, remat=remat, flash=True) for remat in REMATS]
    if model.task == "language":
        workloads.append(Workload(lora=Lora(8, ("q", "down")), capacity_factor=1.25))
    for workload in workloads:
        for cost in layer_costs(model, workload):
            assert cost.matmul_flops == sum(op.matmul_flops * op.repeat for op in cost.ops)
