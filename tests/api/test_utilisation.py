import pytest

from flopcount import Cost, FlopcountError, FlopcountWarning, utilisation
from flopcount.core.cost import Op


def step(dtype="bfloat16"):
    def products(phase, flops):
        return Op("dot_general", "matmul", dtype, flops, flops, phase=phase, repeat=10**12)

    router = Op("dot_general", "matmul", "float32", 2, 2)
    return Cost(
        (router, products("forward", 100), products("recompute", 100), products("backward", 200))
    )


def test_recomputation_counts_for_the_hardware_and_not_for_the_model():
    used = utilisation(step(), 2.0, 100e12, devices=4)
    assert (used.mfu, used.hfu) == pytest.approx((3 / 8, 4 / 8))
    assert "MFU 37.5%, HFU 50.0%" in str(used)
    assert "masked" in used.attention


def test_a_devices_peak_is_that_of_the_main_dtype():
    # NVIDIA's data sheet for the H100 SXM, without sparsity.
    assert utilisation(step(), 1, "H100").peak_flops_per_s == pytest.approx(989e12, rel=0.001)
    fp8 = utilisation(step("float8_e4m3fn"), 1, "h100")
    assert fp8.peak_flops_per_s == pytest.approx(1979e12, rel=0.001)


def test_more_than_the_peak_is_suspect():
    with pytest.warns(FlopcountWarning, match="block_until_ready"):
        utilisation(step(), 1e-5, "h100")


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((step(), 0, "h100"), "step_s"),
        ((step(), float("nan"), "h100"), "step_s"),
        ((step(), 1, "h1000"), "did you mean"),
        ((step(), 1, -5.0), "peak"),
        ((step(), 1, "h100", 1.5), "whole number"),
        ((10**12, 1, "h100"), "needs a Cost"),
    ],
)
def test_bad_input(args, message):
    with pytest.raises(FlopcountError, match=message):
        utilisation(*args)


def test_a_chip_that_jax_shows_as_two_devices_has_half_its_peak_in_each():
    # Google gives 123 TFLOP/s for a v3 chip, and jax.device_count() is 8 on four of them.
    assert utilisation(step(), 1, "tpu-v3", devices=8).peak_flops_per_s == 4 * 123e12
