"""Measuring every benchmark, and setting a pipeline against the step that it feeds."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from flopcount.benchmark.benchmark import Benchmark
from flopcount.benchmark.collectives import collective_rows
from flopcount.benchmark.measuring import measure, measure_sharded
from flopcount.benchmark.options import COLLECTIVES, BenchOptions
from flopcount.benchmark.result import BenchResult
from flopcount.benchmark.suites import benchmarks_of
from flopcount.core.progress import Progress
from flopcount.core.result import note
from flopcount.timing import allocator
from flopcount.timing.compiling import Executable, compile_together, compiles_at_once


def bench(options: BenchOptions, progress: Progress) -> Iterator[BenchResult]:
    """A row for each target and batch size. Named kernels come first, as the steps' pipeline."""
    pipeline, others = benchmarks_of(options)
    if COLLECTIVES in options.names:
        yield from collective_rows(options.device_mesh, options.max_time, progress)
    benchmarks = [*pipeline, *others]
    ahead = {} if options.device_mesh else _compiled_ahead(benchmarks, progress)
    stages: dict[int | None, list[BenchResult]] = defaultdict(list)
    for done, benchmark in enumerate(benchmarks):
        progress(f"timing {benchmark.label}", done, len(benchmarks))
        if options.device_mesh or (benchmark.kind == "function" and benchmark.count().mesh):
            row = measure_sharded(benchmark, options)
        else:
            row = measure(benchmark, options, ahead.pop(done, None), progress)
        note(row, allocator.assumptions(row.device))
        if done < len(pipeline):
            stages[benchmark.batch].append(row)
        elif benchmark.kind != "kernel" and benchmark.batch in stages:
            find_bottleneck(stages[benchmark.batch], row)
        yield row


def _compiled_ahead(benchmarks: Sequence[Benchmark], progress: Progress) -> dict[int, Executable]:
    """The first slow ones, by their place, if they can compile side by side.

    One that fails is left out, to fail again in its turn, after the rows before it are saved.
    """
    slow = [
        (place, benchmark.lower) for place, benchmark in enumerate(benchmarks) if benchmark.lower
    ]
    if len(slow := slow[: compiles_at_once()]) < 2:
        return {}
    progress(f"compiling {len(slow)} steps at once", 0, len(benchmarks))
    futures = compile_together(lower() for _, lower in slow)
    return {
        place: future.result()
        for (place, _), future in zip(slow, futures, strict=True)
        if not future.exception()
    }


def find_bottleneck(stages: Sequence[BenchResult], step: BenchResult) -> None:
    """The pipeline is the transfer of the first kernel's input, and then each kernel in turn."""
    step.pipeline = [stage.name for stage in stages]
    step.pipeline_s = (stages[0].transfer_s or 0) + sum(stage.median_s for stage in stages)
    step.bottleneck = "pipeline" if step.pipeline_s > step.median_s else "step"
