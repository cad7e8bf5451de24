"""What a plan takes for granted, in sentences that many plans can share."""

from collections.abc import Iterator

from flopcount.core import units
from flopcount.hardware.assumptions import of_function
from flopcount.hardware.device import USABLE_SHARE, Device
from flopcount.hardware.generations import host_link_of
from flopcount.hardware.speeds import check_precisions
from flopcount.hardware.step_time import SLOWEST_LINK_BYTES_PER_S
from flopcount.models.arithmetic.variants import variant_notes
from flopcount.planning.evidence import BRIEF_STEP_S, Adjustment, Evidence
from flopcount.planning.planner import Plan
from flopcount.planning.scenario import AUTO, Scenario
from flopcount.planning.search import BRIEFEST_RUN_S
from flopcount.targets.target import FunctionTarget, ModelTarget

_MUCH_WAITING = 0.15
_OFFLOADED = {
    "activations": "saved activations",
    "optimizer": "the optimiser's state",
    "both": "saved activations and the optimiser's state",
}


def assumptions(plan: Plan) -> list[str]:
    job, target = plan.job, plan.job.target
    return [
        *(_of_model(plan, target) if isinstance(target, ModelTarget) else _of_function(plan)),
        *_of_choices(plan),
        *of_device(job.device, plan.devices, job.scenario, plan.network_bytes_per_s),
        *of_evidence(plan.adjustment, job.evidence),
        *_of_run(plan),
    ]


def _of_model(plan: Plan, target: ModelTarget) -> Iterator[str]:
    job, workload = plan.job, plan.workload
    yield from variant_notes(target.model, workload)
    if sentence := job.device.precision_assumption(workload.precision):
        yield sentence
    if workload.mode == "train":
        optimizer = {"sgd": "SGD with momentum", "adamw": "AdamW"}
        trained = "adapters" if workload.lora else "weights"
        yield (
            f"Training uses {optimizer[workload.optimizer or target.model.optimizer]}, with "
            f"{trained}, gradients and optimiser state in float32."
        )
        if plan.memory.gradients < int(plan.step.moments.gradients.max()):
            yield "Memory is that of the fullest moment, when not all of the gradients exist yet."
    elif target.seq_len:
        yield "Inference is one pass over whole sequences. To generate tokens, plan --mode serve."
    if target.divisible.blocks > 1 or target.seq_len:
        yield (
            "Attention is a fused kernel that stores no scores (--attention flash); in JAX that "
            "means cuDNN's or a Pallas one, not the default of dot_product_attention."
            if workload.flash
            else "Attention writes out its scores (--attention plain)."
        )
        yield "MFU counts masked attention scores and no recomputation. Causal MFU counts neither."
    if plan.seconds_at_peak.mfu > plan.step_s:
        yield "MFU is past 100% because it credits scores that a mask hides, which never run."
    if not job.scenario.batch:
        yield "The batch was left open, so it is one that keeps each device busy; --batch sets it."
    yield from _of_layout(plan)


def _of_layout(plan: Plan) -> Iterator[str]:
    """With these, a plan names whatever sets it apart from one with a device or a sample less."""
    scenario, workload, layout = plan.job.scenario, plan.workload, plan.layout
    if workload.remat != "none" and scenario.remat in (None, AUTO):
        why = (
            "To send the host less"
            if scenario.offload in ("activations", "both")
            else "For want of memory"
        )
        yield f"{why}, remat is {workload.remat}: the backward pass repeats some work."
    if workload.loss_chunks > 1:
        yield f"The loss is taken in {workload.loss_chunks} chunks, each with its gradient at once."
    if workload.offload != "none":
        rate = units.bytes_per_s(host_link_of(plan.job.device))
        yield f"The host keeps {_OFFLOADED[workload.offload]}, and its link carries {rate}."
    if layout.micro_batches > 1 and not scenario.micro_batch:
        yield "A step is several micro-batches, for want of memory or to fill a pipeline."
    if layout.pp > 1:
        yield "Each stage of the pipeline holds an equal share of the model, in vp chunks."
    if layout.expert_tp > 1 and layout.ep > 1:
        yield "Each expert is cut between expert_tp devices, beside the ep that have other experts."
    if plan.shares_optimizer:
        yield (
            "Replicas share out the optimiser's state and its float32 weights, and keep gradients "
            "in the precision of the arithmetic; --shard-optimizer sets this."
        )
    is_open = not scenario.given("fsdp", "tp", "pp", "cp")
    if is_open and plan.job.target.divisible.heads > 1 and plan.devices & (plan.devices - 1):
        yield "A count that isn't a power of two divides into fewer layouts, and may be slower."


