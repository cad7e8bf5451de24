import jax
import jax.numpy as jnp
import pytest
from jax.sharding import AbstractMesh, NamedSharding
from jax.sharding import PartitionSpec as P

import flopcount

WIDTH = 8192


def array(mesh, shape, *spec):
    return jax.ShapeDtypeStruct(shape, "bfloat16", sharding=mesh and NamedSharding(mesh, P(*spec)))


def product(mesh, rows):
    return flopcount.count(
        jnp.matmul, array(mesh, (rows, WIDTH), "data"), array(mesh, (WIDTH,) * 2)
    )


@pytest.fixture(scope="module")
def over_eight():
    return product(AbstractMesh((8,), ("data",)), 2**22)


def test_each_device_holds_and_does_an_eighth(over_eight):
    """64 GiB in and 64 GiB out over 8 devices is 16 GiB on each, beside 128 MiB of weights."""
    guess = flopcount.estimate(over_eight, "h100")
    alone = flopcount.estimate(product(None, 2**19), "h100")
    assert (guess.memory_bytes, guess.fits, guess.devices) == (16 * 2**30 + 2**27, True, 8)
    assert guess.step_s == pytest.approx(alone.step_s)
    assert guess.mfu == pytest.approx(2 * 2**22 * WIDTH**2 / (guess.step_s * 8 * 989e12), rel=1e-3)
    assert not any("as if on one" in note for note in guess.assumptions)


def test_utilisation_is_of_the_whole_mesh_by_default(over_eight):
    flops = 2 * 2**22 * WIDTH**2
    assert flopcount.utilisation(over_eight, 1, flops / 2).mfu == 1 / 4
    assert flopcount.utilisation(over_eight, 1, flops / 2, devices=16).mfu == 1 / 8


def test_half_of_a_tpu_v3_has_half_of_its_memory_and_speed(over_eight):
    guess = flopcount.estimate(over_eight, "tpu-v3")
    assert not guess.fits  # in 16 GiB, though the chip has 32
    assert guess.step_s > 2 * 2**19 * WIDTH**2 / (123e12 / 2)


def test_this_machine_does_the_work_of_every_device(over_eight):
    guess = flopcount.estimate(over_eight, "local")
    assert guess.step_s > 2 * 2**22 * WIDTH**2 / 2e11  # the made-up rate in bfloat16
    assert any("as if on one" in note for note in guess.assumptions)


def test_replicated_work_earns_no_mfu():
    idle = flopcount.estimate(product(AbstractMesh((2, 4), ("data", "model")), 2**15), "h100")
    alone = flopcount.estimate(product(None, 2**14), "h100")
    assert idle.mfu == pytest.approx(alone.mfu / 4)


def test_a_sum_is_slower_along_the_first_axis_than_along_the_last():
    """Nothing hides it. Each device sends 2 × 7/8 GiB, at 450 GB/s at best, or 50 between hosts."""
    mesh = AbstractMesh((8, 8), ("outer", "inner"))

    def summed_over(axis):
        fn = jax.shard_map(
            lambda x: jax.lax.psum(x, axis), mesh=mesh, in_specs=P(axis), out_specs=P()
        )
        return flopcount.estimate(flopcount.count(fn, array(mesh, (8, 2**29), axis)), "h100")

    for axis, best_rate in (("inner", 450e9), ("outer", 50e9)):
        guess, least = summed_over(axis), 2 * 7 / 8 * 2**30 / best_rate
        assert least < guess.time_breakdown["communication"] < 1.6 * least
        assert sum(guess.time_breakdown.values()) == pytest.approx(guess.step_s)
        assert any("other hosts" in note for note in guess.assumptions) == (axis == "outer")


def test_groups_that_straddle_hosts_are_owned_up_to():
    guess = flopcount.estimate(product(AbstractMesh((8, 3), ("data", "model")), 2**10), "h100")
    assert any("straddle" in note for note in guess.assumptions)


def test_transfers_to_the_host_are_named_as_untimed():
    def there_and_back(x):
        away = jax.device_put(2 * x, jax.memory.Space.Host)
        return 3 * jax.device_put(away, jax.memory.Space.Device)

    guess = flopcount.estimate(flopcount.count(there_and_back, array(None, (2**29,))), "h100")
    assert any("2.00 GiB to and from its host" in note for note in guess.assumptions)
