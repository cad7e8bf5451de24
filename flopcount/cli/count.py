"""`flopcount count`"""

import argparse
from collections.abc import Iterable

from flopcount.cli import target_options, values
from flopcount.core.rows import Progress, Row
from flopcount.core.workload import PRECISIONS
from flopcount.counting import VIEWS, Request, count_target

EXAMPLE = "flopcount count resnet50 --mode train --batch 64 --by scope"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", metavar="TARGET", help=target_options.TARGET_HELP)
    parser.add_argument(
        "--by",
        type=values.one_of(VIEWS, "grouping"),
        help=f"one row for each {', '.join(VIEWS)} (one row in all)",
    )
    parser.add_argument(
        "--strict", action="store_true", help="fail if anything is unknown or has to be assumed"
    )
    parser.add_argument(
        "--while-trips",
        type=values.count,
        metavar="N",
        help="trips of a loop whose length depends on the data (1, with a warning)",
    )
    step = target_options.add_step_arguments(parser, mode="infer", precisions=PRECISIONS)
    step.add_argument("--batch", type=values.count, metavar="N", help="samples in a step (1)")
    target_options.add_arguments(parser)


def run(args: argparse.Namespace, progress: Progress) -> Iterable[Row]:
    request = Request(
        workload=target_options.given(args, ["batch", *target_options.STEP]),
        sizes=target_options.given(args, target_options.SIZES),
        arg_specs=args.arg,
        while_trips=args.while_trips,
        strict=args.strict,
    )
    return count_target(args.target, request, args.by)
