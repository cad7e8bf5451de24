from types import SimpleNamespace

import jax
import jax.numpy as jnp
import pytest

from flopcount.timing.name_stacks import read_place
from flopcount.timing.op_origins import Origin
from flopcount.timing.profile import _gpu_ops, read_trace, record
from flopcount.timing.subject import jitted
from flopcount.timing.timeline import DeviceOp, Timeline


def test_overlaps_share_time_and_a_loop_keeps_only_its_own():
    ops = [
        DeviceOp(0, 10e9, "loop", encloses=True),
        DeviceOp(1e9, 5e9, "a"),
        DeviceOp(3e9, 7e9, "b"),
        DeviceOp(20e9, 21e9, "a"),
        DeviceOp(21e9, 21e9, "instant"),
    ]
    timeline = Timeline("GPU:0", None, ops)
    assert (timeline.busy_s, timeline.span_s) == (11, 21)
    shares = timeline.by(lambda op: op.name)
    assert shares == {"loop": (4, 1), "a": (4, 2), "b": (3, 1), "instant": (0, 1)}


@pytest.mark.parametrize(
    ("stack", "scope", "phase"),
    [
        ("jit(f)/jit(main)/add", (), None),
        ("jit(f)/jvp(net)/fc/jit(relu)/max", ("net", "fc"), "forward"),
        ("jit(f)/transpose(jvp(a/b))/while/body/closed_call/c/mul", ("a", "b", "c"), "backward"),
        ("jit(f)/transpose(jvp())/transpose", (), "backward"),
        ("jit(f)/vmap(a)/bij,bjk->bik/transpose", ("a",), None),
        ("jit(f)/transpose(jvp(a))/checkpoint/rematted_computation/sin", ("a",), "recompute"),
        ("jit(<lambda>)/a/cond/branch_1_fun/mul;jvp(b)/add", ("a",), None),
        ("params['w']", (), None),
    ],
)
def test_name_stacks(stack, scope, phase):
    assert read_place(stack) == (scope, phase)


@pytest.mark.parametrize(
    ("name", "devices", "busy_s", "events"),
    [
        ("tpu_inference", 4, 78.785, 1504),
        ("gpu_attention_grad", 1, 12.133e-3, 150),
        ("gpu_conv_8_devices", 8, 3.996e-3, 60),
    ],
)
def test_real_traces(reference_data, name, devices, busy_s, events):
    timelines = read_trace(reference_data / "profiles" / f"{name}.xplane.pb")
    assert (len(timelines), len(timelines[0].ops)) == (devices, events)
    assert timelines[0].busy_s == pytest.approx(busy_s, rel=1e-4)
    assert any(op.name_stack.startswith("jit(") and op.module for op in timelines[0].ops)


def test_a_cpu_trace_names_each_layer_and_phase():
    def loss(w, x):
        with jax.named_scope("first"):
            x = jnp.tanh(x @ w)
        with jax.named_scope("looped"):
            return jax.lax.scan(lambda h, _: (jnp.sin(h @ w), None), x, length=2)[0].sum()

    matrix = jnp.ones((128, 128))
    (timeline,) = record(jitted(jax.grad(loss), matrix, matrix), calls=2)
    places = timeline.by(lambda op: read_place(op.name_stack))
    expected = {
        ((name,), phase) for name in ("first", "looped") for phase in ("forward", "backward")
    }
    assert expected <= set(places)
    assert any(op.encloses for op in timeline.ops)


def test_a_kernel_in_a_cuda_graph_belongs_to_no_layer():
    def kernel(op):
        stats = {"hlo_op": op, "hlo_module": "jit_f", "program_id": 1}
        return SimpleNamespace(name="fusion_1", start_ns=0, end_ns=1, stats=stats)

    stream = SimpleNamespace(name="Stream", events=map(kernel, ["fusion.1", "command_buffer"]))
    origins = {("jit_f(1)", "fusion.1"): Origin("jit(f)/first/add")}
    alone, in_a_graph = _gpu_ops(SimpleNamespace(lines=[stream]), origins)
    assert (alone.name_stack, in_a_graph.name_stack) == ("jit(f)/first/add", "")
    assert in_a_graph.name == "fusion.1"
