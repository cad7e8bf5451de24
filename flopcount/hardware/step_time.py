"""The time of a step on many devices: each one's operations, and what it waits for."""

from typing import NamedTuple

import numpy as np

from flopcount.hardware.communication import Collectives, Traffic, collectives
from flopcount.hardware.constants import Constants
from flopcount.hardware.device import Device
from flopcount.hardware.footprint import Footprint
from flopcount.hardware.layouts import Layouts
from flopcount.hardware.op_table import Array, OpTable
from flopcount.hardware.op_time import OpSeconds, Speeds, Value, op_seconds

SLOWEST_LINK_BYTES_PER_S = 15.75e9  # PCIe 3, for a device whose data sheet gives none
DEVICES_ON_A_BOARD = 8
_SMALLEST_SLICE = 64
_BACKWARD_SHARE = 2 / 3


class Demand(NamedTuple):
    """What a layout asks of the hardware beyond its operations. No constant has a part in it."""

    micro_batches: Array
    stages: Array
    slowest_stage: Array  # its share of the model
    least_bubble: Array  # if every block were interleaved on its own
    devices: Array
    update_bytes: Array
    weight_bytes: Array  # cast, copied and accumulated in each micro-batch of training
    collectives: Collectives
    link_bytes_per_s: Value
    network_bytes_per_s: Value  # NaN, unless the user has given it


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


def demand_of(step: Footprint, layouts: Layouts, device: Device, slices: bool) -> Demand:
    """With ``slices``, each large replica has a TPU slice of its own."""
    per_host = np.asarray(device.devices_per_host)
    if slices:
        replica = layouts.tp * layouts.cp * layouts.fsdp
        per_host = np.where(replica >= _SMALLEST_SLICE, np.minimum(replica, per_host), per_host)
    blocks = max(step.layers - 2, 1)  # between the embedding and the head
    whole = blocks + step.head
    fullest = np.maximum(np.ceil(whole / layouts.pp), step.head)
    return Demand(
        layouts.micro_batches,
        layouts.pp,
        np.minimum(fullest / whole, 1),
        np.minimum(layouts.pp / blocks, 1),
        layouts.devices,
        step.update_traffic / (layouts.fsdp * layouts.tp * layouts.pp),
        step.sent_weights * (step.gradients > 0) / (layouts.tp * layouts.pp),
        collectives(step, layouts, per_host),
        device.link_bytes_per_s or SLOWEST_LINK_BYTES_PER_S,
        device.network_bytes_per_s or np.nan,
    )


def pass_seconds(
    table: OpTable, recomputed: Array, speeds: Speeds, constants: Constants
) -> OpSeconds:
    """Of each operation, as one micro-batch goes forwards and backwards through the model."""
    weight = np.where(recomputed, constants.recompute_cost, 1.0)
    return OpSeconds(*(part * weight for part in op_seconds(table, speeds)))


def step_time(
    one_pass: OpSeconds, demand: Demand, speeds: Speeds, constants: Constants
) -> StepTime:
    """``one_pass`` is summed over the operations."""
    compute, memory, launch = (
        part * demand.slowest_stage * demand.micro_batches for part in one_pass
    )
    handling = constants.weight_sweeps * demand.weight_bytes / speeds.bytes_per_s
    memory = memory + handling * demand.micro_batches
    busy = compute + memory + launch

    def exposed(traffic: Traffic, overlap: Value, window: Array) -> Array:
        sending = _sending_s(traffic, demand, constants)
        waiting: Array = sending - overlap * np.minimum(sending, window)
        return waiting + traffic.hops * constants.hop_s

    weights, gradients, activations = demand.collectives
    last_backward = _BACKWARD_SHARE * busy / demand.micro_batches
    within_passes = exposed(weights, constants.data_overlap, busy) + exposed(
        activations, constants.model_overlap, busy
    )
    waiting = within_passes + exposed(gradients, constants.data_overlap, last_backward)

    # Interleaving shortens the bubble only if there are micro-batches enough to fill the stages.
    interleaved = np.maximum(constants.bubble, demand.least_bubble)
    bubble = np.where(demand.micro_batches >= demand.stages, interleaved, 1.0)
    idle = (busy + within_passes) * bubble * (demand.stages - 1) / demand.micro_batches
    doublings = np.log2(np.maximum(demand.devices / DEVICES_ON_A_BOARD, 1))
    stragglers = busy * constants.straggling * doublings + constants.host_sync_s * (doublings > 0)
    update = demand.update_bytes / speeds.bytes_per_s
    return StepTime(compute, memory + update, launch + speeds.call_s, waiting, idle, stragglers)


def network_bytes_per_s(demand: Demand, constants: Constants) -> Array:
    """The user's rate, or else the fitted one. No network outruns the device's own links."""
    fitted = np.minimum(
        constants.network_bytes_per_s, demand.link_bytes_per_s * constants.link_efficiency
    )
    return np.where(np.isnan(demand.network_bytes_per_s), fitted, demand.network_bytes_per_s)


def _sending_s(traffic: Traffic, demand: Demand, constants: Constants) -> Array:
    seconds: Array = traffic.link_bytes / (
        demand.link_bytes_per_s * constants.link_efficiency
    ) + traffic.network_bytes / network_bytes_per_s(demand, constants)
    return seconds
