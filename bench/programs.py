"""Every kernel, a step of each zoo family, and what `make accelerator` runs, ready to compile."""

from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from bench import checks, matmuls
from flopcount.calibration.microbenchmarks import Scale, microbenchmarks
from flopcount.core.workload import STAGES, Workload
from flopcount.data.dataset import Split
from flopcount.freezing.sampling import StageSample
from flopcount.freezing.zoo_trainee import ZooTrainee
from flopcount.kernels.kernel import Samples, bytes_in
from flopcount.kernels.registry import KERNELS
from flopcount.models.arithmetic.model_cost import model_cost
from flopcount.models.catalogue import load
from flopcount.targets.programs import lowered_step, on_one_device
from flopcount.timing import ceilings

_KERNEL_BATCH = 8192
_ON_AN_ACCELERATOR = Scale(8, 4)
# Of each family, and mostly at other sizes than the memory model was developed on.
_ZOO = {
    "resnet34": 96,
    "resnext101_32x8d": 16,
    "wide_resnet50_2": 48,
    "densenet121": 32,
    "vgg16": 48,
    "vgg11_bn": 96,
    "vit_t_16": 128,
    "vit_s_32": 256,
    "densenet-bc-22-24": 128,
    "wrn-16-8": 256,
    "mlp": 1024,
    "vae": 128,
    "gpt2-medium": 2,
    "llama3-3b": 1,
}
_SEQ_LEN = {"llama3-3b": 1024}
_STEPS = {"mlp": 128, "densenet-bc-40-12": 128, "resnet18": 128, "vit_s_16": 128, "gpt2": 8}


class Case(NamedTuple):
    name: str
    program: partial
    our_bytes: int | None = None  # the counted peak, where that is on trial
    batch_bytes: int | None = None  # of a preprocessing kernel's input


def kernels():
    for name, kernel in KERNELS.items():
        batch_bytes = _KERNEL_BATCH * sum(map(bytes_in, _call(name).batched.values()))
        yield Case(name, partial(_kernel, name), batch_bytes=kernel.reads_data and batch_bytes)


def zoo():
    for at, (name, batch) in enumerate(_ZOO.items()):
        model = load(name, seq_len=_SEQ_LEN.get(name))
        yield _step(model, Workload("train", batch, ("fp32", "bf16")[at % 2]))
        yield _step(model, Workload("infer", batch, ("bf16", "fp32")[at % 2]))


def tiny_steps():
    return (_step(build(), Workload(batch=16), counted=False) for build in checks.MODELS.values())


def densenet():
    model = load("densenet-bc-76-12", classes=100)
    stages = StageSample.choose(ZooTrainee(model, Workload(batch=50)), 3).stages
    return (_step(model, Workload(batch=50, frozen=frozen)) for frozen in stages)


def products():
    for precision, dtype in matmuls.DTYPES.items():
        for shape in matmuls.SHAPES:
            program = partial(on_one_device, ceilings.product, shape.operands(dtype))
            yield Case(f"{precision} {'×'.join(map(str, shape))}", program)


def layers():
    yield _step(load("wrn-10-2"), Workload(batch=64), counted=False)


def calibration():
    for at, each in enumerate(microbenchmarks(_ON_AN_ACCELERATOR)):
        yield Case(each.name, partial(_microbenchmark, at))


def steps():
    return (_step(load(name), Workload(batch=size), counted=False) for name, size in _STEPS.items())


def serving():
    model = load("gpt2", seq_len=256)
    return (_step(model, Workload(stage, 8, "bf16", context=512)) for stage in STAGES)


def _step(model, workload, counted=True):
    name = f"{model.name} {workload.mode} {workload.precision} batch {workload.batch}"
    name += f" frozen {workload.frozen}" if workload.frozen else ""
    our_bytes = model_cost(model, workload).peak_memory_bytes if counted else None
    return Case(name, partial(lowered_step, model, workload, {}), our_bytes)


def _call(name):
    return KERNELS[name].call(Samples(Split(np.zeros((1, 32, 32, 3), np.uint8)), 10, batch=1))


def _kernel(name, devices):
    call = _call(name)
    fn = jax.jit(KERNELS[name].bound(call))
    return on_one_device(fn, [call.abstract(_KERNEL_BATCH).arrays], devices)


def _microbenchmark(at, devices):
    each = microbenchmarks(_ON_AN_ACCELERATOR)[at]
    return on_one_device(each.fn, each.args, devices)


# All but the zoo bear the names of the parts of `make accelerator` that run them.
GROUPS = {
    "kernels": kernels,
    "checks": tiny_steps,
    "densenet": densenet,
    "matmuls": products,
    "layers": layers,
    "calibrate": calibration,
    "steps": steps,
    "serving": serving,
    "zoo": zoo,
}
