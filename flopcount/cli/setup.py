"""`flopcount setup`"""

import argparse
from collections.abc import Iterable

from flopcount.cli import values
from flopcount.compilers.toolchain import folder_of, install
from flopcount.core.rows import Progress, Row

EXAMPLE = "flopcount setup gpu"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "compiler",
        type=values.one_of(("gpu", "tpu"), "compiler"),
        metavar="gpu|tpu",
        help="which to download with pip, into flopcount's cache",
    )


def run(args: argparse.Namespace, progress: Progress) -> Iterable[Row]:
    progress(f"Installing the {args.compiler.upper()} compiler", 0, 1)
    packages = install(args.compiler)
    yield {"compiler": args.compiler, "packages": packages, "folder": str(folder_of(args.compiler))}
