"""Compile everything for a GPU or TPU that isn't here, and set our memory beside the compiler's.

    python -m bench.compilers DEVICE [GROUP...]

It fails if a program doesn't compile, or if on a GPU a preprocessing kernel has a loop or a
temporary as large as its batch.
"""

import argparse
import sys
from statistics import median

from bench.programs import GROUPS
from flopcount.compilers.process import compile_for
from flopcount.compilers.topology import topology_of
from flopcount.core import units
from flopcount.core.errors import FlopcountError
from flopcount.core.names import choose
from flopcount.hardware.catalogue import find_device


def faults(case, compiled, topology):
    if not compiled.launches:  # only too large for the device
        return
    if case.batch_bytes and topology.platform == "gpu":
        if compiled.launches.loops:
            yield f"{case.name} has a loop"
        if compiled.temporary_bytes >= case.batch_bytes:
            yield f"{case.name} has {units.size(compiled.temporary_bytes)} of temporaries"


def compile_group(group, topology):
    cases = list(GROUPS[group]())
    answers = compile_for(topology, [case.program for case in cases])
    found, errors, seconds = [], [], 0.0
    for case, compiled in zip(cases, answers, strict=True):
        found += faults(case, compiled, topology)
        if not compiled.launches:
            print(f"  {case.name:<52} doesn't fit", flush=True)
            continue
        seconds += compiled.compile_s
        line = f"{compiled.launches.total:>6,} kernels {units.size(compiled.memory_bytes):>10}"
        if case.our_bytes:
            errors.append(case.our_bytes / compiled.memory_bytes - 1)
            line += f"  ours {errors[-1]:+.0%}"
        print(f"  {case.name:<52} {compiled.compile_s:5.1f} s {line}", flush=True)
    summary = f"{group}: {len(cases)} programs compiled in {seconds:.0f} s"
    if errors:
        summary += (
            f"; our memory is {median(map(abs, errors)):.1%} off at the median, "
            f"from {min(errors):+.0%} to {max(errors):+.0%}"
        )
    print(summary, flush=True)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("device")
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"{', '.join(GROUPS)} (all)")
    args = parser.parse_args()
    try:
        topology = topology_of(find_device(args.device))
        groups = [choose(name, GROUPS, "group") for name in args.groups] or GROUPS
        found = [fault for group in groups for fault in compile_group(group, topology)]
    except FlopcountError as error:
        found = [str(error)]
    sys.exit("\n".join(found) or 0)


if __name__ == "__main__":
    main()
