"""`flopcount freezeout`"""

import argparse
from collections.abc import Iterable

from flopcount.cli import freezeout_options, target_options
from flopcount.core.errors import InputError
from flopcount.core.rows import Progress, Row
from flopcount.freezing.command import freezeout_rows
from flopcount.models.catalogue import load
from flopcount.targets.loading import is_function

EXAMPLE = "flopcount freezeout wrn-40-4 --t0 0.5 0.8 --device h100"

_FOR_MODELS = ("precision", "data", *target_options.SIZES)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "targets",
        nargs="+",
        metavar="TARGET",
        help=f"{target_options.TARGET_HELP}, where name returns (loss, (params, *batch))",
    )
    target_options.add_sizes(parser)
    freezeout_options.add_arguments(parser)


def run(args: argparse.Namespace, progress: Progress) -> Iterable[Row]:
    for function in filter(is_function, args.targets):
        for option in target_options.given(args, _FOR_MODELS):
            flag = "--" + option.replace("_", "-")
            raise InputError(f"{flag} is for models; {function} is taken as it is written")
    targets = [
        name if is_function(name) else load(name, args.image_size, args.classes, args.seq_len)
        for name in args.targets
    ]
    study = freezeout_options.study(args)
    return freezeout_rows(targets, study, progress, freezeout_options.preview)
