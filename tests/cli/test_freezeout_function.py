"""FreezeOut on a user's loss. Every library builds one network, whose FLOPs are derived here."""

import pytest

from flopcount.freezing import cross_check

# 6 → 8 → 4 → 2, with names whose alphabetical order is not that of their use.
FORWARD = [2 * 6 * 8, 2 * 8 * 4, 2 * 4 * 2]
# Each layer that trains has a weight gradient, and all but the first of them an input gradient.
STAGES = [sum(FORWARD) + 2 * sum(FORWARD[at:]) - FORWARD[at] for at in range(3)]

PRELUDE = """
import jax, jax.numpy as jnp
x, y, key = jnp.ones((5, 6)), jnp.ones((5, 2)), jax.random.key(0)
def error(outputs, y): return ((outputs - y) ** 2).mean()
"""
PLAIN = """
params = {"z": jnp.ones((6, 8)), "m": jnp.ones((8, 4)), "a": jnp.ones((4, 2))}
def loss(p, x, y): return error(jnp.tanh(jnp.tanh(x @ p["z"]) @ p["m"]) @ p["a"], y)
"""
LIBRARIES = {
    "plain": (PLAIN, ["z", "m", "a"]),
    "jitted, cast and penalised": (
        PLAIN
        + """
inner = loss
@jax.jit
def loss(p, x, y):
    p = jax.tree.map(lambda w: w.astype("bfloat16"), p)
    return sum((w**2).sum() for w in p.values()) + inner(p, x.astype("bfloat16"), y)
""",
        ["z", "m", "a"],
    ),
    "masked, with a penalty first": (
        PLAIN
        + """
inner, y = loss, (y, jnp.float32(0.1), jax.tree.map(jnp.ones_like, params))
def loss(p, x, rest):
    y, decay, masks = rest
    penalty = sum(decay * (w**2).sum() for w in p.values())
    return penalty + inner(jax.tree.map(jnp.multiply, p, masks), x, y)
""",
        ["z", "m", "a"],
    ),
    "closed over, in columns": (
        PLAIN
        + "def loss(p, _, y): return error((p['a'].T @ (p['m'].T @ (p['z'].T @ x.T))).T, y)\n",
        ["z", "m", "a"],
    ),
    "a sample at a time": (
        PLAIN
        + """
inner = jax.jit(loss)
def loss(p, x, y): return jax.lax.map(lambda pair: inner(p, *pair), (x, y)).mean()
""",
        ["z", "m", "a"],
    ),
    "linen": (
        """
import flax.linen as nn
class Net(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.BatchNorm(False, use_bias=False, use_scale=False)(nn.Dense(8, name="z")(x))
        return nn.Dense(2, name="a")(nn.tanh(nn.Dense(4, name="m")(x)))
params = Net().init(key, x)
def loss(p, x, y): return error(Net().apply(p, x, mutable="batch_stats")[0], y)
""",
        ["params/z", "params/m", "params/a"],
    ),
    "nnx": (
        """
from flax import nnx
class Net(nnx.Module):
    def __init__(self, rngs):
        self.z, self.m, self.a = (nnx.Linear(*s, rngs=rngs) for s in [(6, 8), (8, 4), (4, 2)])
        self.drop = nnx.Dropout(0.5, rngs=rngs)
params = Net(nnx.Rngs(0))
def loss(net, x, y): return error(net.a(net.drop(net.m(jnp.tanh(net.z(x))))), y)
""",
        ["z", "m", "a"],
    ),
    "equinox": (
        """
import equinox as eqx
first, second, third = (eqx.nn.Linear(*s, key=key) for s in [(6, 8), (8, 4), (4, 2)])
params = eqx.nn.Sequential([first, eqx.nn.Lambda(jax.nn.relu), second, third])
def loss(net, x, y): return error(jax.vmap(net)(x), y)
""",
        ["layers/0", "layers/2", "layers/3"],
    ),
    "haiku": (
        """
import haiku as hk
@hk.transform
def net(x):
    for name, size in [("z", 8), ("m", 4), ("a", 2)]:
        x = jnp.tanh(hk.Linear(size, name=name)(x))
    return x
params = net.init(key, x)
def loss(p, x, y): return error(net.apply(p, None, x), y)
""",
        ["z", "m", "a"],
    ),
}


@pytest.fixture
def target(tmp_path):
    def write(code, returned="loss, (params, x, y)"):
        (file := tmp_path / "model.py").write_text(f"{PRELUDE}{code}def build(): return {returned}")
        return f"{file}:build"

    return write


