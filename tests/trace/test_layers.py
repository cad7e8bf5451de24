"""Layers have the user's own names, and their gradients go with them."""

import jax
import jax.numpy as jnp
import optax
import pytest
from jax import lax

from flopcount import count
from tests.trace.count_cases import arr

BATCH, LENGTH, WIDTH = 2, 10, 8
TOKENS = arr(BATCH, LENGTH, WIDTH)
SCORES = 2 * 2 * BATCH * LENGTH * LENGTH * WIDTH


def dense(inputs, outputs, rows=BATCH * LENGTH):
    return 2 * rows * inputs * outputs


def matmuls(fn, *args):
    layers = count(fn, *args, strict=True).by_scope()
    return {name: part.matmul_flops for name, part in layers.items() if part.matmul_flops}


def train(apply):
    return jax.value_and_grad(lambda *args: jnp.sum(apply(*args) ** 2))


def test_named_scopes_through_every_transformation():
    @jax.custom_vjp
    def product(w, x):
        return x @ w

    product.defvjp(lambda w, x: (x @ w, (w, x)), lambda r, g: (r[1].T @ g, g @ r[0].T))

    def model(params, x):
        w = params["unused_name"]["w"]
        with jax.named_scope("a"), jax.named_scope("a"):
            x = jax.checkpoint(lambda x: jnp.tanh(jnp.einsum("ij,jk->ik", x, w)))(x)
        with jax.named_scope("b"):
            x = lax.scan(jax.named_scope("c")(lambda h, _: (h @ w, None)), x, length=2)[0]
        return jax.named_scope("d")(product)(w, x)

    args = {"unused_name": {"w": arr(8, 8)}}, arr(4, 8)
    one = dense(8, 8, rows=4)
    expected = {"top/a/a": 3 * one, "top/b/c": 6 * one, "top/d": 3 * one}
    for wrap in (lambda fn: fn, jax.jit):
        assert matmuls(jax.named_scope("top")(train(wrap(model))), *args) == expected


def test_plain_dicts_name_their_layers_and_a_batch_does_not():
    def model(batch, params):
        x = batch["inputs"]["x"]
        q, k = (x @ params["attn"][name]["w"] for name in "qk")
        return (q * k) @ params["head"]["w"] + params["head"]["b"]

    square = {"w": arr(8, 8)}
    params = {"params": {"attn": {"q": square, "k": square}, "head": {"w": arr(8, 3), "b": arr(3)}}}
    step = jax.value_and_grad(lambda batch, p: model(batch, p["params"]).sum(), 1)
    assert matmuls(step, {"inputs": {"x": TOKENS}}, params) == {
        "attn/q": 2 * dense(8, 8),
        "attn/k": 2 * dense(8, 8),
        "head": 3 * dense(8, 3),
    }


def test_two_models_with_the_same_paths_keep_their_arguments_names():
    def gan(generator, critic, x):
        return x @ generator["fc"]["w"] @ critic["fc"]["w"]

    layers = matmuls(gan, {"fc": {"w": arr(8, 5)}}, {"fc": {"w": arr(5, 1)}}, TOKENS)
    assert layers == {"generator/fc": dense(8, 5), "critic/fc": dense(5, 1)}


def test_gradients_for_each_example():
    def model(layers, x):
        return jnp.tanh(x @ layers[0]["w"]) @ layers[1]["w"]

    layers = matmuls(jax.vmap(train(model), (None, 0)), [{"w": arr(8, 8)}] * 2, TOKENS)
    assert layers == {"0": 2 * dense(8, 8), "1": 3 * dense(8, 8)}


def test_linen():
    nn = pytest.importorskip("flax.linen")

    class Block(nn.Module):
        @nn.compact
        def __call__(self, x, _):
            return jnp.tanh(nn.Dense(WIDTH, name="mix")(x)), None

    class Net(nn.Module):
        @nn.compact
        def __call__(self, x):
            x = nn.Conv(WIDTH, (3,), name="stem")(x)
            x, _ = nn.remat(Block)(name="one")(x, None)
            stack = nn.scan(
                Block, variable_axes={"params": 0}, split_rngs={"params": True}, length=4
            )
            return stack(name="stack")(x, None)[0]

    variables = jax.eval_shape(Net().init, jax.random.key(0), TOKENS)
    assert matmuls(train(Net().apply), variables, TOKENS) == {
        "Net/stem": 2 * 3 * dense(8, 8),
        "Net/one/mix": 4 * dense(8, 8),
        "Net/stack/mix": 4 * 3 * dense(8, 8),
    }


def test_haiku():
    hk = pytest.importorskip("haiku")
    net = hk.without_apply_rng(hk.transform(lambda x: hk.nets.MLP([6, 4], name="head")(x)))
    params = jax.eval_shape(net.init, jax.random.key(0), TOKENS)
    assert matmuls(train(net.apply), params, TOKENS) == {
        "head/linear_0": 2 * dense(8, 6),
        "head/linear_1": 3 * dense(6, 4),
    }


