"""What an MFU leaves out, and the peak that it is set against."""

from functools import partial

import jax
import jax.numpy as jnp
import optax
import pytest
from jax.sharding import AbstractMesh, AxisType
from jax.sharding import PartitionSpec as P

from flopcount import count, utilisation
from flopcount.timing import ceilings

pytestmark = pytest.mark.filterwarnings("error::flopcount.FlopcountWarning")


def arr(*shape, dtype="float32"):
    return jax.ShapeDtypeStruct(shape, dtype)


PARAMS, BATCH = {"up": arr(256, 512), "down": arr(512, 256)}, arr(32, 256)
LAYER = 2 * 32 * 256 * 512


def loss(params, x):
    return jnp.mean((jnp.tanh(x @ params["up"]) @ params["down"]) ** 2)


@pytest.mark.parametrize("then_evaluates", [False, True])
def test_an_optimisers_products_are_the_hardwares_alone(then_evaluates):
    muon = optax.contrib.muon(1e-3)

    def step(params, state, x):
        updates, state = muon.update(jax.grad(loss)(params, x), state, params)
        params = optax.apply_updates(params, updates)
        return params, state, loss(params, x) if then_evaluates else None

    cost = count(step, PARAMS, jax.eval_shape(muon.init, PARAMS), BATCH)
    used = utilisation(cost, 1.0, 1000.0 * LAYER)
    assert used.mfu == pytest.approx((7 if then_evaluates else 5) / 1000)  # x has no gradient
    assert used.hfu > 10 * used.mfu


def test_work_on_an_optimisers_old_state_is_its_own():
    def step(params, basis, x):
        return jax.grad(loss)(params, x), basis @ basis

    assert count(step, PARAMS, arr(256, 256), BATCH).model_flops == 5 * LAYER


def test_a_network_that_is_guided_by_a_gradient_is_no_optimiser():
    def step(guide, params, x):
        return loss(params, x + jax.grad(loss, 1)(guide, x))

    assert count(step, PARAMS, PARAMS, BATCH).model_flops == (2 + 2 + 2) * LAYER


def test_every_step_of_a_scanned_loop_is_credited():
    def train(params, batches):
        def step(params, x):
            return jax.tree.map(jnp.subtract, params, jax.grad(loss)(params, x)), None

        return jax.lax.scan(step, params, batches)[0]

    assert count(train, PARAMS, arr(3, 32, 256)).model_flops == 3 * 5 * LAYER


def test_replicated_work_counts_once():
    mesh, rows = AbstractMesh((2, 4), ("data", "model"), (AxisType.Auto,) * 2), P("data")
    layer = jax.shard_map(jnp.matmul, mesh=mesh, in_specs=(rows, P()), out_specs=rows)
    used = utilisation(count(layer, BATCH, PARAMS["up"]), 1.0, float(LAYER))
    assert (used.mfu, used.hfu) == (1 / 8, 4 / 8)


@pytest.mark.parametrize("rows", [8192 - 64, 8192 + 64])
def test_each_product_is_set_against_the_peak_of_its_own_dtype(rows):
    def both(a, b, c):
        return jnp.dot(a, b, preferred_element_type="bfloat16"), c @ c

    narrow = [arr(m, 8192, dtype="float8_e4m3fn") for m in (rows, 8192)]
    cost = count(both, *narrow, arr(8192, 8192, dtype="bfloat16"))
    at_peak_s = 2 * 8192**2 * (rows / 1979e12 + 8192 / 989e12)
    used = utilisation(cost, 4e-3, "h100")
    assert used.mfu == pytest.approx(at_peak_s / 4e-3, rel=1e-3)
    assert used.mfu == pytest.approx(cost.model_flops / 4e-3 / used.peak_flops_per_s)


@pytest.mark.parametrize(("is_causal", "first"), [(True, "Causal MFU "), (False, "MFU 40")])
def test_the_causal_figure_leads_where_a_mask_hides_much(is_causal, first):
    q = arr(1, 1024, 4, 64)
    cost = count(partial(jax.nn.dot_product_attention, is_causal=is_causal), q, q, q)
    used = utilisation(cost, 1.0, 4 * 4 * 1024**2 * 64 / 0.4)
    assert used.mfu == pytest.approx(0.4)
    assert used.mfu_causal == pytest.approx(0.2 if is_causal else 0.4, rel=0.01)
    assert str(used).startswith(first)


def test_local_is_the_peak_that_is_measured_here(monkeypatch):
    monkeypatch.setattr(ceilings, "peak_flops_per_s", lambda dtype: 10.0 * LAYER)
    ceilings.local_peak.cache_clear()
    try:
        assert utilisation(count(jnp.matmul, BATCH, PARAMS["up"]), 0.5, "Local").mfu == 0.2
    finally:
        ceilings.local_peak.cache_clear()
