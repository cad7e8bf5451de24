import importlib
import re
from pathlib import Path

import jax.experimental.pallas.ops
import pytest

from flopcount.trace.counter import count_quietly
from tests.trace.pallas.cases import CASES

OPS = Path(jax.experimental.pallas.ops.__file__).parent
LAUNCHES = re.compile(r"\b(pallas_call|core_map|mpmd_map|(pl|plgpu)\.kernel)\(")


def modules_that_launch_a_kernel():
    files = (file for file in OPS.rglob("*.py") if LAUNCHES.search(file.read_text()))
    return {".".join(file.relative_to(OPS).with_suffix("").parts) for file in files}


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.module} {case.name}")
def test_a_kernel_is_counted_as_derived_or_is_flagged(case):
    if case.module not in modules_that_launch_a_kernel():
        pytest.skip(f"jax {jax.__version__} doesn't ship it")
    fn, args = case.build(importlib.import_module(f"jax.experimental.pallas.ops.{case.module}"))
    cost, warnings = count_quietly(fn, args, None, strict=False)
    assert any(case.flagged in text for text in warnings) if case.flagged else warnings == []
    if case.matmul_flops is not None:
        # A backward pass also sums dO·O along each row, which some write as a product.
        assert cost.matmul_flops == pytest.approx(case.matmul_flops, rel=1e-3)
        assert cost.model_flops == pytest.approx(case.model_flops or case.matmul_flops, rel=1e-3)
    if case.bytes:
        assert cost.bytes == pytest.approx(case.bytes, rel=0.01)


def test_every_kernel_that_jax_ships_has_a_case_and_a_row_in_the_manual():
    shipped, cases = modules_that_launch_a_kernel(), {case.module for case in CASES}
    assert len(shipped) > 15
    assert shipped - cases == set()
    manual = (Path(__file__).parents[3] / "docs" / "kernels.md").read_text()
    assert [module for module in cases if f"`{'.'.join(module.split('.')[:2])}" not in manual] == []
