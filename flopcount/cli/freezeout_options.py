"""The options that `densenet` and `freezeout` share."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from flopcount.cli import target_options, values
from flopcount.core.errors import InputError
from flopcount.core.rows import Row
from flopcount.core.workload import RUNNABLE_PRECISIONS, Workload
from flopcount.freezing.study import Study
from flopcount.models.freezeout import POWERS, Schedule
from flopcount.report.document import printable
from flopcount.report.views.freezeout import counted_sentence

_DEFAULT_BATCH, _DEFAULT_STAGES = 50, 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    schedule = parser.add_argument_group("schedule")
    start = schedule.add_mutually_exclusive_group()
    start.add_argument(
        *("--t0", "--t_0"),
        nargs="+",
        type=values.fraction,
        default=[Schedule.t0],
        metavar="T",
        help="when the first layer freezes, as a fraction of the run before scaling (0.8)",
    )
    start.add_argument(
        "--target-saving",
        type=values.fraction,
        metavar="SHARE",
        help="solve for the t0 that saves this share of the FLOPs",
    )
    schedule.add_argument(
        *("--scale", "--how_scale"),
        nargs="+",
        type=values.one_of(POWERS, "scale"),
        default=list(POWERS),
        metavar="S",
        help="linear, squared or cubic (all three)",
    )

    run = parser.add_argument_group("the training run")
    run.add_argument("--batch", "--batch_size", type=values.count, help=f"({_DEFAULT_BATCH})")
    run.add_argument("--epochs", type=values.count, default=100, help="(100)")
    run.add_argument("--samples", type=values.count, help="in an epoch (the data's, or 50,000)")
    run.add_argument(
        "--precision",
        type=values.one_of(RUNNABLE_PRECISIONS, "precision"),
        help="fp32, or bf16 mixed (fp32)",
    )

    check = parser.add_argument_group("time and money")
    check.add_argument("--measure", action="store_true", help="time real steps on this machine")
    check.add_argument(
        "--stages",
        type=_stages,
        metavar="N|all",
        help=f"how many to time or compile ({_DEFAULT_STAGES})",
    )
    check.add_argument("--data", type=Path, metavar="PATH", help="time them on these images")
    target_options.add_no_calibrate(check)
    check.add_argument("--device", help="predict the saving on this device, such as h100 or local")
    check.add_argument(
        "--verify", action="store_true", help="compile stages for --device, which needn't be here"
    )
    check.add_argument("--price", type=values.number, metavar="USD", help="of the device, an hour")


def study(args: argparse.Namespace) -> Study:
    if args.stages is not None and not (args.measure or args.verify):
        raise InputError(
            "--stages says how many stages to time or compile; add --measure or --verify"
        )
    if args.price is not None and (args.measure or not args.device):
        raise InputError("--price goes with a prediction for --device")
    return Study(
        workload=Workload(
            **{"batch": _DEFAULT_BATCH, **target_options.given(args, ["batch", "precision"])}
        ),
        given_batch=args.batch,
        scales=list(dict.fromkeys(args.scale)),
        t0s=list(dict.fromkeys(args.t0)),
        target_saving=args.target_saving,
        epochs=args.epochs,
        samples=args.samples,
        data=args.data,
        device=args.device and args.device.lower(),
        price=args.price,
        measure=args.measure,
        calibrate=args.calibrate,
        verify=args.verify,
        stages={None: _DEFAULT_STAGES, "all": None}.get(args.stages, args.stages),
    )


def preview(rows: Sequence[Row]) -> None:
    """On stderr, as stdout gets one document at the end."""
    print(printable(counted_sentence(rows)), file=sys.stderr, flush=True)


def _stages(text: str) -> int | str:
    return "all" if text.lower() == "all" else values.count(text)
