"""One benchmark to one result."""

from math import ceil
from typing import Any

import jax

from flopcount.benchmark.benchmark import Benchmark, Operands
from flopcount.benchmark.layer_names import with_layer_names
from flopcount.benchmark.options import BenchOptions
from flopcount.benchmark.result import BenchResult
from flopcount.benchmark.scopes import scope_rows, untraced
from flopcount.calibration.prediction import predict_here
from flopcount.core import units
from flopcount.core.cost import Cost
from flopcount.core.device_counts import device_counts
from flopcount.core.errors import FlopcountError
from flopcount.core.flop_shares import PeakOf
from flopcount.core.layer_counts import layer_counts
from flopcount.core.progress import Progress
from flopcount.core.result import note
from flopcount.hardware.catalogue import recognise
from flopcount.targets.user_code import running
from flopcount.timing import ceilings
from flopcount.timing.ceilings import Ceilings
from flopcount.timing.compiling import WITHOUT_CUDA_GRAPHS, Executable
from flopcount.timing.profile import record
from flopcount.timing.subject import Subject, jitted, plain, precompiled
from flopcount.timing.timer import Timing, time_interleaved

_MOST_BELIEVABLE = 1.15  # of the roofline
_TRANSFER_SHARE = 0.1  # of the time allowed
_PROFILED_S, _PROFILED_CALLS = 0.3, (2, 20)


def measure(
    benchmark: Benchmark, options: BenchOptions, ahead: Executable | None, progress: Progress
) -> BenchResult:
    with running(benchmark.name):
        cost, inputs = benchmark.count(), benchmark.inputs()
        subject = precompiled(ahead, *inputs.args) if ahead else _compiled(benchmark, inputs)
        closed_form = benchmark.closed_form
        working_set = closed_form[1] if closed_form else ceilings.working_set_bytes(cost)
        timing, limits = ceilings.time_against_ceilings(
            subject, working_set, ceilings.matmul_dtypes(cost), options.max_time
        )
        result = _timed_and_counted(benchmark, timing, cost)
        _set_against(limits, result)
        _note_mfu(result, cost, timing.median_s, limits.flops_per_s)
        result.transfer_s = _transfer_s(inputs.from_host, options.max_time)
        _profile(result, _to_profile(benchmark, inputs, subject, options), cost, bool(options.by))
        if benchmark.race:
            benchmark.race(result, options.max_time)
    del subject, inputs  # a calibration may need their memory
    result.predicted_s = None
    if not (cost.unknown or cost.collective_bytes):  # work that the time model knows nothing of
        (result.predicted_s,), assumed = predict_here([cost], not options.no_calibrate, progress)
        note(result, assumed)
    return _finished(result, benchmark)


def measure_sharded(benchmark: Benchmark, options: BenchOptions) -> BenchResult:
    """Ceilings and calibrations are of one device, and say nothing of a mesh."""
    with running(benchmark.name):
        cost = benchmark.count()
        (timing,) = time_interleaved([_compiled(benchmark, benchmark.inputs())], options.max_time)
    devices = options.device_mesh.size if options.device_mesh else cost.devices
    result = _timed_and_counted(benchmark, timing, cost)
    _note_mfu(result, cost, timing.median_s * devices, None)
    result.roofline_fraction = result.predicted_s = None
    return _finished(result, benchmark)


def _compiled(
    benchmark: Benchmark, inputs: Operands, xla_options: dict[str, Any] | None = None
) -> Subject:
    return jitted(
        benchmark.fn,
        *inputs.args,
        donate_argnums=benchmark.donate_argnums,
        consume=benchmark.kind != "function",  # a user's arguments serve every batch size
        compiler_options=xla_options,
    )


def _finished(result: BenchResult, benchmark: Benchmark) -> BenchResult:
    result.warnings = [f"{benchmark.label}: {text}" for text in result.warnings]
    note(result, benchmark.assumptions)
    return result


