"""The plan of a zoo model's step, given as a function, over the plan of the model itself.

python -m bench.traced_plans
"""

import warnings

import numpy as np
from tabulate import tabulate

import flopcount
from flopcount.core.workload import Workload
from flopcount.models.catalogue import load
from flopcount.networks.steps import build_step

# The rules in trace/merging.py were written with the first seven in view, and not the others.
MODELS = {
    "gpt2": 8,
    "llama3-1b": 1,
    "resnet50": 128,
    "densenet121": 64,
    "vgg16": 64,
    "vit_b_16": 64,
    "mlp": 4096,
    "gpt2-large": 4,
    "llama2-7b": 1,
    "resnet18": 256,
    "wrn-28-10": 128,
    "vit_s_32": 256,
    "vae": 2048,
}
DEVICES = {"h100": "cuda", "tpu-v5e": "tpu"}


def ratios(name, batch, mode, precision, device):
    step = build_step(load(name), Workload(mode, batch, precision), platform=DEVICES[device])
    same = {"device": device, "devices": 1, "mode": mode}
    (traced,) = flopcount.plan((step.jitted(), step.abstract_args), **same)
    layout = {"batch": batch, "micro_batch": batch, "remat": "none", "attention": "plain"}
    (zoo,) = flopcount.plan(name, precision=precision, **same, **layout)
    assert (traced.matmul_flops, traced.batch) == (zoo.matmul_flops, zoo.batch)
    return traced.step_s / zoo.step_s, traced.memory_bytes / zoo.memory_bytes


def main() -> None:
    warnings.simplefilter("ignore", flopcount.FlopcountWarning)  # some don't fit
    cases = [(precision, device) for precision in ("bf16", "fp32") for device in DEVICES]
    found = {
        (name, mode): [ratios(name, batch, mode, *case) for case in cases]
        for name, batch in MODELS.items()
        for mode in ("train", "infer")
    }
    for index, what in enumerate(("time", "memory")):
        lines = [(*key, *(pair[index] for pair in pairs)) for key, pairs in found.items()]
        print(tabulate(lines, (what, "", *map(" ".join, cases)), floatfmt=".2f"))
        every = np.array([line[2:] for line in lines])
        off = np.abs(every - 1)
        print(
            f"median ratio {np.median(every):.2f}; off by {np.median(off):.1%} at the median and "
            f"{np.quantile(off, 0.9):.1%} at the 90th percentile; {np.mean(off <= 0.05):.0%} are "
            "within the target of 5%\n"
        )


if __name__ == "__main__":
    main()
