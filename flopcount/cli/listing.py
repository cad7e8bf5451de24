"""`flopcount list`"""

import argparse
from collections.abc import Iterable

from flopcount.cli import values
from flopcount.core.rows import Progress, Row
from flopcount.listing import LISTINGS

EXAMPLE = "flopcount list devices"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("what", type=values.one_of(LISTINGS, "list"), metavar="|".join(LISTINGS))


def run(args: argparse.Namespace, progress: Progress) -> Iterable[Row]:
    return LISTINGS[args.what]()
