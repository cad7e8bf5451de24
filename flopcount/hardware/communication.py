"""What each device sends in a step, over the links within a host and the network between hosts."""

from itertools import takewhile
from math import prod
from typing import NamedTuple

import numpy as np

from flopcount.core.collective import Collective
from flopcount.core.step import Amount, Step
from flopcount.hardware.device import Device

_SMALLEST_SLICE = 64
_FEWEST_TORUS_AXES = 2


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
        sent = _traffic(each, _members_on_a_host(each, step, per_host), device)
        totals[each.carries] = Traffic(*map(np.add, totals[each.carries], sent))
    return Traffics(**totals)


def _stride(step: Step, axis: str) -> Amount:
    """How far apart two devices are that are neighbours along ``axis``."""
    return prod(step.mesh[inner] for inner in takewhile(axis.__ne__, step.mesh))


def _members_on_a_host(collective: Collective, step: Step, per_host: Amount) -> Amount:
    """Of one group. A group that takes only a part of an axis is taken to be of neighbours."""
    along_each = (
        np.minimum(np.maximum(np.floor(per_host / _stride(step, axis)), 1), step.mesh[axis])
        for axis in collective.axes
    )
    together: Amount = np.minimum(prod(along_each), collective.group_size)
    return together


def _traffic(collective: Collective, together: Amount, device: Device) -> Traffic:
    """Each host has ``together`` members of a group."""
    group = collective.group_size
    if collective.kind == "permute":  # all wait for the pair that is furthest apart
        count, apart = collective.count * (group > 1), together < group
        return Traffic(count * collective.bytes * ~apart, count * collective.bytes * apart, count)
    rounds = collective.count * (2 if collective.kind == "all-reduce" else 1)
    sent, hops = rounds * collective.bytes, rounds * np.log2(group)
    if collective.kind == "all-to-all":
        # Each piece is for one member alone, so none that crosses the network serves a second.
        near = sent * (together - 1) / group * _links_crossed(together, device)
        return Traffic(near, sent * (1 - together / group), hops)
    # In a gather, each member fetches its part of what other hosts hold, and passes it round its
    # own host. A scatter is the same backwards, and an all-reduce is both.
    return Traffic(sent * (1 - 1 / together), sent * (1 / together - 1 / group), hops)


def _links_crossed(members: Amount, device: Device) -> Amount:
    """Between two of them, on average. A switch is one, and a torus a quarter of each side."""
    if not device.is_tpu:
        return 1
    axes = max(device.links // 2, _FEWEST_TORUS_AXES)
    crossed: Amount = np.maximum(axes * members ** (1 / axes) / 4, 1)
    return crossed
