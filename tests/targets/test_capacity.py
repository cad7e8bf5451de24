from types import SimpleNamespace

import jax
import pytest

from flopcount.core.errors import InputError
from flopcount.networks.steps import Runnable
from flopcount.targets.capacity import Room, device_memory, require_compiled_room, require_room

CARD = Room("the card", 4 * 2**30)  # of which 3 GiB may be planned for


def needed(batch):
    return 2**30 + batch * 2**24


def test_a_job_that_fits_passes():
    assert require_room("net", 128, needed, CARD) is None
    assert require_room("net", 10**9, needed, Room("unknown", None)) is None


@pytest.mark.parametrize("batch", [129, 256, 10**9])
def test_the_refusal_names_a_batch_that_fits(batch):
    with pytest.raises(InputError, match=r"the card has room for 3.00 GiB.*--batch 128 would fit"):
        require_room("net", batch, needed, CARD)


def test_weights_too_large_for_any_batch():
    with pytest.raises(InputError, match=r"net at batch 8 needs about 1.00 TiB.*no batch size"):
        require_room("net", 8, lambda _: 2**40, CARD)
    with pytest.raises(InputError, match=r"^f needs about 1.00 TiB.*4.00 GiB$"):
        require_room("f", None, lambda _: 2**40, CARD)


def test_the_suggestion_allows_for_what_the_compiler_adds():
    with pytest.raises(InputError, match="--batch 32 would fit"):
        require_room("net", 256, needed, CARD._replace(slack=4))


def test_near_the_limit_the_compiler_is_asked():
    gibibyte = jax.ShapeDtypeStruct((64, 2**22), "float32")

    def check(fn):
        step = Runnable(fn, (gibibyte,), make_args=None)
        require_compiled_room("net", 64, lambda n: n * 2**24, lambda: step, CARD._replace(slack=4))

    check(lambda x: -x)
    with pytest.raises(InputError, match=r"needs about 4.00 GiB.*--batch 32 would fit"):
        check(lambda x: (x + 1, x + 2, x + 3))


def test_what_jax_takes_of_a_gpu_is_not_cut_down_again(monkeypatch):
    gpu = SimpleNamespace(
        platform="gpu", device_kind="GPU", memory_stats=lambda: {"bytes_limit": 60 * 2**30}
    )
    monkeypatch.setattr(jax, "local_devices", lambda: [gpu])
    assert device_memory().holds(56 * 2**30)
    assert not device_memory().holds(60 * 2**30)