def _timed_and_counted(benchmark: Benchmark, timing: Timing, cost: Cost) -> BenchResult:
    flops, traffic = benchmark.closed_form or (cost.flops, cost.bytes)
    result = BenchResult(
        name=benchmark.name,
        kind=benchmark.kind,
        batch=benchmark.batch,
        **vars(benchmark.settings),
        device=timing.device,
        median_s=timing.median_s,
        ci_s=list(timing.ci_s),
        compile_s=timing.compile_s,
        items_per_s=benchmark.batch and benchmark.batch / timing.median_s,
        samples_s=list(timing.samples_s),
        warnings=list(timing.warnings),
        matmul_flops=cost.matmul_flops,
        flops=flops,
        bytes=traffic,
        peak_memory_bytes=cost.peak_memory_bytes,
        **device_counts(cost),
    )
    if benchmark.closed_form:
        result.flops_traced, result.bytes_traced = cost.flops, cost.bytes
    else:
        result.layer_counts, result.unknown = layer_counts(cost), list(cost.unknown)
        uncounted = (f"not counted, so the rates are too low: {name}" for name in cost.unknown)
        note(result, cost.assumptions, uncounted)
    result.flops_per_s, result.bytes_per_s = flops / timing.median_s, traffic / timing.median_s
    return result


def _set_against(limits: Ceilings, result: BenchResult) -> None:
    result.peak_flops_per_s, result.peak_bytes_per_s = limits.flops_per_s, limits.bytes_per_s
    result.bound = limits.bound(result.flops, result.bytes)
    result.roofline_fraction = limits.least_time_s(result.flops, result.bytes) / result.median_s
    if result.roofline_fraction > _MOST_BELIEVABLE:
        impossible = (
            f"it ran at {units.percent(result.roofline_fraction)} of the measured limit, so either "
            "the compiler removed work that was counted, or other work on this machine slowed the "
            "probes"
        )
        note(result, warnings=[impossible])


def _note_mfu(result: BenchResult, cost: Cost, seconds: float, peak: float | None) -> None:
    """Against the data sheet, as papers give it, or the measured ``peak`` if there is none."""
    flops, device = cost._by_precision, recognise(jax.local_devices()[0].device_kind)
    if not flops.hardware:
        return
    if device and all(map(device.supports, flops.hardware)):
        peak_of: PeakOf = device.peak_flops_per_s
        precisions = " and ".join(dict.fromkeys(map(device.runs_as, flops.model or flops.hardware)))
        source = (
            f"the data sheet's {units.flops_per_s(flops.blended_peak(peak_of))} in {precisions}"
        )
    elif peak:
        peak_of = dict.fromkeys(flops.hardware, peak).__getitem__
        source = f"the fastest {cost.matmul_dtype} matrix product measured in this run"
    else:
        return
    result.mfu, result.mfu_causal, _ = flops.shares(seconds, peak_of)
    meaning = (
        f"MFU is matmul_flops a second over {source}. It leaves out recomputation and the "
        "optimiser, and counts masked attention scores, which causal MFU doesn't."
    )
    note(result, [meaning])


def _transfer_s(arrays: Any, max_time_s: float) -> float | None:
    if arrays is None:
        return None
    send = plain(lambda: jax.block_until_ready(jax.device_put(arrays)))
    return time_interleaved([send], _TRANSFER_SHARE * max_time_s)[0].median_s


def _to_profile(
    benchmark: Benchmark, inputs: Operands, timed: Subject, options: BenchOptions
) -> Subject:
    named = (
        options.by and benchmark.kind == "function" and with_layer_names(benchmark.fn, inputs.args)
    )
    xla_options = WITHOUT_CUDA_GRAPHS if options.by and jax.default_backend() == "gpu" else None
    if named:
        return jitted(named[0], *named[1], compiler_options=xla_options)
    if xla_options:
        # With arguments of its own, as the timed program has consumed those it was given.
        return _compiled(benchmark, benchmark.inputs(), xla_options)
    return timed


def _profile(result: BenchResult, subject: Subject, cost: Cost, by_scope: bool) -> None:
    """A run of its own, as the profiler slows the host down."""
    result.device_s = None
    if jax.default_backend() == "cpu" and not by_scope:
        return
    fewest, most = _PROFILED_CALLS
    calls = min(max(ceil(_PROFILED_S / result.median_s), fewest), most)
    try:
        if not (timelines := record(subject, calls)):
            raise FlopcountError("the profiler saw no operation")
    except FlopcountError as error:
        note(result, warnings=[f"no device time: {error}"])
        return
    busiest = max(timelines, key=lambda timeline: timeline.busy_s)
    result.device_s = busiest.busy_s / calls
    if by_scope:
        result.scopes = scope_rows(busiest, calls, cost)
        if any(part["scope"] for part in result.scopes):
            note(result, warnings=untraced(busiest))
