"""The counts of the zoo and the kernels, as records for `flopcount compare`.

python -m bench.count_baseline FILE.jsonl
"""

import json
import sys
from pathlib import Path

import jax

from flopcount.benchmark.options import BenchOptions
from flopcount.benchmark.suites import benchmarks_of
from flopcount.core.files import replacing
from flopcount.core.layer_counts import gated_counts
from flopcount.core.progress import no_progress
from flopcount.core.workload import Workload
from flopcount.counting.command import CountCommand
from flopcount.models.catalogue import MODELS, load
from flopcount.networks.steps import build_step
from flopcount.results.benchmarks import COUNTS
from flopcount.results.record import Record
from flopcount.trace.counter import count

# The real training step of one model from each family. Their layers are kept, to be blamed.
TRACED = ("mlp", "vae", "vgg16", "resnet18", "densenet-bc-16-12", "vit_t_16", "gpt2")
BATCH = 8


def analytic():
    for name in MODELS:
        for mode in ("infer", "train"):
            (row,) = map(vars, CountCommand(target=name, mode=mode, batch=BATCH).run(no_progress))
            yield {"name": name, "mode": mode, **{key: row[key] for key in COUNTS if key in row}}


def traced():
    for name in TRACED:
        step = build_step(load(name), Workload(batch=BATCH), platform="cuda")
        yield {"name": f"{name}, traced", **gated_counts(count(step.fn, *step.abstract_args))}
    _, kernels = benchmarks_of(BenchOptions(targets="kernels"))
    for job in kernels:
        yield {"name": job.name, **gated_counts(job.count())}


if __name__ == "__main__":
    jax.config.update("jax_platforms", "cpu")  # counting needs no device
    # Without a time or a commit, a renewed baseline differs only where a count does.
    environment = {"jax": jax.__version__}
    with replacing(Path(sys.argv[1])) as stream:
        for row in (*analytic(), *traced()):
            record = Record.saved("count", environment, [row]).to_json()
            stream.write(json.dumps(record, separators=(",", ":")).encode() + b"\n")
