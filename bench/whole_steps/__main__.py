"""Set each device's peak memory beside the H100 compiler's, over whole training steps.

    python -m bench.whole_steps development|held_out [NAME...] [--compile]

The compiler's figures are kept in h100.json, since they take minutes. --compile renews them.
"""

import argparse
import json
import math
import os
from functools import partial
from pathlib import Path

import jax
import numpy as np

import flopcount
from bench.whole_steps.cases import DEVELOPMENT, HELD_OUT
from bench.whole_steps.compiling import abstract, lowered
from flopcount.compilers.process import compile_for
from flopcount.compilers.topology import topology_of
from flopcount.core import units
from flopcount.hardware.catalogue import find_device

SETS = {"development": DEVELOPMENT, "held_out": HELD_OUT}
STORED = Path(__file__).with_name("h100.json")


def compile_and_store(case):
    os.environ["PYTHONPATH"] = str(Path(__file__).parents[2])  # the compiler imports the case
    topology = topology_of(find_device("h100"), math.prod(case.mesh.values()))
    (compiled,) = compile_for(topology, [partial(lowered, case)])
    figures = {
        "jax": jax.__version__,
        "memory_bytes": compiled.memory_bytes,
        "recomputes": compiled.recomputes,
        "collectives": compiled.launches.collectives,
    }
    stored = json.loads(STORED.read_text()) | {case.name: figures}
    lines = (f"{json.dumps(name)}: {json.dumps(stored[name])}" for name in sorted(stored))
    STORED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def compare(case):
    """Prints a line, and returns the error in memory."""
    theirs = json.loads(STORED.read_text())[case.name]
    step, args = abstract(case)
    cost = flopcount.count(step, *args)
    error = cost.peak_memory_bytes / theirs["memory_bytes"] - 1
    line = f"{case.name:<30} {units.size(theirs['memory_bytes']):>10}  ours {error:+5.0%}"
    if exchanged := sum(size * calls for _, size, calls in theirs["collectives"]):
        ours = sum(each.bytes * each.count for each in cost.collectives)
        line += f"  {units.size(exchanged):>10} in collectives  ours {ours / exchanged - 1:+5.0%}"
    print(line, flush=True)
    return error


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("cases", choices=SETS)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--compile", action="store_true")
    args = parser.parse_args()
    errors = []
    for case in SETS[args.cases]:
        if case.name in args.names or not args.names:
            if args.compile:
                compile_and_store(case)
            errors.append(compare(case))
    median, ninetieth = np.percentile(np.abs(errors), [50, 90])
    print(
        f"{len(errors)} steps: {median:.1%} off at the median (target 10%), {ninetieth:.1%} at the "
        f"90th percentile (target 25%), from {min(errors):+.0%} to {max(errors):+.0%}"
    )


if __name__ == "__main__":
    main()