def _of_function(plan: Plan) -> Iterator[str]:
    job, whole = plan.job, plan.job.whole
    yield from check_precisions(whole.step.ops.each, job.device)
    yield from job.target.assumptions
    if isinstance(job.target, FunctionTarget):
        yield from of_function(job.target.cost, job.chip)
    if plan.layout.replicas > 1 and job.workload.training:
        who = "The mesh is replicated, and its devices each" if job.target.mesh else None
        yield (
            f"{who or 'The devices are replicas, which'} all-reduce "
            f"{units.size(whole.seams.dense.trained)} of gradients for "
            f"{units.count(whole.params.stored)} parameters in each step; "
            "--params sets their number."
        )


def _of_choices(plan: Plan) -> Iterator[str]:
    scenario = plan.job.scenario
    if plan.time.communication > _MUCH_WAITING * plan.step_s:
        yield "The devices spend much of a step waiting for what they exchange."
    if scenario.deadline and not scenario.device:
        yield "Under a deadline, the device is chosen by cost, and so by the prices given here."
    elif scenario.budget and not scenario.device:
        yield "Under a budget, only devices with a price are considered."
    elif not scenario.device:
        yield "The device was left open. The best is that with the least device time for a sample."
    if plan.job.scenario.devices or not plan.fits:
        return
    if not (scenario.deadline or scenario.budget):
        count = "that of the mesh" if plan.job.target.mesh else "the fewest that fit"
        yield f"The number of devices was left open, so it is {count}."
    elif plan.total_s and plan.total_s < BRIEFEST_RUN_S:
        yield (
            f"No devices are added to a run that is under {BRIEFEST_RUN_S // 60} minutes, since "
            "starting them would take longer than they save."
        )


def of_device(
    device: Device, devices: int, scenario: Scenario, network_bytes_per_s: float | None
) -> Iterator[str]:
    yield f"A job fits if it needs at most {USABLE_SHARE:.0%} of a device's memory."
    if device.reserved_bytes:
        yield f"Of {device.name}'s memory, programs can use {units.size(device.available_bytes)}."
    if devices > 1 and not device.link_bytes_per_s:
        rate = units.bytes_per_s(SLOWEST_LINK_BYTES_PER_S)
        yield f"The catalogue has no link rate for {device.name}, so it is that of PCIe 3, {rate}."
    if not network_bytes_per_s:
        return
    if not scenario.devices_per_host:
        yield (
            "Each replica of 64 TPUs or more has a slice of its own; --devices-per-host sets it."
            if device.is_tpu
            else f"A host's fast links join {device.devices_per_host}; --devices-per-host sets it."
        )
    if not device.is_tpu and devices % device.devices_per_host:
        yield "The devices don't fill their hosts, and are taken to be spread evenly over them."
    if not device.network_bytes_per_s:
        yield "The network between hosts is as usual for the generation; --network-gb-s sets it."


def of_evidence(adjustment: Adjustment, evidence: Evidence) -> Iterator[str]:
    if adjustment.runs:
        yield (
            "The time and its range are adjusted by your own runs, the more as they share its "
            "device, kind of model, model and layout."
        )
    elif evidence.runs:
        yield (
            "Your own runs change nothing here: none has this stack, kind of device and mode, and "
            f"steps on the same side of {units.duration(BRIEF_STEP_S)}."
        )


def of_price(device: Device) -> str:
    if device.usd_per_hour is None:
        return "A device without a price has no cost and is not ranked by it; --price gives one."
    return f"{device.name} costs {units.usd(device.usd_per_hour)} an hour ({device.price_source})."


def _of_run(plan: Plan) -> Iterator[str]:
    if plan.steps:
        yield "Totals are of steps alone: no start-up, input stalls, evaluation, saves or restarts."
        yield of_price(plan.job.device)
