"""`flopcount profile`"""

import argparse
from collections.abc import Iterable
from pathlib import Path

from flopcount.cli import values
from flopcount.core.rows import Progress, Row

EXAMPLE = "flopcount profile /tmp/jax-trace --by op"

_GROUPINGS = ("device", "module", "op", "phase", "scope")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", type=Path, metavar="FILE", help="an .xplane.pb, or a folder that jax.profiler wrote"
    )
    parser.add_argument(
        "--by",
        type=values.one_of(_GROUPINGS, "grouping"),
        default="device",
        help=f"{', '.join(_GROUPINGS)} (device)",
    )


def run(args: argparse.Namespace, progress: Progress) -> Iterable[Row]:
    from flopcount.benchmark.profiles import profile_rows

    return profile_rows(args.file, args.by)
