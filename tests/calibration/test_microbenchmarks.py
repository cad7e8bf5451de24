import pytest

from flopcount import count
from flopcount.calibration.kernel_kinds import KINDS, kind_of
from flopcount.calibration.microbenchmarks import Scale, microbenchmarks
from flopcount.calibration.observation import suitable_scale
from flopcount.timing import ceilings


@pytest.mark.parametrize("scale", [Scale(), Scale(8, 4)])
def test_every_kind_of_kernel_is_timed(scale):
    programs = microbenchmarks(scale)
    costs = [count(program.fn, *program.args, strict=True) for program in programs]
    assert {kind_of(op) for cost in costs for op in cost.ops} == set(KINDS)
    assert len({program.name for program in programs}) == len(programs)


@pytest.mark.parametrize(
    ("flops_per_s", "memory_bytes", "expected"),
    [(2e10, None, (1, 1)), (2e11, 16e9, (1, 1)), (1.6e12, 64e9, (2, 2)), (4e14, 80e9, (8, 4))],
)
def test_a_faster_device_gets_larger_shapes(monkeypatch, flops_per_s, memory_bytes, expected):
    monkeypatch.setattr(ceilings, "peak_flops_per_s", lambda dtype: flops_per_s)
    assert suitable_scale(memory_bytes) == expected


def test_but_only_as_large_as_fit(monkeypatch):
    monkeypatch.setattr(ceilings, "peak_flops_per_s", lambda dtype: 4e14)
    programs = microbenchmarks(suitable_scale(4 * 10**9))
    assert max(like.size * like.dtype.itemsize for each in programs for like in each.args) < 2e8
