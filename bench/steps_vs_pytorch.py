"""Training steps beside eager channels-last PyTorch, interleaved in one process.

python -m bench.steps_vs_pytorch [--plain] [MODEL...]
"""

import argparse
from statistics import median

from flopcount.timing.allocator import keep_freed_memory

TARGETS = {"densenet-bc-40-12": 0.9, "resnet18": 1.15, "vit_t_16": 1.0}  # on an AMD EPYC
BATCHES = {"densenet-bc-40-12": 50, "resnet18": 16, "vit_t_16": 8}


def compare(name, with_plain):
    from bench import torch_models
    from flopcount.core.workload import Workload
    from flopcount.models.arithmetic.model_cost import count_params
    from flopcount.models.catalogue import load
    from flopcount.networks.steps import build_step
    from flopcount.timing.statistics import median_interval
    from flopcount.timing.subject import jitted, plain
    from flopcount.timing.timer import time_interleaved

    model, batch = load(name, classes=100), BATCHES[name]
    peer = {
        "densenet-bc-40-12": lambda: torch_models.densenet_bc(40, 12, 100),
        "resnet18": lambda: torch_models.resnet18(100),
        "vit_t_16": lambda: torch_models.Vit(12, 192, 3, 16, 224, 100),
    }[name]()
    assert sum(p.numel() for p in peer.parameters()) == count_params(model)

    subjects = [
        plain(torch_models.training_step(peer, batch, model.input_shape[0], model.optimizer))
    ]
    variants = {"flopcount": "cpu", **({"untuned JAX": "cuda"} if with_plain else {})}
    for platform in variants.values():
        step = build_step(model, Workload(batch=batch), platform=platform)
        subjects.append(jitted(step.fn, *step.make_args(), donate_argnums=step.donate_argnums))
    theirs, *ours = time_interleaved(subjects, max_time_s=60, enough=lambda _: False)

    print(f"{name}, batch {batch}, on {theirs.device}: PyTorch {theirs.median_s * 1e3:.0f} ms")
    for label, timing in zip(variants, ours, strict=True):
        ratios = [a / b for a, b in zip(timing.samples_s, theirs.samples_s, strict=True)]
        low, high = median_interval(ratios)
        print(
            f"  {label}: {timing.median_s * 1e3:.0f} ms, {median(ratios):.2f}× PyTorch "
            f"({low:.2f} to {high:.2f}; target {TARGETS[name]}), "
            f"compiled in {timing.compile_s:.1f} s"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=BATCHES, help=", ".join(BATCHES))
    parser.add_argument("--plain", action="store_true", help="also time the GPU and TPU code")
    options = parser.parse_args()
    keep_freed_memory()  # for PyTorch as much as for JAX
    for name in options.models:
        compare(name, options.plain)