def test_keras(monkeypatch, tmp_path):
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    keras = pytest.importorskip("keras")
    layers = [
        keras.layers.Dense(width, kernel_initializer="zeros", name=name)
        for name, width in (("hidden", 6), ("head", 4))
    ]
    net = keras.Sequential([keras.Input((LENGTH, WIDTH)), *layers])
    weights = [variable.value for variable in net.trainable_variables]
    step = train(lambda weights, x: net.stateless_call(weights, [], x)[0])
    by_own_name = {k.rpartition("/")[2]: v for k, v in matmuls(step, weights, TOKENS).items()}
    assert by_own_name == {"hidden": 2 * dense(8, 6), "head": 3 * dense(6, 4)}


def nnx_model(nnx, stacked):
    class Block(nnx.Module):
        def __init__(self, rngs):
            self.norm = nnx.LayerNorm(WIDTH, rngs=rngs)
            self.attn = nnx.MultiHeadAttention(2, WIDTH, decode=False, dtype="bfloat16", rngs=rngs)
            self.mix = nnx.Linear(WIDTH, WIDTH, rngs=rngs)

        def __call__(self, x):
            return self.mix(nnx.gelu(x + self.attn(self.norm(x))))

    class Net(nnx.Module):
        def __init__(self, rngs):
            self.embed = nnx.Embed(50, WIDTH, rngs=rngs)
            if stacked:
                self.blocks = nnx.vmap(lambda key: Block(nnx.Rngs(key)))(
                    jax.random.split(rngs(), 3)
                )
            else:
                self.blocks = nnx.List([Block(rngs), Block(rngs)])

        def __call__(self, ids):
            x = self.embed(ids)
            if stacked:
                x = nnx.scan(lambda x, block: block(x), out_axes=nnx.Carry)(x, self.blocks)
            else:
                x = nnx.remat(Block.__call__)(self.blocks[1], self.blocks[0](x))
            return self.embed.attend(x)

    return Net(nnx.Rngs(0))


def block(name, passes, last_passes):
    projections = {f"{name}/attn/{part}": dense(8, 8) for part in ("query", "key", "value", "out")}
    parts = {**projections, f"{name}/attn": SCORES}
    return {part: passes * flops for part, flops in parts.items()} | {
        f"{name}/mix": last_passes * dense(8, 8)
    }


@pytest.mark.parametrize("stacked", [False, True])
def test_nnx_step_that_updates_in_place(nnx, stacked):
    def build():
        model = nnx_model(nnx, stacked)
        return model, nnx.Optimizer(model, optax.adam(1e-3), wrt=nnx.Param)

    def step(model, optimizer, ids):
        optimizer.update(model, nnx.grad(lambda model: jnp.sum(model(ids) ** 2))(model))

    args = *nnx.eval_shape(build), arr(BATCH, LENGTH, dtype=jnp.int32)
    # The last product of a checkpointed block isn't needed again.
    blocks = block("blocks", 9, 9) if stacked else block("blocks/0", 3, 3) | block("blocks/1", 4, 3)
    assert matmuls(step, *args) == {"embed": 3 * dense(8, 50), **blocks}
    updates = count(step, *args).by_phase()["other"].by_scope()
    assert updates["embed"].transcendentals == 50 * WIDTH  # Adam's square roots


def test_nnx_state_split_from_its_graph(nnx):
    graph, state = nnx.split(nnx.eval_shape(lambda: nnx_model(nnx, stacked=False)))
    layers = matmuls(
        lambda state, ids: nnx.merge(graph, state)(ids), state, arr(1, 1, dtype="int32")
    )
    assert layers["blocks/1/attn/key"] == dense(8, 8, rows=1)


def test_equinox():
    eqx = pytest.importorskip("equinox")

    class Net(eqx.Module):
        up: eqx.nn.ConvTranspose1d
        cell: eqx.nn.GRUCell
        drop: eqx.nn.Dropout
        head: eqx.nn.MLP

        def __call__(self, x):
            xs = self.drop(self.up(x.T).T)
            return self.head(lax.scan(lambda h, x: (self.cell(x, h), None), jnp.zeros(6), xs)[0])

    def build(key):
        nn = eqx.nn
        up, head = nn.ConvTranspose1d(WIDTH, 5, 3, key=key), nn.MLP(6, 6, 6, 1, key=key)
        return Net(up, nn.GRUCell(5, 6, key=key), nn.Dropout(inference=True), head)

    net = eqx.filter_eval_shape(build, jax.random.key(0))
    forward = {
        "up": 3 * dense(8, 5),
        "cell": dense(5 + 6, 3 * 6, rows=BATCH * (LENGTH + 2)),
        "head/layers/0": dense(6, 6, rows=BATCH),
        "head/layers/1": dense(6, 6, rows=BATCH),
    }
    step = eqx.filter_jit(eqx.filter_value_and_grad(lambda net, x: jax.vmap(net)(x).sum()))
    expected = {name: flops * (2 if name == "up" else 3) for name, flops in forward.items()}
    assert matmuls(step, net, TOKENS) == expected
    assert matmuls(net, arr(LENGTH, WIDTH)) == {name: n // BATCH for name, n in forward.items()}


def test_a_model_that_the_function_closes_over():
    params = {"first": {"w": jnp.ones((8, 6))}, "second": {"w": jnp.ones((6, 4))}}
    layers = matmuls(lambda x: x @ params["first"]["w"] @ params["second"]["w"], TOKENS)
    assert layers == {"first": dense(8, 6), "second": dense(6, 4)}
