import pytest

from flopcount.benchmark.scopes import untraced
from flopcount.timing.timeline import DeviceOp, Timeline


def timeline(device, named_ns):
    nameless = [DeviceOp(0, 20, "iota.1"), DeviceOp(20, 40, "iota.2"), DeviceOp(40, 70, "copy")]
    dense = DeviceOp(70, 70 + named_ns, "dot", name_stack="jit(f)/dense/dot_general")
    return Timeline(device, None, [*nameless, dense])


@pytest.mark.parametrize("device", ["CPU:0", "GPU:0"])
def test_time_without_an_origin_is_pointed_out_once_it_passes_a_quarter(device):
    (warning,) = untraced(timeline(device, named_ns=130))
    assert warning.startswith("35.0% of its time")
    assert "above all iota and copy" in warning
    assert ("CUDA graphs" in warning) == (device == "GPU:0")
    assert untraced(timeline(device, named_ns=220)) == []
