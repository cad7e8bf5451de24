"""One benchmark to one row."""

from math import ceil
from typing import Any

import jax

from flopcount.benchmark.benchmark import Benchmark, Operands
from flopcount.benchmark.layer_names import with_layer_names
from flopcount.benchmark.options import BenchOptions
from flopcount.benchmark.scopes import scope_rows, untraced
from flopcount.calibration.prediction import predict_here
from flopcount.core import units
from flopcount.core.cost import Cost
from flopcount.core.errors import FlopcountError
from flopcount.core.layer_counts import layer_counts
from flopcount.core.rows import Progress, Row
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
) -> Row:
    with running(benchmark.name):
        cost, inputs = benchmark.count(), benchmark.inputs()
        subject = precompiled(ahead, *inputs.args) if ahead else _compiled(benchmark, inputs)
        flops, traffic = benchmark.closed_form or (cost.flops, cost.bytes)
        working_set = traffic if benchmark.closed_form else ceilings.working_set_bytes(cost)
        timing, limits = ceilings.time_against_ceilings(
            subject, working_set, ceilings.matmul_dtypes(cost), options.max_time
        )
        parts = [
            {
                "name": benchmark.name,
                "kind": benchmark.kind,
                "batch": benchmark.batch,
                **benchmark.settings,
            },
            _timed(timing, benchmark.batch),
            _counted(cost, flops, traffic, traced_apart=benchmark.closed_form is not None),
            _against_ceilings(timing.median_s, flops, traffic, limits),
            _utilisation(cost, timing.median_s, limits.flops_per_s),
            {"transfer_s": _transfer_s(inputs.from_host, options.max_time)},
            _profiled(
                _to_profile(benchmark, inputs, subject, options), timing, cost, bool(options.by)
            ),
            benchmark.extras(options.max_time),
        ]
    del subject, inputs  # a calibration may need their memory
    parts += [_predicted(cost, options, progress), {"assumptions": benchmark.assumptions}]
    return _merged(parts, benchmark.label)


def measure_sharded(benchmark: Benchmark, options: BenchOptions) -> Row:
    """Ceilings and calibrations are of one device, and say nothing of a mesh."""
    assert options.device_mesh
    cost = benchmark.count()
    subject = _compiled(benchmark, benchmark.inputs())
    (timing,) = time_interleaved([subject], options.max_time)
    parts = [
        {
            "name": benchmark.name,
            "kind": benchmark.kind,
            "batch": benchmark.batch,
            **benchmark.settings,
        },
        _timed(timing, benchmark.batch),
        _counted(cost, cost.flops, cost.bytes, traced_apart=False),
        {"flops_per_s": cost.flops / timing.median_s, "bytes_per_s": cost.bytes / timing.median_s},
        _utilisation(cost, timing.median_s * options.device_mesh.size, None),
        {"roofline_fraction": None, "predicted_s": None, "assumptions": benchmark.assumptions},
    ]
    return _merged(parts, benchmark.label)


def _compiled(
    benchmark: Benchmark, inputs: Operands, flags: dict[str, Any] | None = None
) -> Subject:
    return jitted(
        benchmark.fn,
        *inputs.args,
        donate_argnums=benchmark.donate_argnums,
        consume=benchmark.kind != "function",  # a user's arguments serve every batch size
        compiler_options=flags,
    )


def _merged(parts: list[Row], label: str) -> Row:
    row = {key: value for part in parts for key, value in part.items()}
    row["warnings"] = [f"{label}: {text}" for part in parts for text in part.get("warnings", ())]
    row["assumptions"] = [text for part in parts for text in part.get("assumptions", ())]
    return row


def _timed(timing: Timing, batch: int | None) -> Row:
    return {
        "device": timing.device,
        "median_s": timing.median_s,
        "ci_s": list(timing.ci_s),
        "compile_s": timing.compile_s,
        "items_per_s": batch and batch / timing.median_s,
        "samples_s": list(timing.samples_s),
        "warnings": timing.warnings,
    }


