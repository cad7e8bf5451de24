"""`flopcount train`"""

import argparse
from collections.abc import Iterable
from pathlib import Path

from flopcount.cli import cluster_options, target_options, values
from flopcount.core.rows import Progress, Row
from flopcount.core.workload import RUNNABLE_PRECISIONS, Workload
from flopcount.models.freezeout import POWERS, Schedule
from flopcount.runs.settings import SCHEDULES, Settings
from flopcount.timing.allocator import keep_freed_memory

EXAMPLE = "flopcount train mlp --data datasets/mnist --epochs 5 --schedule freezeout"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("target", metavar="TARGET", help="a zoo model for images, or a ViT's config.json")
    add("--data", type=Path, required=True, metavar="PATH", help="anything that `data` reads")
    add("--epochs", type=values.count, default=10, help="(10)")
    add("--batch", type=values.count, default=50, help="(50)")
    add("--image-size", type=values.count, metavar="N", help="pixels along a side (the data's)")
    add("--augment", action="store_true", help="crop and flip at random")
    add("--seed", type=values.count, default=0, help="(0)")
    add(
        "--run-dir",
        type=Path,
        default=Path("runs"),
        metavar="FOLDER",
        help="holds a folder for each run; repeating a command resumes its run (runs)",
    )
    add("--init-from", type=Path, metavar="RUN", help="start all but the head from another run")

    add = parser.add_argument_group("learning rate").add_argument
    add(
        "--schedule",
        type=values.one_of(SCHEDULES, "schedule"),
        default="cosine",
        help=f"{', '.join(SCHEDULES)} (cosine)",
    )
    add("--lr", type=values.number, help="(0.1 for sgd, 0.001 for adamw)")
    add("--t0", type=values.fraction, help="of freezeout (0.8)")
    add("--scale", type=values.one_of(POWERS, "scale"), help="of freezeout (cubic)")
    target_options.add_step_arguments(parser, mode=None, precisions=RUNNABLE_PRECISIONS)
    cluster_options.add_arguments(parser)


def run(args: argparse.Namespace, progress: Progress) -> Iterable[Row]:
    freezeout = target_options.given(args, ["t0", "scale"])
    settings = Settings(
        args.target,
        args.data,
        Workload(batch=args.batch, **target_options.given(args, target_options.STEP)),
        args.epochs,
        args.schedule,
        Schedule(**freezeout) if freezeout else None,
        args.lr,
        args.augment,
        args.seed,
        args.image_size,
        args.init_from,
    )
    keep_freed_memory()
    mesh = cluster_options.cluster(args).start()

    from flopcount.runs.run import train

    return train(settings, args.run_dir, mesh, progress)
