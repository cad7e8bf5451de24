"""`flopcount data`"""

import argparse
from collections.abc import Iterable
from pathlib import Path

from flopcount.cli import values
from flopcount.core.rows import Progress, Row

EXAMPLE = "flopcount data cifar-10-python.tar.gz --split train --subset 1000 --export small.npz"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path",
        type=Path,
        metavar="PATH",
        help="a file, folder or glob of CIFAR, MNIST, NumPy, Dex-Net, PNG or JPEG data",
    )
    parser.add_argument(
        "--split",
        action="append",
        default=[],
        help="keep train, val or test; or make val of all but the first 80%%, or of the last "
        "5000; repeat it to do both",
    )
    parser.add_argument(
        "--subset",
        help="of each split: 1000 or 10%%, balanced over the classes, or a histogram, 0=500,1=50",
    )
    parser.add_argument("--seed", type=values.count, default=0, help="of the subset (0)")
    parser.add_argument(
        "--image-size", type=values.count, metavar="N", help="bring PNG and JPEG files to N×N"
    )
    parser.add_argument(
        "--export", type=Path, metavar="FILE.npz", help="write what was chosen as NumPy arrays"
    )


def run(args: argparse.Namespace, progress: Progress) -> Iterable[Row]:
    from flopcount.data.command import summarise

    return summarise(
        args.path, args.split, args.subset, args.seed, args.image_size, args.export, progress
    )
