"""`flopcount calibrate`"""

import argparse
from collections.abc import Iterable
from math import inf

from flopcount.calibration.measuring import calibrate
from flopcount.cli import values
from flopcount.core.rows import Progress, Row
from flopcount.timing.allocator import keep_freed_memory

EXAMPLE = "flopcount calibrate"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--max-time",
        type=values.duration,
        default=inf,
        metavar="TIME",
        help="after about this long, keep what has been timed (no limit)",
    )


def run(args: argparse.Namespace, progress: Progress) -> Iterable[Row]:
    keep_freed_memory()
    return calibrate(progress, args.max_time)
