"""Against what the H100 compiler made of the same steps, as bench/whole_steps/h100.json has it."""

import json
from collections import Counter

import pytest

import flopcount
from bench.whole_steps.__main__ import STORED
from bench.whole_steps.cases import DEVELOPMENT
from bench.whole_steps.compiling import abstract

NAMES = ("llama-scan", "llama-fsdp16-tensor4", "resnet", "resnet-data8", "lstm-remat-layer")


@pytest.mark.parametrize("case", [c for c in DEVELOPMENT if c.name in NAMES], ids=lambda c: c.name)
def test_memory_and_each_kind_of_collective(case):
    theirs = json.loads(STORED.read_text())[case.name]
    step, args = abstract(case)
    cost = flopcount.count(step, *args, strict=True)
    assert cost.peak_memory_bytes == pytest.approx(theirs["memory_bytes"], rel=0.1)
    surplus = Counter()
    for each in cost.collectives:
        surplus[each.kind] += each.bytes * each.count
    total = surplus.total()
    for kind, size, calls in theirs["collectives"]:
        surplus[kind] -= size * calls
    assert all(abs(size) <= 0.01 * total for size in surplus.values())
