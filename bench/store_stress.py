"""Eight processes append at once while a ninth is killed in the middle of a record.

python -m bench.store_stress
"""

import subprocess
import sys
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

from flopcount.results.reading import read_records

WRITERS, RECORDS, TRIALS = 8, 150, 5
LARGE = 2**26  # a record that takes long enough to write for a signal to land inside it

# It waits to be released half-way, and names each record that `append` has returned from.
WRITER = """
import sys
from pathlib import Path
from flopcount.results.record import Record
from flopcount.results.store import append

path, name, records, size = sys.argv[1:]
for index in range(int(records)):
    if index == int(records) // 2:
        input()
    row = {"name": f"{name}-{index}", "pad": "x" * int(size)}
    append(Path(path), Record.saved("count", {}, [row]))
    print(f"{name}-{index}", flush=True)
"""


def start(path, name, records, size):
    command = [sys.executable, "-c", WRITER, path, name, str(records), str(size)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def release(writer):
    print(file=writer.stdin, flush=True)


def trial(path):
    """The records that were finished, those of them that were lost, and the lines found torn."""
    path.touch()
    victim = start(path, "victim", 1, LARGE)
    writers = [start(path, f"writer{n}", RECORDS, 10_000) for n in range(WRITERS)]
    release(victim)
    while path.stat().st_size < LARGE // 4 and victim.poll() is None:
        pass
    victim.kill()
    for writer in writers:  # half of each one's records come after the torn line
        release(writer)
    finished = [name for one in (victim, *writers) for name in one.communicate()[0].split()]
    with warnings.catch_warnings(record=True) as torn:
        warnings.simplefilter("always")
        stored = {row["name"] for result in read_records(path) for row in result.rows}
    return len(finished), len(set(finished) - stored), len(torn)


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        outcomes = [trial(Path(folder, f"{number}.jsonl")) for number in range(TRIALS)]
    finished, lost, torn = map(sum, zip(*outcomes, strict=True))
    print(
        f"{lost} of {finished:,} finished records lost (target: 0); "
        f"the kill tore a line in {torn} of {TRIALS} trials"
    )
