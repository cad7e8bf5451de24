"""``flopcount plan``. Every column of a scenario file is also a flag."""

import argparse
from collections.abc import Iterable
from pathlib import Path

from flopcount.cli import target_options, values
from flopcount.core.errors import InputError
from flopcount.core.rows import Progress, Row
from flopcount.planning.command import Price, plan
from flopcount.planning.scenario import FIELDS

EXAMPLE = "flopcount plan llama3-8b --device h100 --devices 64 --tokens 300B"

_FLAGS = {
    "the run": {
        "name": "a label for the job",
        "mode": "train or infer (train)",
        "batch": "sequences or images in a step, over all devices",
        "precision": "fp32, tf32, bf16, fp16 or fp8 (bf16, or fp16 on a device without it)",
        "optimizer": "sgd or adamw (the model's usual one)",
        "stack": "jax, torch-eager or torch-compile (jax)",
        "attention": "flash or plain (flash for language models)",
        "layout": "of images: nhwc or nchw (nhwc)",
        "params": "of a function: how many have gradients (those of its first argument)",
        "tokens": "how much data there is, like 300B",
        "samples": "the same, in images or sequences",
        "epochs": "passes over that data (1)",
        "deadline": "find what finishes in this time, like 30d",
        "budget": "find what costs at most this many dollars",
        "measured_step_s": "a step time of your own, to set the prediction against",
    },
    "the hardware": {
        "device": "see flopcount list devices (all of them)",
        "devices": "how many chips (the fewest that fit)",
        "devices_per_host": "how many share fast links (8 GPUs, or a TPU slice)",
        "network_gb_s": "GB/s that each device sends to other hosts (fitted for its generation)",
    },
    "the layout (what is left open is chosen to be the fastest that fits)": {
        "fsdp": "devices that share out the weights",
        "tp": "tensor parallelism",
        "pp": "pipeline stages",
        "cp": "context parallelism",
        "micro_batch": "samples at a time on each data-parallel rank",
        "remat": "none, selective or full",
    },
    "the shape of the target `decoder`": {
        "layers": "transformer blocks",
        "hidden": "their width",
        "heads": "attention heads",
        "kv_heads": "key-value heads (heads)",
        "head_dim": "the width of each (hidden / heads)",
        "ffn": "the width of the MLP (4 × hidden)",
        "vocab": "tokens in the vocabulary",
        "gated_mlp": "true or false (false)",
        "tied_embeddings": "true or false (false)",
    },
}
_SWITCHES = ("gated_mlp", "tied_embeddings")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", nargs="?", metavar="TARGET", help=target_options.TARGET_HELP)
    parser.add_argument("--model", metavar="TARGET", help="the same, by its column's name")
    parser.add_argument(
        "--from",
        dest="jobs",
        type=Path,
        metavar="FILE",
        help="CSV or TOML; flags override its cells",
    )
    parser.add_argument(
        "--price",
        action="append",
        default=[],
        type=values.parsed_by(_price),
        metavar="[DEVICE=]USD",
        help="for an hour of one device; repeat it for several",
    )
    parser.add_argument(
        "--device-file", type=Path, metavar="FILE", help="your own devices and prices, CSV or TOML"
    )
    parser.add_argument(
        "--verify",
        action="store_const",
        const=True,
        help="compile the step for the device, which needn't be here, and show its memory",
    )
    target_options.add_arguments(parser)
    for title, flags in _FLAGS.items():
        group = parser.add_argument_group(title)
        for column, meaning in flags.items():
            group.add_argument(
                f"--{column.replace('_', '-')}",
                type=values.parsed_by(FIELDS[column].parse),
                metavar="N" if FIELDS[column].numeric else None,
                nargs="?" if column in _SWITCHES else None,
                const=column in _SWITCHES or None,
                help=meaning,
            )


def run(args: argparse.Namespace, progress: Progress) -> Iterable[Row]:
    if args.target and args.model:
        raise InputError("give TARGET or --model, not both")
    stated = {column: getattr(args, column, None) for column in FIELDS if column != "price"}
    stated |= {"model": args.target or args.model, "arg": tuple(args.arg) or None}
    given = {column: value for column, value in stated.items() if value is not None}
    return plan(given, args.jobs, args.device_file, args.price, progress)


def _price(text: str) -> Price:
    device, _, amount = text.rpartition("=")
    return device or None, FIELDS["price"].parse(amount)