def _counted(cost: Cost, flops: int, traffic: int, traced_apart: bool) -> Row:
    amounts = {
        "matmul_flops": cost.matmul_flops,
        "flops": flops,
        "bytes": traffic,
        "peak_memory_bytes": cost.peak_memory_bytes,
    }
    if traced_apart:
        return amounts | {"flops_traced": cost.flops, "bytes_traced": cost.bytes}
    return amounts | {
        "layer_counts": layer_counts(cost),
        "unknown": list(cost.unknown),
        "assumptions": cost.assumptions,
        "warnings": [f"not counted, so the rates are too low: {name}" for name in cost.unknown],
    }


def _predicted(cost: Cost, options: BenchOptions, progress: Progress) -> Row:
    if cost.unknown or cost.collective_bytes:  # work that the time model knows nothing of
        return {"predicted_s": None}
    (seconds,), assumptions = predict_here([cost], not options.no_calibrate, progress)
    return {"predicted_s": seconds, "assumptions": assumptions}


def _against_ceilings(seconds: float, flops: int, traffic: int, limits: Ceilings) -> Row:
    fraction = limits.least_time_s(flops, traffic) / seconds
    impossible = (
        f"it ran at {units.percent(fraction)} of the measured limit, so either the compiler "
        "removed work that was counted, or other work on this machine slowed the probes"
    )
    return {
        "flops_per_s": flops / seconds,
        "bytes_per_s": traffic / seconds,
        "peak_flops_per_s": limits.flops_per_s,
        "peak_bytes_per_s": limits.bytes_per_s,
        "bound": limits.bound(flops, traffic),
        "roofline_fraction": fraction,
        "warnings": [impossible] if fraction > _MOST_BELIEVABLE else [],
    }


def _utilisation(cost: Cost, seconds: float, measured_peak: float | None) -> Row:
    """Against the data sheet, as papers give it, or the measured peak if there is none."""
    if (dtype := cost.matmul_dtype) is None:
        return {"mfu": None}
    device = recognise(jax.local_devices()[0].device_kind)
    peak, source = measured_peak, f"the fastest {dtype} matrix product measured in this run"
    if device and device.supports(dtype):
        peak = device.peak_flops_per_s(dtype)
        source = f"the data sheet's {units.flops_per_s(peak)} in {device.runs_as(dtype)}"
    if peak is None:
        return {"mfu": None}
    return {
        "mfu": cost.model_flops / seconds / peak,
        "assumptions": [
            f"MFU is matmul_flops a second over {source}. It leaves out recomputation, and counts "
            "masked attention scores."
        ],
    }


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
    flags = WITHOUT_CUDA_GRAPHS if options.by and jax.default_backend() == "gpu" else None
    if named:
        return jitted(named[0], *named[1], compiler_options=flags)
    if flags:  # with arguments of its own, as the timed program has consumed those it was given
        return _compiled(benchmark, benchmark.inputs(), flags)
    return timed


def _profiled(subject: Subject, timing: Timing, cost: Cost, by_scope: bool) -> Row:
    """A run of its own, as the profiler slows the host down."""
    if jax.default_backend() == "cpu" and not by_scope:
        return {"device_s": None}
    fewest, most = _PROFILED_CALLS
    calls = min(max(ceil(_PROFILED_S / timing.median_s), fewest), most)
    try:
        timelines = record(subject, calls)
    except FlopcountError as error:
        return {"device_s": None, "warnings": [f"no device time: {error}"]}
    if not timelines:
        return {"device_s": None, "warnings": ["no device time: the profiler saw no operation"]}
    busiest = max(timelines, key=lambda timeline: timeline.busy_s)
    row: Row = {"device_s": busiest.busy_s / calls}
    if by_scope:
        row["scopes"] = scope_rows(busiest, calls, cost)
        if any(part["scope"] for part in row["scopes"]):
            row["warnings"] = untraced(busiest)
    return row
