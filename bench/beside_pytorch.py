"""The DenseNet step and the image kernels beside PyTorch, eager and compiled, on this device.

    python3 -m bench.beside_pytorch [--save FILE.jsonl]

Both sides queue their calls and wait for the last, as a training loop does, and take turns.
"""

import sys
from functools import cache, partial
from importlib.util import find_spec
from statistics import median
from time import perf_counter

import jax

from flopcount.cli.main import script
from flopcount.core.errors import InputError
from flopcount.core.options import Command
from flopcount.core.workload import Workload
from flopcount.kernels.registry import KERNELS
from flopcount.models.catalogue import load
from flopcount.networks.steps import build_step
from flopcount.report.views.pytorch import PyTorchResult
from flopcount.timing.compiling import lower
from flopcount.timing.executables import compile_or_load
from flopcount.timing.statistics import median_interval
from flopcount.timing.subject import Subject, training_loop
from flopcount.timing.timer import time_interleaved

DEPTH, GROWTH, CLASSES, BATCH = 40, 12, 100, 50
KERNEL_BATCH = 8192
_STEP_S, _KERNEL_S = 3, 0.4
_WARM_UP_CALLS = 3  # PyTorch compiles in the first, and records CUDA graphs in the next two


def queued(fn, wait, shortest_sample_s=0.01):
    def run(calls):
        start = perf_counter()
        for _ in range(calls):
            result = fn()
        wait(result)
        return perf_counter() - start

    run(_WARM_UP_CALLS)
    return Subject(run, "", shortest_sample_s=shortest_sample_s)


@cache
def own_step():
    step = build_step(load(f"densenet-bc-{DEPTH}-{GROWTH}", classes=CLASSES), Workload(batch=BATCH))
    executable = compile_or_load(lower(step.jitted(), step.abstract_args))
    return training_loop(executable, *step.make_args())


@cache
def own_kernel(name):
    from bench.kernels_vs_peers import call_of

    call = call_of(name, KERNEL_BATCH)
    kernel, arrays = jax.jit(KERNELS[name].bound(call)), jax.device_put(call.arrays)
    return call, queued(partial(kernel, arrays), jax.block_until_ready)


def compared(own, peer, max_time_s):
    ours, theirs = time_interleaved([own, peer], max_time_s)
    ratios = [b / a for a, b in zip(ours.samples_s, theirs.samples_s, strict=True)]
    return {
        "jax_s": ours.median_s,
        "pytorch_s": theirs.median_s,
        "speedup": median(ratios),
        "speedup_ci": median_interval(ratios),
    }


class BesidePyTorch(Command):
    """The DenseNet step and the image kernels beside PyTorch."""

    example = "python3 -m bench.beside_pytorch --save results.jsonl"

    def run(self, progress):
        if not _pytorch_runs_here():
            raise InputError("no PyTorch for this device is installed")
        import torch

        from bench import torch_kernels, torch_models

        device = {"gpu": "cuda", "cpu": "cpu"}[jax.default_backend()]
        torch.backends.cudnn.benchmark = True  # as XLA autotunes,
        torch.set_float32_matmul_precision("high")  # and multiplies in TF32

        def wait(_):
            torch.get_device_module(device).synchronize()

        for mode in ("eager", "compiled"):
            compiled = torch.compile if mode == "compiled" else lambda fn, **_: fn
            about = {"device": own_step().device, "pytorch": f"{torch.__version__}, {mode}"}
            progress(f"timing the step beside {mode} PyTorch", 0, 1)
            network = torch_models.densenet_bc(DEPTH, GROWTH, CLASSES)
            with_graphs = partial(compiled, mode="reduce-overhead")
            step = torch_models.training_step(network, BATCH, 32, "sgd", device, with_graphs)
            times = compared(own_step(), queued(step, wait, own_step().shortest_sample_s), _STEP_S)
            yield PyTorchResult(name=f"densenet-bc-{DEPTH}-{GROWTH}", batch=BATCH, **about, **times)
            for done, name in enumerate(torch_kernels.TORCH):
                progress(f"timing {name} beside {mode} PyTorch", done, len(torch_kernels.TORCH))
                call, own = own_kernel(name)
                peer = queued(torch_kernels.checked_peer(name, call, device, compiled), wait)
                yield PyTorchResult(
                    name=name, batch=KERNEL_BATCH, **about, **compared(own, peer, _KERNEL_S)
                )


def _pytorch_runs_here():
    if find_spec("torch") is None or jax.default_backend() == "tpu":
        return False
    import torch

    return jax.default_backend() == "cpu" or torch.cuda.is_available()


if __name__ == "__main__":
    sys.exit(script("pytorch", BesidePyTorch))
