import jax
import jax.numpy as jnp
import pytest

import flopcount


def cost_of(fn, dtype, arguments):
    return flopcount.count(fn, *[jax.ShapeDtypeStruct((8192, 8192), dtype)] * arguments)


def test_a_large_matmul_takes_about_what_was_measured():
    guess = flopcount.estimate(cost_of(jnp.matmul, "bfloat16", 2), device="H100")
    best_published = 2 * 8192**3 / 794.5e12
    assert best_published < guess.step_s < 1.3 * best_published
    assert guess.step_s_low < guess.step_s < guess.step_s_high
    assert (guess.memory_bytes, guess.fits) == (3 * 2 * 8192**2, True)


def test_elementwise_work_is_bound_by_bandwidth_and_fused():
    guess = flopcount.estimate(cost_of(lambda x: jnp.tanh(2 * x + 1), "float32", 1), "a100-80gb")
    one_read_and_write = 2 * 4 * 8192**2 / 2039e9
    assert one_read_and_write < guess.step_s < 2.5 * one_read_and_write


def test_float32_on_a_tpu_is_a_stated_assumption():
    guess = flopcount.estimate(cost_of(jnp.matmul, "float32", 2), "tpu-v5e")
    assert any("bf16 rate" in note for note in guess.assumptions)


def test_bad_input():
    cost = cost_of(jnp.matmul, "bfloat16", 2)
    with pytest.raises(flopcount.FlopcountError, match="it has fp32, fp16"):
        flopcount.estimate(cost, "t4")
    with pytest.raises(flopcount.FlopcountError, match="needs what count returns"):
        flopcount.estimate(jnp.matmul, "t4")
