"""Peak memory and time of reading and summarising CIFAR, in each form that it comes in.

python -m bench.reading_data
"""

import pickle
import subprocess
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tests.data.samples import python2_pickle

IMAGES, BATCH, IMAGE_BYTES = 50_000, 10_000, 3_072
MOST_MEMORY = 2  # times the images' size

# In a process of its own. Linux's ru_maxrss would start from this one's peak; VmHWM doesn't.
_CHILD = """
import re, sys, time
from pathlib import Path
from flopcount.core.progress import no_progress
from flopcount.data.command import DataCommand

def peak():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])

before, start = peak(), time.perf_counter()
(row,) = DataCommand(path=sys.argv[1]).run(no_progress)
print(row.samples, peak() - before, time.perf_counter() - start)
"""


def report(form, path):
    output = subprocess.check_output([sys.executable, "-c", _CHILD, path], text=True)
    samples, peak, seconds = map(float, output.split())
    memory = peak / (samples * IMAGE_BYTES)
    print(f"{form}: {samples:,.0f} images, {seconds:.2f} s, {memory:.2f}× (limit {MOST_MEMORY}×)")
    return seconds


def batches(folder, content, count, suffix=""):
    folder.mkdir()
    (first := folder / f"data_batch_1{suffix}").write_bytes(content)
    for number in range(2, count + 1):
        (folder / f"data_batch_{number}{suffix}").hardlink_to(first)
    return folder


def main(root):
    random = np.random.default_rng(0)
    rows = random.integers(256, size=(IMAGES, IMAGE_BYTES), dtype=np.uint8)
    labels = random.integers(10, size=IMAGES, dtype=np.uint8)
    batch = {"data": rows[:BATCH], "labels": labels[:BATCH].tolist()}
    count = IMAGES // BATCH

    original = python2_pickle(batch)
    once = report("CIFAR-10, Python 2", batches(root / "python2", original, count))
    tenfold = report("ten times as many", batches(root / "tenfold", original, 10 * count))
    print(f"ten times the images take {tenfold / once:.1f} times as long")
    report("CIFAR-10, re-saved", batches(root / "python3", pickle.dumps(batch), count))
    records = np.column_stack([labels[:BATCH], rows[:BATCH]]).tobytes()
    report("CIFAR-10, binary", batches(root / "binary", records, count, ".bin"))
    with tarfile.open(root / "cifar.tar.gz", "w:gz", compresslevel=1, dereference=True) as archive:
        archive.add(root / "python2", "cifar-10-batches-py")
    report("CIFAR-10, archive", root / "cifar.tar.gz")
    (root / "train").write_bytes(python2_pickle({"data": rows, "fine_labels": labels.tolist()}))
    report("CIFAR-100, one pickle", root / "train")
    np.savez(root / "train.npz", data=rows, labels=labels)
    report("npz", root / "train.npz")


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        main(Path(folder))
