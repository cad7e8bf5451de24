"""A plan as a row of results."""

from collections.abc import Iterator

from flopcount.core import units
from flopcount.core.rows import Row
from flopcount.hardware.memory import allocator_warning
from flopcount.hardware.uncertainty import step_range
from flopcount.planning.assumptions import assumptions, case_of
from flopcount.planning.planner import Plan
from flopcount.planning.search import MOST_DEVICES, Option, what_would_fit
from flopcount.planning.target import TracedTarget

_SUMMARY = ("device", "devices", "step_s", "total_s", "device_hours", "usd", "frontier")


def plan_row(option: Option, advise: bool = True) -> Row:
    """With ``advise``, it warns of what is wrong with the plan and says what would do."""
    plan = option.plan
    job, footprint = plan.job, plan.footprint
    scenario, device = job.scenario, job.device
    low, high, doubts = step_range(plan.step_s, case_of(plan), job.fit)
    time = {part: float(seconds) for part, seconds in plan.time._asdict().items()}
    held = {part: int(size) for part, size in plan.memory._asdict().items()}
    calls = plan.devices if isinstance(job.target, TracedTarget) else plan.batch
    flops = footprint.useful_flops * calls
    peak = plan.devices * device.peak_flops_per_s(job.setup.precision)
    checkpoint = footprint.weights + footprint.optimizer_state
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
        "params": footprint.params,
        "matmul_flops": flops,
        "mode": "train" if footprint.training else "infer",
        "precision": job.setup.precision,
        "stack": scenario.stack,
        "batch": plan.batch,
        "seq_len": job.target.seq_len,
        **_layout(plan),
        "steps": plan.steps,
        "usd_per_hour": device.usd_per_hour,
        "device_memory_bytes": device.memory_bytes,
        "network_bytes_per_s": plan.network_bytes_per_s,
        "published_runs": job.fit.runs.get(device.name, 0),
        "checkpoint_bytes": checkpoint if footprint.optimizer_state else None,
        "bound": max(time, key=time.__getitem__),
        "time_breakdown": time,
        "memory_breakdown": held,
    }
    if measured := scenario.measured_step_s:
        row |= {"measured_step_s": measured, "error": plan.step_s / measured - 1}
    if option.meets is not None:
        row |= {"deadline_s": scenario.deadline, "budget_usd": scenario.budget}
        row |= {"meets": option.meets, "frontier": option.frontier}
    row["assumptions"] = [*doubts, *assumptions(plan)]
    row["warnings"] = list(_warnings(plan, row)) if advise else []
    return row


def summary(option: Option) -> Row:
    """Enough of an option that wasn't chosen to set it against the one that was."""
    plan = option.plan
    values = (plan.step_s, plan.total_s, plan.device_hours, plan.usd, option.frontier)
    return dict(zip(_SUMMARY, (plan.job.device.name, plan.devices, *values), strict=True))


def _layout(plan: Plan) -> Row:
    layout = plan.layout
    sizes = {axis: int(getattr(layout, axis)) for axis in ("fsdp", "tp", "pp", "cp", "replicas")}
    traced = isinstance(plan.job.target, TracedTarget)
    micro_batch = plan.batch // plan.devices if traced else int(layout.micro_batch)
    return {**sizes, "micro_batch": micro_batch, "remat": None if traced else plan.footprint.remat}


def _warnings(plan: Plan, row: Row) -> Iterator[str]:
    job, scenario = plan.job, plan.job.scenario
    name = f"{row['name']} on {plan.devices:,} × {job.device.name}"
    name = f"{scenario.place}: {name}" if scenario.place else name
    if not plan.fits:
        yield (
            f"{name} doesn't fit: it needs {units.size(row['memory_bytes'])} of each device's "
            f"{units.size(job.usable_bytes)} usable. {_remedy(plan)}"
        )
    if scenario.stack == "jax" and (short := allocator_warning(row["memory_bytes"], job.device)):
        yield f"{name} {short}."
    ranks = row["fsdp"] * row["replicas"]
    padded = ranks * row["micro_batch"] * int(plan.layout.micro_batches)
    if padded > plan.batch:
        yield f"{name}: the batch of {plan.batch:,} divides unevenly, and is timed as {padded:,}."
    if row.get("meets") is False and scenario.place:
        yield f"{name} is the nearest to a deadline or budget that no plan meets."
    if isinstance(job.target, TracedTarget):
        yield from job.target.warnings


def _remedy(plan: Plan) -> str:
    if isinstance(plan.job.target, TracedTarget):
        return "Give the function a smaller batch, or choose a device with more memory."
    if not (other := what_would_fit(plan)):
        return f"No layout on up to {MOST_DEVICES:,} of them fits with this batch."
    layout = _layout(other)
    parts = [f"{axis} {layout[axis]}" for axis in ("fsdp", "tp", "pp", "cp") if layout[axis] > 1]
    parts += [f"micro_batch {layout['micro_batch']}", f"remat {layout['remat']}"]
    return f"It would fit on {other.devices:,} with {', '.join(parts)}."
