"""`flopcount bench`"""

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path

from flopcount.cli import cluster_options, target_options, values
from flopcount.core.names import fold
from flopcount.core.rows import Progress, Row
from flopcount.core.workload import RUNNABLE_PRECISIONS
from flopcount.timing.allocator import KEPT_MEMORY, keep_freed_memory

EXAMPLE = "flopcount bench augment resnet18 --batch 8 16 --image-size 64"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "targets",
        nargs="+",
        metavar="TARGET",
        help=f"a kernel, the suite kernels, steps or collectives, {target_options.TARGET_HELP}",
    )
    parser.add_argument(
        "--batch",
        nargs="+",
        type=values.count,
        default=[],
        metavar="N",
        help="sizes to sweep (1024 for a kernel; for a model, one that suits the device); "
        "mark a function's batch axis as in --arg 'f32[B,128]'",
    )
    parser.add_argument(
        "--data", type=Path, metavar="PATH", help="real images (seeded random ones)"
    )
    parser.add_argument(
        "--by",
        type=values.one_of(["scope"], "grouping"),
        metavar="scope",
        help="also show measured time for each layer and phase",
    )
    parser.add_argument(
        "--max-time",
        type=values.duration,
        default=1.0,
        metavar="TIME",
        help="spent sampling each row, though it takes six samples at least (1s)",
    )
    target_options.add_no_calibrate(parser)
    target_options.add_step_arguments(parser, mode="train", precisions=RUNNABLE_PRECISIONS)
    target_options.add_arguments(parser)
    cluster_options.add_arguments(parser)


def run(args: argparse.Namespace, progress: Progress) -> Iterable[Row]:
    kept = keep_freed_memory()

    from flopcount.benchmark.benchmark import Request
    from flopcount.benchmark.run import bench
    from flopcount.benchmark.suites import COLLECTIVES
    from flopcount.data.load import load_dataset

    cluster = cluster_options.cluster(args)
    only_collectives = set(map(fold, args.targets)) == {COLLECTIVES}
    request = Request(
        batches=list(dict.fromkeys(args.batch)),
        workload=target_options.given(args, target_options.STEP),
        sizes=target_options.given(args, target_options.SIZES),
        arg_specs=args.arg,
        dataset=args.data and load_dataset(args.data, args.image_size),
        mesh=cluster.start_all() if only_collectives else cluster.start(),
        by_scope=args.by == "scope",
        max_time_s=args.max_time,
        calibrate=args.calibrate,
    )
    return bench(args.targets, request, progress, [KEPT_MEMORY] if kept else [])


def failed(rows: Sequence[Row]) -> bool:
    return any(row.get("matches_reference") is False for row in rows)
