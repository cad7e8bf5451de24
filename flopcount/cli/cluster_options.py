"""The options for running on several devices and hosts."""

import argparse

from flopcount.cli import values
from flopcount.networks.cluster import Cluster, parse_mesh


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("several devices and hosts")
    group.add_argument(
        "--mesh",
        type=values.parsed_by(parse_mesh),
        metavar="data=N,fsdp=N",
        help="split the batch over data × fsdp devices, and the weights over fsdp",
    )
    group.add_argument("--coordinator", metavar="HOST:PORT", help="where process 0 listens")
    group.add_argument("--processes", type=values.count, metavar="N", help="one on each host")
    group.add_argument(
        "--process-id", type=values.count, metavar="I", help="from 0; only process 0 reports"
    )


def cluster(args: argparse.Namespace) -> Cluster:
    return Cluster(args.mesh, args.coordinator, args.processes, args.process_id)
