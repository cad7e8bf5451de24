"""Whether the kernels and the training steps give the right results on this device.

python3 -m bench.checks [--save FILE.jsonl]
"""

import sys
from functools import partial

import jax
import numpy as np

from flopcount.cli.main import script
from flopcount.core.machine import device_label
from flopcount.core.options import Command
from flopcount.core.workload import Workload
from flopcount.data.dataset import Split
from flopcount.kernels.kernel import Samples
from flopcount.kernels.registry import KERNELS
from flopcount.models.catalogue import load
from flopcount.models.zoo import decoder, vit
from flopcount.networks.steps import build_step
from flopcount.report.views.checks import CheckResult

_UPDATES = 3
# Accelerators multiply float32 in 11 bits or fewer, so agreement is only as close as that allows.
_LOSS_TOLERANCE, _FALL_TOLERANCE = 0.01, 0.15

MODELS = {
    "densenet-bc-10-12": partial(load, "densenet-bc-10-12"),
    "a one-block ViT": partial(vit.vit, "vit", vit.VitShape(1, 64, 2, 128, 8), 32, classes=10),
    "a one-block decoder": partial(
        decoder.decoder, "decoder", decoder.DecoderShape(1, 64, 4, 128, 256, 32, kv_heads=2)
    ),
}


def check_kernel(kernel):
    """On images that aren't square, in a batch that no tile divides."""
    images = np.random.default_rng(0).integers(256, size=(67, 30, 37, 3), dtype=np.uint8)
    problem = kernel.mismatch(kernel.call(Samples(Split(images), classes=10, batch=len(images))))
    return not problem, problem or "matches NumPy"


def check_step(build_model):
    """This device's own step against the portable one, run on the CPU."""
    model = build_model()
    losses = _losses(model, platform=None)
    with jax.default_device(jax.devices("cpu")[0]):
        expected = _losses(model, platform="cuda")
    fall, expected_fall = losses[0] - losses[-1], expected[0] - expected[-1]
    agrees = np.allclose(losses, expected, rtol=_LOSS_TOLERANCE)
    learns = fall > 0 and np.isclose(fall, expected_fall, rtol=_FALL_TOLERANCE)
    detail = (
        f"loss {losses[0]:.4f} falls by {fall:.4f}; expected {expected[0]:.4f}, {expected_fall:.4f}"
    )
    return bool(agrees and learns), detail


def _losses(model, platform):
    step = build_step(model, Workload(batch=16), platform=platform)
    state, frozen, batch, rates = step.make_args()
    rates = rates * (30 if model.optimizer == "sgd" else 1)  # for a fall well above rounding
    update = jax.jit(step.fn)
    losses = []
    for _ in range(_UPDATES + 1):
        state, loss = update(state, frozen, batch, rates)
        losses.append(float(loss))
    return losses


class Checks(Command):
    """Whether the kernels and the training steps give the right results on this device."""

    example = "python3 -m bench.checks --save results.jsonl"

    def run(self, progress):
        checks = {name: partial(check_kernel, kernel) for name, kernel in KERNELS.items()}
        checks |= {f"training {name}": partial(check_step, build) for name, build in MODELS.items()}
        device = device_label(jax.local_devices()[0])
        for done, (name, check) in enumerate(checks.items()):
            progress(f"checking {name}", done, len(checks))
            try:
                passed, detail = check()
            except Exception as error:  # on a new device anything may fail, and the rest must go on
                passed, detail = False, f"{type(error).__name__}: {error}"[:500]
            yield CheckResult(name=name, device=device, passed=passed, detail=detail)

    def fails(self, result):
        return not result.passed


if __name__ == "__main__":
    sys.exit(script("checks", Checks))
