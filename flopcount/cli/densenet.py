"""`flopcount densenet`"""

import argparse
from collections.abc import Iterable

from flopcount.cli import freezeout_options, values
from flopcount.core.rows import Progress, Row
from flopcount.freezing.command import densenets, freezeout_rows

EXAMPLE = "flopcount densenet --growth 12 --depth 40 --t0 0.5 0.8 --measure"

_USUAL_GROWTHS = [12, 24, 32, 40]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the DenseNet-BC")
    group.add_argument(
        *("--growth", "--growth-rate", "-k"),
        nargs="*",
        type=values.count,
        default=[12],
        metavar="K",
        help="channels that each layer adds (12; with no value, 12 24 32 40)",
    )
    group.add_argument(
        "--depth", "-L", nargs="+", type=values.count, default=[76], metavar="L", help="6n + 4 (76)"
    )
    group.add_argument("--classes", type=values.count, default=100, help="(100)")
    freezeout_options.add_arguments(parser)


def run(args: argparse.Namespace, progress: Progress) -> Iterable[Row]:
    study = freezeout_options.study(args)
    models = densenets(args.growth or _USUAL_GROWTHS, args.depth, args.classes, study)
    return freezeout_rows(models, study, progress, freezeout_options.preview)
