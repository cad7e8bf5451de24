"""The options that say what a TARGET is given, shared by the commands that take one."""

import argparse
from collections.abc import Collection, Iterable
from typing import Any

from flopcount.cli import values
from flopcount.core.workload import MODES, OPTIMIZERS, REMATS

TARGET_HELP = "a zoo name, a config.json or its folder, file.py:name or package.module:name"
SIZES = ("image_size", "seq_len", "classes")
STEP = ("mode", "precision", "optimizer", "remat", "frozen")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds ``arg``, a list, and ``image_size``, ``seq_len`` and ``classes``, None unless given."""
    group = parser.add_argument_group("inputs of the target")
    group.add_argument(
        "--arg",
        action="append",
        default=[],
        metavar="DTYPE[SHAPE]",
        help="one input of a function, like 'f32[32,128]', 'i32[]' or 'key[]'; repeat it for each",
    )
    add_sizes(group)


def add_sizes(group: argparse._ActionsContainer) -> None:
    for flag, meaning in (
        ("--image-size", "pixels along a side"),
        ("--seq-len", "tokens in a sequence"),
        ("--classes", "outputs of a classifier"),
    ):
        group.add_argument(
            flag, type=values.count, metavar="N", help=f"{meaning} (the model's own)"
        )


def add_step_arguments(
    parser: argparse.ArgumentParser, mode: str | None, precisions: Collection[str]
) -> argparse._ArgumentGroup:
    """Adds the options in ``STEP``, None unless given. ``mode`` is the default that help shows.

    A command that only trains passes None, and gets no --mode.
    """
    group = parser.add_argument_group("a model's step")
    for name, options, default in (
        ("mode", MODES, mode),
        ("precision", precisions, "fp32"),
        ("optimizer", OPTIMIZERS, "the model's usual one"),
        ("remat", REMATS, "none"),
    ):
        if default:
            meaning = f"{', '.join(options)} ({default})"
            group.add_argument(f"--{name}", type=values.one_of(options, name), help=meaning)
    group.add_argument(
        "--frozen", type=values.count, metavar="N", help="leading layers that don't train (0)"
    )
    return group


def add_no_calibrate(group: argparse._ActionsContainer) -> None:
    group.add_argument(
        "--no-calibrate",
        dest="calibrate",
        action="store_false",
        help="go without the predicted time, sooner than calibrate this machine for it",
    )


def given(args: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := vars(args).get(name)) is not None}
