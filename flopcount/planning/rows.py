"""A plan as a row of results."""

from collections.abc import Iterator

from flopcount.core import units
from flopcount.core.rows import Row
from flopcount.hardware.uncertainty import step_range
from flopcount.planning.assumptions import assumptions, case_of
from flopcount.planning.planner import Plan
from flopcount.planning.search import MOST_DEVICES, what_would_fit

_SUMMARY = ("device", "devices", "step_s", "total_s", "device_hours", "usd", "frontier")


def plan_row(plan: Plan, advise: bool = True) -> Row:
    """With ``advise``, it warns of what is wrong with the plan and says what would do."""
    job, state = plan.job, plan.job.whole.step.memory
    scenario, device = job.scenario, job.device
    low, high, doubts = step_range(plan.step_s, case_of(plan), job.fit)
    time = {part: float(seconds) for part, seconds in plan.time._asdict().items()}
    held = plan.memory._asdict()
    held["workspace"] += held.pop("copies")
    flops = job.model_flops(plan.batch)
    peak = plan.devices * device.peak_flops_per_s(job.workload.precision)
    row: Row = {
        "name": scenario.name or job.target.name,
        "device": device.name,
        "devices": plan.devices,
        "step_s": plan.step_s,
        "step_s_low": low,
        "step_s_high": high,
        "mfu": flops / (plan.step_s * peak) if plan.step_s else None,
        "memory_bytes": sum(held.values()),
        "fits": plan.fits,
        "total_s": plan.total_s,
        "device_hours": plan.device_hours,
        "usd": plan.usd,
        "model": job.target.name,
        "params": job.whole.params,
        "matmul_flops": flops,
        "mode": scenario.mode,
        "precision": job.workload.precision,
        "stack": scenario.stack,
        "batch": plan.batch,
        "seq_len": job.target.seq_len,
        **_layout(plan),
        "steps": plan.steps,
        "usd_per_hour": device.usd_per_hour,
        "device_memory_bytes": device.memory_bytes,
        "network_bytes_per_s": plan.network_bytes_per_s,
        "published_runs": job.fit.runs.get(device.name, 0),
        "checkpoint_bytes": state.weights + state.optimizer if state.optimizer else None,
        "bound": max(time, key=time.__getitem__),
        "time_breakdown": time,
        "memory_breakdown": held,
    }
    if measured := scenario.measured_step_s:
        row |= {"measured_step_s": measured, "error": plan.step_s / measured - 1}
    if plan.meets is not None:
        row |= {"deadline_s": scenario.deadline, "budget_usd": scenario.budget}
        row |= {"meets": plan.meets, "frontier": plan.frontier}
    row["assumptions"] = [*doubts, *assumptions(plan)]
    row["warnings"] = list(_warnings(plan, row)) if advise else []
    return row


def summary(plan: Plan) -> Row:
    """Enough of an option that wasn't chosen to set it against the one that was."""
    values = (plan.step_s, plan.total_s, plan.device_hours, plan.usd, plan.frontier)
    return dict(zip(_SUMMARY, (plan.job.device.name, plan.devices, *values), strict=True))


def _layout(plan: Plan) -> Row:
    layout = plan.layout
    sizes = {axis: int(getattr(layout, axis)) for axis in ("fsdp", "tp", "pp", "cp", "replicas")}
    remat = None if plan.job.target.as_written else plan.remat
    return {**sizes, "micro_batch": int(layout.micro_batch), "remat": remat}


def _warnings(plan: Plan, row: Row) -> Iterator[str]:
    job, scenario = plan.job, plan.job.scenario
    name = f"{row['name']} on {plan.devices:,} × {job.device.name}"
    name = f"{scenario.place}: {name}" if scenario.place else name
    if not plan.fits:
        yield (
            f"{name} doesn't fit: it needs {units.size(row['memory_bytes'])} of each device's "
            f"{units.size(job.device.usable_bytes)} usable. {_remedy(plan)}"
        )
    if scenario.stack == "jax" and (short := job.device.allocator_warning(row["memory_bytes"])):
        yield f"{name} {short}."
    ranks = row["fsdp"] * row["replicas"]
    padded = ranks * row["micro_batch"] * int(plan.layout.micro_batches)
    if padded > plan.batch:
        yield f"{name}: the batch of {plan.batch:,} divides unevenly, and is timed as {padded:,}."
    if row.get("meets") is False and scenario.place:
        yield f"{name} is the nearest to a deadline or budget that no plan meets."
    yield from job.target.warnings


def _remedy(plan: Plan) -> str:
    if plan.job.target.as_written:  # every device would hold the same
        return "Give the function a smaller batch, or choose a device with more memory."
    if not (other := what_would_fit(plan)):
        return f"No layout on up to {MOST_DEVICES:,} of them fits with this batch."
    layout = _layout(other)
    parts = [f"{axis} {layout[axis]}" for axis in ("fsdp", "tp", "pp", "cp") if layout[axis] > 1]
    parts += [f"micro_batch {layout['micro_batch']}", f"remat {layout['remat']}"]
    return f"It would fit on {other.devices:,} with {', '.join(parts)}."
