"""Calibrated predictions beside measured times and XLA's memory figures, on this machine.

    python -m bench.local_model [--seed N] [--each N] [functions] [zoo]

It calibrates into a folder of its own, predicts every case from its shapes, and only then times
them. The model's form was chosen on the functions of seeds 0 to 2, so any other is held out.
"""

import argparse
import os
import tempfile
from collections import defaultdict
from statistics import median

import jax
import numpy as np
from tabulate import tabulate

import flopcount
from bench.count_memory import xla_memory
from bench.local_model import functions, models
from flopcount.calibration.command import CalibrateCommand
from flopcount.calibration.measuring import local_calibration
from flopcount.core import units
from flopcount.core.progress import no_progress
from flopcount.timing.allocator import keep_freed_memory
from flopcount.timing.subject import jitted
from flopcount.timing.timer import time_interleaved

TIME_TARGET, MEMORY_TARGET, CALIBRATION_TARGET_S = 0.2, 0.15, 90
_SECONDS_A_CASE = 0.25


def function_cases(seed, each):
    rng = np.random.default_rng(seed)

    def draw(like):
        return (rng.random(like.shape, np.float32) - 0.5) / 8

    for case in functions.cases(seed, each):
        cost = flopcount.count(case.fn, *case.args)
        yield case.family, case.name, cost, jitted(case.fn, *jax.tree.map(draw, case.args))


def zoo_cases():
    for family, name, step in models.steps():
        args = step.make_args()
        subject = jitted(step.fn, *args, donate_argnums=step.donate_argnums, consume=True)
        donating = step.jitted()
        yield family, name, flopcount.count(donating, *step.abstract_args), subject


def compare(name, cost, subject):
    """The time, memory and compile time as predicted over found, and whether the range holds."""
    guess = flopcount.estimate(cost, "local")
    seconds = time_interleaved([subject], _SECONDS_A_CASE)[0].median_s
    ratios = (
        guess.step_s / seconds,
        guess.memory_bytes / xla_memory(subject.compiled),
        local_calibration().compile_seconds(cost) / subject.compile_s,
    )
    errors = "time {:+.0%}, memory {:+.0%}, compiling {:+.0%}".format(*(r - 1 for r in ratios))
    print(f"{name}: {units.duration(seconds)}; {errors}", flush=True)
    return (*ratios, guess.step_s_low <= seconds <= guess.step_s_high)


def summary(family, results):
    *ratios, covered = zip(*results, strict=True)
    time, memory, compiling = ([abs(ratio - 1) for ratio in each] for each in ratios)
    shares = [
        median(time),
        np.quantile(time, 0.9),
        np.mean(covered),
        *map(median, (memory, compiling)),
    ]
    return [family, len(results), *(f"{share:.0%}" for share in shares)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", metavar="functions|zoo")
    parser.add_argument("--seed", type=int, default=3)
    parser.add_argument("--each", type=int, default=8, help="functions of each family (8)")
    args = parser.parse_args()
    parts = {"functions": function_cases(args.seed, args.each), "zoo": zoo_cases()}
    if unknown := set(args.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()}")

    kept = keep_freed_memory()
    results = defaultdict(list)
    with tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:
        (row,) = CalibrateCommand().run(no_progress)
        for part in args.parts or parts:
            for family, name, cost, subject in parts[part]:
                results[family].append(compare(f"{family}: {name}", cost, subject))
    results["all"] = [result for family in results.values() for result in family]
    headers = ["", "cases", "time", "90th percentile", "in the range", "memory", "compile time"]
    print(
        "\nMedian errors",
        tabulate([summary(*each) for each in results.items()], headers, "github"),
        sep="\n",
    )
    print(
        f"\nTargets: {TIME_TARGET:.0%} in time and {MEMORY_TARGET:.0%} in memory. Calibrating took "
        f"{row.calibration_s:.0f} s (target {CALIBRATION_TARGET_S} s).\n{row.device}, "
        f"jax {jax.__version__}, freed memory {'kept' if kept else 'not kept'}"
    )


if __name__ == "__main__":
    main()
