"""What each device sends in a step, over the links within a host and the network between hosts."""

from itertools import takewhile
from math import prod
from typing import NamedTuple

import numpy as np

from flopcount.core.collective import Collective
from flopcount.core.step import Amount, Step
from flopcount.hardware.device import Device

_SMALLEST_SLICE = 64


class Traffic(NamedTuple):
    """For one device."""

    link_bytes: Amount = 0.0
    network_bytes: Amount = 0.0
    hops: Amount = 0.0  # steps that each wait for the one before


class Traffics(NamedTuple):
    """By what the collectives carry."""

    weights: Traffic  # all through the step
    gradients: Traffic  # during the last backward pass
    activations: Traffic  # between operations that wait for them


def traffics_of(step: Step, device: Device) -> Traffics:
    per_host: Amount = device.devices_per_host
    if device.is_tpu and not device.slices_given:  # each large replica has a slice of its own
        replica = _stride(step, "replicas")
        per_host = np.where(replica >= _SMALLEST_SLICE, np.minimum(replica, per_host), per_host)
    totals = dict.fromkeys(Traffics._fields, Traffic())
    for each in step.collectives:
        sent = _traffic(each, each.group_size, per_host / _stride(step, each.axes[0]))
        totals[each.carries] = Traffic(*map(np.add, totals[each.carries], sent))
    return Traffics(**totals)


def _stride(step: Step, axis: str) -> Amount:
    """How far apart two devices are that are neighbours along ``axis``."""
    return prod(step.mesh[inner] for inner in takewhile(axis.__ne__, step.mesh))


def _traffic(collective: Collective, group: Amount, room: Amount) -> Traffic:
    """A host has ``room`` for that many members of a group."""
    together = np.minimum(np.maximum(np.floor(room), 1), group)
    if collective.kind == "permute":
        count, apart = collective.count * (group > 1), together < group
        return Traffic(count * collective.bytes * ~apart, count * collective.bytes * apart, count)
    # In a gather, each member fetches its part of what other hosts hold, and passes it round its
    # own host. A scatter is the same backwards, and an all-reduce is both.
    gathers = collective.count * (2 if collective.kind == "all-reduce" else 1)
    sent = gathers * collective.bytes
    network = sent * (1 / together - 1 / group)
    return Traffic(sent * (1 - 1 / together), network, gathers * np.log2(group))
