"""The time of a step on a device: its operations, and what it waits for."""

from typing import NamedTuple

import numpy as np

from flopcount.core.op_table import Array, OpTable
from flopcount.core.step import Amount, Step
from flopcount.hardware.communication import Traffic, Traffics, traffics_of
from flopcount.hardware.constants import Constants, Fit, published_fit, tags_of
from flopcount.hardware.device import Device
from flopcount.hardware.op_time import Speeds, Value, op_seconds, seconds_at
from flopcount.hardware.speeds import check_precisions, peaks_of, performance

SLOWEST_LINK_BYTES_PER_S = 15.75e9  # PCIe 3, for a device whose data sheet gives none
DEVICES_ON_A_BOARD = 8
_BACKWARD_SHARE = 2 / 3


class StepTime(NamedTuple):
    """Seconds, under the name of what they are spent on."""

    compute: Array
    memory: Array
    launch: Array
    communication: Array  # the part that nothing hides
    pipeline: Array  # idle, while it fills and drains
    stragglers: Array

    @property
    def total(self) -> Array:
        total: Array = np.sum(self, axis=0)
        return total


class PlacedStep(NamedTuple):
    """A step laid over a device's links, without its operations. No constant has a part in it."""

    micro_batches: Amount
    layer_share: Amount
    update_share: Amount
    handled_bytes: Amount
    stages: Amount
    chunks: Amount
    devices: Amount
    traffics: Traffics
    link_bytes_per_s: Value
    network_bytes_per_s: Value  # NaN, unless the user has given it

    @classmethod
    def on(cls, device: Device, step: Step) -> "PlacedStep":
        return cls(
            **{name: getattr(step, name) for name in cls._fields[:6]},
            devices=step.devices,
            traffics=traffics_of(step, device),
            link_bytes_per_s=device.link_bytes_per_s or SLOWEST_LINK_BYTES_PER_S,
            network_bytes_per_s=device.network_bytes_per_s or np.nan,
        )


def predict(
    step: Step, device: Device, tags: tuple[str, ...] = (), fit: Fit | None = None
) -> StepTime:
    """For each of the step's layouts. By default it runs under JAX, by the published constants."""
    constants, speeds = performance(device, tags or tags_of(device, "jax"), fit or published_fit())
    # Many layouts give a device the same operations, so each distinct table is priced once.
    distinct, which = np.unique(step.samples + 1j * step.tensor_share, return_inverse=True)
    table = step.ops.table(distinct.real, distinct.imag)
    busy = busy_seconds(table, step.ops.phases, speeds, constants).sum(axis=-1)
    # A fit may make recomputation cheaper than the same work done first, but not than the peak.
    at_peak, updates = seconds_at(table, peaks_of(device)), step.ops.phases == "other"
    least = np.array([at_peak @ ~updates, at_peak @ updates])
    busy[:, 0] += np.maximum(least - busy.sum(axis=1), 0)
    return step_time(busy[..., which.ravel()], PlacedStep.on(device, step), speeds, constants)


def seconds_on(step: Step, device: Device) -> float:
    """The same for a single layout, refusing a device that can't run it."""
    check_precisions(step, device)
    return float(predict(step, device).total.item())


def network_in_use(
    step: Step, device: Device, tags: tuple[str, ...] = (), fit: Fit | None = None
) -> float | None:
    """The rate of each device in a single layout, if it sends anything to other hosts."""
    placed = PlacedStep.on(device, step)
    if not any(traffic.network_bytes for traffic in placed.traffics):
        return None
    constants, _ = performance(device, tags or tags_of(device, "jax"), fit or published_fit())
    return float(_network_bytes_per_s(placed, constants))


def busy_seconds(table: OpTable, phases: Array, speeds: Speeds, constants: Constants) -> Array:
    """Each operation's ``OpSeconds`` as part of a micro-batch, and then as part of the update."""
    seconds, updates = np.array(op_seconds(table, speeds)), phases == "other"
    in_pass = np.where(phases == "recompute", constants.recompute_cost, ~updates)
    return np.array([seconds * in_pass, seconds * updates])


def step_time(summed: Array, step: PlacedStep, speeds: Speeds, constants: Constants) -> StepTime:
    """``summed`` is ``busy_seconds``, summed over the operations."""
    one_pass, update = summed
    compute, memory, launch = one_pass * step.layer_share * step.micro_batches
    handling = constants.weight_sweeps * step.handled_bytes / speeds.bytes_per_s
    memory = memory + handling * step.micro_batches
    busy = compute + memory + launch

    def exposed(traffic: Traffic, overlap: Value, window: Array) -> Array:
        sending = _sending_s(traffic, step, constants)
        waiting: Array = sending - overlap * np.minimum(sending, window)
        return waiting + traffic.hops * constants.hop_s

    weights, gradients, activations = step.traffics
    last_backward = _BACKWARD_SHARE * busy / step.micro_batches
    within_passes = exposed(weights, constants.data_overlap, busy) + exposed(
        activations, constants.model_overlap, busy
    )
    waiting = within_passes + exposed(gradients, constants.data_overlap, last_backward)

    # Interleaving shortens the bubble only if there are micro-batches enough to fill the stages.
    interleaved = np.maximum(constants.bubble, 1 / step.chunks)
    bubble = np.where(step.micro_batches >= step.stages, interleaved, 1.0)
    idle = (busy + within_passes) * bubble * (step.stages - 1) / step.micro_batches
    doublings = np.log2(np.maximum(step.devices / DEVICES_ON_A_BOARD, 1))
    stragglers = busy * constants.straggling * doublings + constants.host_sync_s * (doublings > 0)
    compute, memory = np.array([compute, memory]) + update[:2] * step.update_share
    launch = launch + update[2] * step.layer_share  # a shard takes as many kernels as the whole
    return StepTime(compute, memory, launch + speeds.call_s, waiting, idle, stragglers)


def _network_bytes_per_s(step: PlacedStep, constants: Constants) -> Array:
    """The user's rate, or else the fitted one. No network outruns the device's own links."""
    fitted = np.minimum(
        constants.network_bytes_per_s, step.link_bytes_per_s * constants.link_efficiency
    )
    return np.where(np.isnan(step.network_bytes_per_s), fitted, step.network_bytes_per_s)


def _sending_s(traffic: Traffic, step: PlacedStep, constants: Constants) -> Array:
    seconds: Array = traffic.link_bytes / (
        step.link_bytes_per_s * constants.link_efficiency
    ) + traffic.network_bytes / _network_bytes_per_s(step, constants)
    return seconds
