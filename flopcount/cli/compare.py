"""`flopcount compare`."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

from flopcount.cli import target_options, values
from flopcount.core.errors import InputError
from flopcount.core.rows import Progress, Row
from flopcount.core.verdicts import THRESHOLD, parse_threshold
from flopcount.core.workload import MODES, RUNNABLE_PRECISIONS
from flopcount.gate.changes import Gate
from flopcount.gate.saved_runs import compare_files
from flopcount.gate.trials import MAX_TIME_S, compare_revision

EXAMPLE = "flopcount compare base.jsonl new.jsonl\n  flopcount compare --git main model.py:step"

_WORKLOAD = {"mode": MODES, "precision": RUNNABLE_PRECISIONS}
_SIZES = ("image_size", "seq_len", "classes")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="BASE NEW | TARGET",
        help="two files from --save, --format json or pytest's --benchmark-json; "
        "with --git, anything that bench takes",
    )
    parser.add_argument(
        "--threshold",
        type=values.parsed_by(parse_threshold),
        default=THRESHOLD,
        metavar="SHARE",
        help="the rise past which the gate fails (5%%)",
    )
    parser.add_argument(
        "--strict",
        action="store_true",
        help="also fail on whatever is inconclusive, added or removed",
    )
    group = parser.add_argument_group("against a revision")
    group.add_argument(
        "--git", metavar="REV", help="run REV and the working tree as it is, interleaved"
    )
    group.add_argument(
        "--max-time",
        type=values.duration,
        metavar="TIME",
        help=f"after which an attempt at a target is inconclusive ({MAX_TIME_S:g}s)",
    )
    group.add_argument(
        "--batch", nargs="+", type=values.count, default=[], metavar="N", help="as for bench"
    )
    for name, choices in _WORKLOAD.items():
        group.add_argument(f"--{name}", type=values.one_of(choices, name), help=", ".join(choices))
    target_options.add_arguments(parser)


def run(args: argparse.Namespace, progress: Progress) -> Iterator[Row]:
    gate = Gate(args.threshold, args.strict)
    if args.git is None:
        _refuse_git_options(args)
        yield from compare_files(Path(args.inputs[0]), Path(args.inputs[1]), gate)
        return
    given = {key: value for key, value in vars(args).items() if value is not None}
    options = {
        "batches": list(dict.fromkeys(args.batch)),
        "workload": {key: given[key] for key in _WORKLOAD if key in given},
        "sizes": {key: given[key] for key in _SIZES if key in given},
        "arg_specs": args.arg,
    }
    max_time_s = MAX_TIME_S if args.max_time is None else args.max_time
    trials = compare_revision(args.git, args.inputs, options, gate.threshold, max_time_s, progress)
    for trial in trials:
        yield from gate.changes(*trial)


def failed(rows: Sequence[Row]) -> bool:
    return any(row["failed"] for row in rows)


def _refuse_git_options(args: argparse.Namespace) -> None:
    if len(args.inputs) != 2:
        raise InputError("compare takes two files, BASE and NEW, or --git REV and its targets")
    for key in ("max_time", "batch", *_WORKLOAD, "arg", *_SIZES):
        if getattr(args, key) not in (None, []):
            raise InputError(f"--{key.replace('_', '-')} has no effect without --git")
