"""What `flopcount densenet` takes to run, and how far its measurement can be trusted.

python -m bench.freezeout [start-up|default|sampling|first-answer]

`first-answer` compares with the checkout that FLOPCOUNT_BASELINE names.
"""

import json
import os
import subprocess
import sys
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

from flopcount.core import units

FLOPCOUNT = [sys.executable, "-m", "flopcount"]


def timed(command, **where):
    """The command's output, seconds and peak resident bytes."""
    start = perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, **where) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return output, perf_counter() - start, usage.ru_maxrss * 1024


def measured(*options):
    output, seconds, memory = timed(
        [*FLOPCOUNT, "densenet", "--measure", *options, "--format=json"]
    )
    return json.loads(output)["rows"], seconds, memory


def start_up():
    commands = {
        "import jax": [sys.executable, "-c", "import jax"],
        "densenet --growth (limit 25%)": [*FLOPCOUNT, "densenet", "--growth"],
        "count llama3-405b (limit 0.5 s)": [*FLOPCOUNT, "count", "llama3-405b", "--mode=train"],
    }
    rounds = [[timed(command)[1] for command in commands.values()] for _ in range(9)]
    for index, name in enumerate(commands):
        seconds = median(times[index] for times in rounds)
        share = median(times[index] / times[0] for times in rounds)
        print(f"{name}: {units.duration(seconds)}, {share:.0%} of importing JAX")


def default():
    rows, seconds, memory = measured()
    print(f"--measure on {rows[0]['device']}: {seconds:.0f} s (limit about 180), ", end="")
    print(f"{memory / 1e9:.1f} GB (limit 6)")


def sampling():
    sampled, every = (measured("--depth=40", f"--stages={count}")[0] for count in (3, "all"))
    for few, full in zip(sampled, every, strict=True):
        low, high = few["saving_measured_ci"]
        saving = few["saving_measured"]
        print(
            f"depth 40, {few['scale']}: {saving:.1%} measured on {few['device']}; "
            f"interval {100 * (high - low):.1f} points wide (limit 4); "
            f"{100 * (saving - full['saving_measured']):+.1f} from all stages (limit 2); "
            f"predicted {100 * (few['saving_predicted'] - saving):+.1f} from it (limit 3)"
        )


def first_answer():
    command = [*FLOPCOUNT, "densenet", "--growth=12", "--depth=40", "--measure", "--format=json"]
    with TemporaryDirectory() as old, TemporaryDirectory() as new:
        sides = {os.environ["FLOPCOUNT_BASELINE"]: old, ".": new}
        for run, limit in (("from a cold cache", 0.6), ("the second time", 0.35)):
            (_, before, _), (output, now, _) = (
                timed(command, cwd=checkout, env=os.environ | {"XDG_CACHE_HOME": cache})
                for checkout, cache in sides.items()
            )
            cubic = json.loads(output)["rows"][-1]
            low, high = cubic["saving_measured_ci"]
            print(
                f"{run}: {now:.0f} s against {before:.0f} s, {now / before:.2f}× (limit {limit}); "
                f"interval {100 * (high - low):.1f} points (limit 4) in {cubic['rounds']} rounds; "
                f"saving {cubic['saving_measured']:.1%}, predicted {cubic['saving_predicted']:.1%}"
            )


PARTS = {
    "start-up": start_up,
    "default": default,
    "sampling": sampling,
    "first-answer": first_answer,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or list(PARTS)[: None if "FLOPCOUNT_BASELINE" in os.environ else -1]:
        PARTS[part]()
