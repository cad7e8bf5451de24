"""Measuring every job, and setting a pipeline against the step that it feeds."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from flopcount.benchmark.benchmark import Job, Request
from flopcount.benchmark.collectives import collective_rows
from flopcount.benchmark.measuring import measure_job, measure_sharded_job
from flopcount.benchmark.suites import COLLECTIVES, plan
from flopcount.core.names import fold
from flopcount.core.rows import Progress, Row, no_progress
from flopcount.timing.compiling import Executable, compile_together, compiles_at_once


def bench(
    targets: Sequence[str],
    request: Request,
    progress: Progress = no_progress,
    assumptions: Sequence[str] = (),
) -> Iterator[Row]:
    """A row for each target and batch size. Named kernels come first, as the steps' pipeline."""
    pipeline, others = plan(targets, request)
    if COLLECTIVES in map(fold, targets):
        yield from collective_rows(request.mesh, request.max_time_s, progress)
    jobs = [*pipeline, *others]
    ahead = {} if request.mesh else _compiled_ahead(jobs, progress)
    stages: dict[int | None, list[Row]] = defaultdict(list)
    for done, job in enumerate(jobs):
        progress(f"timing {job.label}", done, len(jobs))
        if request.mesh:
            row = measure_sharded_job(job, request)
        else:
            row = measure_job(job, request, ahead.pop(done, None), progress)
        row["assumptions"] += assumptions if row["device"].startswith("CPU") else ()
        if done < len(pipeline):
            stages[job.batch].append(row)
        elif job.kind != "kernel" and job.batch in stages:
            row |= bottleneck(stages[job.batch], row)
        yield row


def _compiled_ahead(jobs: Sequence[Job], progress: Progress) -> dict[int, Executable]:
    """The first slow ones, by their place, if they can compile side by side.

    One that fails is left out, to fail again in its turn, after the rows before it are saved.
    """
    slow = [(place, job.lower) for place, job in enumerate(jobs) if job.lower]
    if len(slow := slow[: compiles_at_once()]) < 2:
        return {}
    progress(f"compiling {len(slow)} steps at once", 0, len(jobs))
    futures = compile_together(lower() for _, lower in slow)
    return {
        place: future.result()
        for (place, _), future in zip(slow, futures, strict=True)
        if not future.exception()
    }


def bottleneck(stages: Sequence[Row], step: Row) -> Row:
    """The pipeline is the transfer of the first kernel's input, and then each kernel in turn."""
    pipeline_s = stages[0]["transfer_s"] + sum(stage["median_s"] for stage in stages)
    return {
        "pipeline": [stage["name"] for stage in stages],
        "pipeline_s": pipeline_s,
        "bottleneck": "pipeline" if pipeline_s > step["median_s"] else "step",
    }
