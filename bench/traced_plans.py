"""The plan of a zoo model's step, given as a function, over the plan of the model itself.

python -m bench.traced_plans development|held_out
"""

import argparse
import warnings

import numpy as np
from tabulate import tabulate

import flopcount
from flopcount.core.workload import Workload
from flopcount.models.catalogue import load
from flopcount.networks.steps import build_step

# The rules in trace/merging.py and trace/memory/ were written with these in view.
DEVELOPMENT = {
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
HELD_OUT = {
    "resnet101": 64,
    "resnext50_32x4d": 96,
    "vgg13_bn": 96,
    "densenet-bc-76-12": 256,
    "wrn-16-8": 512,
    "vit_t_16": 256,
    "vit_l_32": 128,
    "gpt2-medium": 4,
    "pythia-410m": 2,
    "qwen3-0.6b": 1,
    "gemma3-270m": 2,
    "qwen1.5-moe-a2.7b": 1,
}
SETS = {"development": DEVELOPMENT, "held_out": HELD_OUT}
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
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("models", choices=SETS)
    models = SETS[parser.parse_args().models]
    warnings.simplefilter("ignore", flopcount.FlopcountWarning)  # some don't fit
    cases = [(precision, device) for precision in ("bf16", "fp32") for device in DEVICES]
    found = {
        (name, mode): [ratios(name, batch, mode, *case) for case in cases]
        for name, batch in models.items()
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