@pytest.mark.parametrize(("code", "layers"), LIBRARIES.values(), ids=LIBRARIES)
def test_counted_predicted_and_measured(cli, rows, target, monkeypatch, code, layers):
    monkeypatch.setattr(cross_check, "_SECONDS_A_STAGE", 0)
    (row,) = rows("freezeout", target(code), "--t0", 0, "--scale", "linear", "--measure")
    assert list(row["layer_costs"].items()) == list(zip(layers, FORWARD, strict=True))
    assert row["stage_flops"] == [stage["flops_traced"] for stage in row["stages"]] == STAGES
    # The first layer never trains, and the second for half the run.
    assert row["saving_flops"] == pytest.approx(1 - (STAGES[1] + STAGES[2]) / 2 / STAGES[0])
    assert (row["batch"], row["steps"]) == (5, 100 * 50_000 // 5)
    assert 0 < row["saving_predicted"] < 1
    assert all(stage["step_s"] > 0 for stage in row["stages"])
    assert any("BatchNorm" in sentence for sentence in row["assumptions"])


def test_shapes_are_enough_and_the_counted_result_comes_first(cli, target, monkeypatch):
    monkeypatch.setattr(cross_check, "_SECONDS_A_STAGE", 0)
    shapes = target(PLAIN, "loss, jax.eval_shape(lambda: (params, x, y))")
    outcome = cli("freezeout", shapes, "--measure")
    assert outcome.status == 0
    assert outcome.err.index("Counted for") < outcome.err.index("Compiling")


def test_each_run_keeps_its_own_batch_in_a_prediction(cli, target):
    shown = cli("freezeout", target(PLAIN), "mlp", "--device", "h100").out
    assert "1,000,000 steps of batch 5 " in shown
    assert "100,000 steps of batch 50 " in shown


def test_unused_and_stacked_weights_are_pointed_out(rows, target):
    code = """
params = {"blocks": jnp.ones((9, 6, 6)), "head": jnp.ones((6, 2)), "spare": jnp.ones(3)}
def loss(p, x, y):
    return error(jax.lax.scan(lambda x, w: (x @ w, None), x, p["blocks"])[0] @ p["head"], y)
"""
    unused, stacked = (row := rows("freezeout", target(code))[0])["warnings"]
    assert row["layer_costs"] == {"blocks": 9 * 2 * 6 * 6, "head": 2 * 6 * 2}
    assert unused.endswith("no layer: spare")
    assert "96.4% of the forward FLOPs are in blocks" in stacked


def test_lists_of_blocks_and_weights_beside_params_are_pointed_out(rows, target):
    code = """
two = [jnp.ones((6, 6))] * 2
params = {"params": {"encoder": two, "decoder": two}, "lora": two}
def loss(p, x, y):
    for w in p["params"]["encoder"] + p["params"]["decoder"]: x = x @ w
    return x.sum()
"""
    left_out, lumped = rows("freezeout", target(code))[0]["warnings"]
    assert left_out.endswith("and not lora")
    assert "are in params/encoder, params/decoder" in lumped


def test_a_tied_embedding_freezes_first_and_owns_the_output(rows, target):
    code = """
params = {"table": jnp.ones((9, 4)), "mix": jnp.ones((4, 4))}
x = jnp.zeros((5, 3), int)
def loss(p, x, y): return (p["table"][x] @ p["mix"] @ p["table"].T).sum()
"""
    row = rows("freezeout", target(code))[0]
    assert list(row["layer_costs"].items()) == [("table", 3 * 2 * 4 * 9), ("mix", 3 * 2 * 4 * 4)]


def test_batch_says_how_many_samples_a_call_has(rows, target):
    row = rows("freezeout", target(PLAIN), "--batch", 1)[0]
    assert (row["steps"], row["train_flops"]) == (100 * 50_000, 5 * STAGES[0])


@pytest.mark.parametrize(
    ("returned", "flags", "message"),
    [
        ("loss", "", "must return (loss, (params, *batch))"),
        ("lambda *a: (loss(*a), 1), (params, x, y)", "", "one floating-point number, and is a tup"),
        ("lambda p, x: x @ p['z'], (params, x)", "", "and is a float32[5,8]"),
        ("lambda w, x: (x @ w).sum(), (params['z'], x)", "", "two layers or more"),
        ("lambda: 1.0, ()", "", "one floating-point number"),
        ("loss, (params, y, y)", "", "model.py:7: TypeError"),
        ("loss, (params, x, y)", "--precision bf16", "--precision is for models"),
    ],
)
def test_refusals(refusal, target, returned, flags, message):
    assert message in refusal("freezeout", target(PLAIN, returned), *flags.split())
