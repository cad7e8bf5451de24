"""Fit the time model to measured runs, and see how it does on runs that it wasn't fitted to.

    python -m bench.refit llm_steps.csv vision_steps.csv --output flopcount/hardware/constants.toml

Each file is a scenario file with a device and a measured_step_s in every row. It takes about
four minutes: there is one fit for each model, each device and each generation left out.
"""

import argparse
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from tabulate import tabulate

from bench.time_model.constants_file import as_toml
from bench.time_model.fitting import fit_constants
from bench.time_model.runs import read_runs
from bench.time_model.validation import (
    left_out,
    left_out_ranges,
    log_errors,
    model_folds,
    with_evidence,
)
from flopcount.core.errors import FlopcountError
from flopcount.core.files import replacing
from flopcount.core.op_table import Array
from flopcount.hardware.uncertainty import Range
from flopcount.planning.assumptions import case_of
from flopcount.planning.planner import Plan

TARGETS = {
    "language": {"model": "5% / 14%", "width": "1.45"},
    "vision": {"model": "10% / 25%", "width": "1.8"},
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("--output", type=Path, metavar="FILE.toml", help="write the constants here")
    args = parser.parse_args()

    runs = read_runs(args.files)
    folds = {
        "model": model_folds(runs),
        "device": [run.device.name for run in runs],
        "generation": [run.device.generation for run in runs],
    }
    plans = {
        unseen: left_out(runs, labels, lambda doing: print(doing, end=" \r", file=sys.stderr))
        for unseen, labels in folds.items()
    }
    errors = {unseen: log_errors(some) for unseen, some in plans.items()}
    fit = with_evidence(fit_constants(runs), plans["model"], errors)
    if args.output:
        with replacing(args.output) as stream:
            stream.write(as_toml(fit).encode())

    ranges = left_out_ranges(plans["model"], errors, folds["model"])
    errors["nothing"] = log_errors([run.planned(fit) for run in runs])
    headers = ("", "figure", "target")
    for domain in sorted({run.target.domain for run in runs}):
        chosen = [at for at, run in enumerate(runs) if run.target.domain == domain]
        lines = _figures(domain, chosen, errors, plans["model"], ranges)
        print(f"\n{domain}, {len(chosen)} runs\n{tabulate(lines, headers, disable_numparse=True)}")
    groups = [case_of(plan).group for plan in plans["model"]]
    print(f"\nwith the model left out\n{_by(groups, errors['model'])}")
    print(f"\nwith the device left out\n{_by(folds['device'], errors['device'])}")


def _figures(
    domain: str,
    chosen: list[int],
    errors: dict[str, Array],
    plans: Sequence[Plan],
    ranges: Sequence[Range],
) -> Iterator[tuple[str, str, str]]:
    wanted = {"device": "median 20%", **TARGETS[domain]}
    for unseen, each in errors.items():
        yield (
            f"median / 90th error, {unseen} left out",
            _summary(each[chosen]),
            wanted.get(unseen, ""),
        )
    measured = [plans[at].job.scenario.measured_step_s for at in chosen]
    low, high = np.array([ranges[at][:2] for at in chosen]).T
    yield "within the 80% range", f"{np.mean((low <= measured) & (measured <= high)):.1%}", "70-90%"
    yield "median high/low of the range", f"{np.median(high / low):.2f}", wanted["width"]
    yield "predicted to fit", f"{np.mean([plans[at].fits for at in chosen]):.1%}", "90%"


def _by(labels: Sequence[str], errors: Array) -> str:
    parts = {label: errors[np.array(labels) == label] for label in sorted(set(labels))}
    lines = [(label, len(part), _summary(part)) for label, part in parts.items()]
    return tabulate(lines, ("", "runs", "median / 90th error"))


def _summary(log_ratios: Array) -> str:
    median, worst_tenth = np.quantile(np.abs(np.expm1(log_ratios)), [0.5, 0.9])
    return f"{median:.1%} / {worst_tenth:.1%}"


if __name__ == "__main__":
    try:
        main()
    except FlopcountError as error:
        sys.exit(str(error))
