"""What is alive at the peak, and the habits of the GPU compiler that decide it."""

import jax
import jax.numpy as jnp
import optax
import pytest
from jax import lax
from jax.ad_checkpoint import checkpoint_name

from bench import count_memory
from flopcount import count, estimate
from flopcount.core.peak import by_kind
from tests.trace.count_cases import arr
from tests.trace.sharded.programs import mesh_of, on

MIB = 2**20


def adam_step(layers, rows, width, wrap=lambda block: block, batch_like=arr):
    optimiser = optax.adam(1e-3)
    weights = {f"layer{at}": {"w": arr(width, width)} for at in range(layers)}

    def loss(weights, x):
        for layer in weights.values():
            x = wrap(lambda w, x: jnp.tanh(x @ w))(layer["w"], x)
        return jnp.square(x).sum()

    def step(weights, state, x):
        updates, state = optimiser.update(jax.grad(loss)(weights, x), state)
        return optax.apply_updates(weights, updates), state

    state = jax.eval_shape(optimiser.init, weights)
    return jax.jit(step, donate_argnums=(0, 1)), weights, state, batch_like(rows, width)


def test_the_peak_is_explained_by_kind_layer_and_line():
    cost = count(*adam_step(4, 16384, 256))
    matrix, stream, held = MIB // 4, 16 * MIB, by_kind(cost.memory)
    assert (held["weights"], held["optimizer"], held["inputs"]) == (
        4 * matrix,
        8 * matrix + 4,
        stream,
    )
    assert 3 * stream <= held["activations"] <= 4 * stream  # one for each layer, but maybe the last
    assert sum(held.values()) == cost.peak_memory_bytes
    saved = [each for each in cost.memory if each.kind == "activations"]
    assert {each.source.rpartition(":")[0] for each in saved} == {__file__}
    assert cost.by_scope()["layer1"].peak_memory_bytes >= 3 * matrix
    assert max(sum(each.bytes) for each in cost._timeline) == cost.peak_memory_bytes


def test_the_scopes_hold_the_whole_peak_even_what_nothing_reads():
    cost = count(jax.named_scope("a")(lambda x, unread: x @ x), arr(512, 512), arr(512, 512))
    peaks = {name: part.peak_memory_bytes for name, part in cost.by_scope().items()}
    assert peaks == {"a": 2 * MIB, "": MIB}


def test_a_weight_is_updated_before_the_next_gradient_is_made():
    cost = count(*adam_step(8, 1, 512))
    assert cost.peak_memory_bytes == pytest.approx((3 * 8 + 1) * MIB, rel=0.01)


def test_a_softmax_keeps_its_scores_and_not_their_wider_exponentials():
    def loss(q, v):
        for _ in range(6):
            q = jax.nn.softmax((q @ q.T).astype("float32")).astype(q.dtype) @ v
        return q.astype("float32").sum()

    x = arr(4096, 8, dtype=jnp.bfloat16)
    scores = 32 * MIB  # each layer keeps them and its probabilities, or the gradient of those
    assert count(jax.grad(loss, (0, 1)), x, x).peak_memory_bytes == pytest.approx(
        12 * scores, rel=0.02
    )


def test_a_max_pools_gradient_writes_out_where_each_maximum_was():
    """The input, its gradient and, in a quarter as many places, a value and four coordinates."""

    def pooled(x):
        return lax.reduce_window(x, -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID").sum()

    cost = count(jax.grad(pooled), arr(16, 64, 64, 16))
    assert cost.peak_memory_bytes == pytest.approx((2 + 5 / 4) * 4 * MIB, rel=0.01)


def test_a_residual_stream_is_stored_once_and_not_summed_again_from_its_terms():
    """The input, the stream, a layer's activation and its product, however many layers."""

    def network(x, w):
        for _ in range(6):
            x = x + jax.nn.relu(x) @ w
        return x.sum()

    peak = count(network, arr(4096, 64), arr(64, 64)).peak_memory_bytes
    assert peak == pytest.approx(4 * MIB, rel=0.01)


@pytest.mark.parametrize("devices", [1, 4])
def test_a_tpu_stores_no_activation_that_a_product_can_make_as_it_reads(devices):
    """A GPU keeps eight products and their ReLUs. Both hold the input and some gradients."""

    def loss(weights, x):
        for w in weights:
            x = jax.nn.relu(x @ w)
        return jnp.square(x).sum()

    x = on(mesh_of(data=devices), (4096 * devices, 64), "data")
    cost = count(jax.grad(loss), [arr(64, 64)] * 8, x)
    assert 9 * MIB < estimate(cost, "tpu-v5e").memory_bytes < 11.5 * MIB
    assert estimate(cost, "h100").memory_bytes > 15 * MIB


def test_a_rematerialised_scan_is_near_the_compilers():
    def loss(rate, x):
        step = jax.checkpoint(lambda x, _: (x + jnp.sin(rate * x), None))
        block = jax.checkpoint(lambda x: lax.scan(step, x, length=50)[0])
        for _ in range(10):
            x = block(x)
        return x.sum()

    fn, args = jax.jit(jax.grad(loss)), (arr(), arr(64, 64))
    theirs = count_memory.xla_memory(fn.lower(*args).compile())
    assert count(fn, *args).peak_memory_bytes == pytest.approx(theirs, rel=0.25)


@pytest.mark.parametrize("devices", [1, 4])
def test_what_is_offloaded_is_not_the_devices(devices):
    """32 activations of 8 MiB go to the host, and one at a time comes back."""

    def cost(policy):
        def layer(x, w):
            return jnp.tanh(checkpoint_name(x @ w[0], "wide")) @ w[1], None

        def loss(weights, x):
            return lax.scan(jax.checkpoint(layer, policy=policy), x, weights)[0].sum()

        x = on(mesh_of(data=devices), (2048 * devices, 64), "data")
        return count(jax.grad(loss), (arr(32, 64, 1024), arr(32, 1024, 64)), x)

    policies = jax.checkpoint_policies
    kept = cost(policies.save_only_these_names("wide"))
    sent = cost(
        policies.save_and_offload_only_these_names(
            names_which_can_be_saved=[],
            names_which_can_be_offloaded=["wide"],
            offload_src="device",
            offload_dst="pinned_host",
        )
    )
    assert 240 * MIB <= kept.peak_memory_bytes - sent.peak_memory_bytes <= 264 * MIB
    assert "host" in str(estimate(sent, "h100").assumptions)


def test_a_device_without_room_does_not_hold_gradients_back():
    """Held back, each of 24 layers keeps 0.5 GiB of input and as much of gradient to the end."""
    mesh = mesh_of(data=8)
    step = adam_step(24, 2**20, 1024, jax.checkpoint, batch_like=lambda *x: on(mesh, x, "data"))
    cost = count(*step)
    roomy, tight = (estimate(cost, device) for device in ("h100", "l4"))
    assert roomy.memory_bytes == cost.peak_memory_bytes == pytest.approx(24.5 * 2**30, rel=0.05)
    assert tight.memory_bytes == pytest.approx(13.5 * 2**30, rel=0.05)
    assert tight.fits
    assert "give that up" in str(tight.assumptions)
