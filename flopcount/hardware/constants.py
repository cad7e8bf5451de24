"""The fitted constants of the time model, and how a device and a stack inherit them.

Each constant has a base value. Every tag of a run (its kind of device, its generation, its software
stack) may multiply that by a factor. A generation without measurements has no factors of its own,
and so runs like its relatives.
"""

import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

from flopcount.hardware.device import Device
from flopcount.hardware.op_time import Value

_SOFTWARE = {
    "jax": ("compiled", "jax"),
    "torch-eager": ("torch", "torch-eager"),
    "torch-compile": ("compiled", "torch", "torch-compile"),
}
STACKS = tuple(_SOFTWARE)
CONSTANTS_FILE = Path(__file__).with_name("constants.toml")


class Constants(NamedTuple):
    """Those that ``Speeds`` also has mean what they do there."""

    matmul_efficiency: Value  # the share of the rate that the chip's power can sustain
    fp8_efficiency: Value  # relative to that of 16-bit products; scaling and casts are in it
    conv_efficiency: Value
    conv_gradient_efficiency: Value
    attention_efficiency: Value
    attention_gradient_efficiency: Value
    vector_efficiency: Value  # the share of the float32 peak that other arithmetic reaches
    element_flops: Value  # what loading or storing one number takes from that peak
    ragged_slowdown: Value
    ragged_conv_slowdown: Value
    half_depth: Value
    half_width: Value
    attention_half_scale: Value
    streaming: Value  # the share of the memory's bandwidth that elementwise kernels reach
    matmul_streaming: Value
    conv_streaming: Value
    reduction_streaming: Value
    movement_streaming: Value
    fusion: Value
    overlap: Value
    launch_s: Value
    recompute_cost: Value  # the time of recomputation, over that of the same work done first
    link_efficiency: Value  # the share of the links' rate that collectives reach
    network_bytes_per_s: Value  # reached between hosts or slices, per device
    hop_s: Value  # what each step of a collective costs, however little it sends
    weight_sweeps: Value  # over the weights in each micro-batch, to cast, copy and accumulate
    data_overlap: Value  # the share of weight and gradient traffic that can hide behind compute
    model_overlap: Value  # likewise, for the activations of tensor and context parallelism
    bubble: Value  # the share of a pipeline's idle time that interleaving its stages leaves
    straggling: Value  # time lost waiting for the slowest, for each doubling of the hosts
    host_sync_s: Value  # lost in each step that has to be started on several hosts


SHARES = frozenset(
    {"streaming", "fusion", "bubble"}
    | {name for name in Constants._fields if name.endswith(("efficiency", "overlap"))}
)
"""These lie between 0 and 1, so a factor multiplies their odds."""

_RELATIVES = {
    "volta": ("datacentre",),
    "ampere": ("datacentre",),
    "hopper": ("datacentre",),
    "blackwell": ("datacentre", "hopper"),
    "cdna3": ("datacentre", "hopper"),
    "turing": ("rtx",),
    "ampere-rtx": ("rtx",),
    "ada": ("rtx",),
    "blackwell-rtx": ("rtx",),
}


def family_of(device: Device) -> str:
    return "tpu" if device.is_tpu else _RELATIVES.get(device.generation, ("datacentre",))[0]


def tags_of(device: Device, stack: str, channels_first: bool = False) -> tuple[str, ...]:
    if device.is_tpu:  # XLA compiles for it and lays out its arrays, whatever the framework
        return ("tpu", device.generation)
    family = ("gpu", *_RELATIVES.get(device.generation, ("datacentre",)), device.generation)
    software = _SOFTWARE[stack]
    return (*family, *software, *(("nchw",) if channels_first and stack != "jax" else ()))


@dataclass(frozen=True, eq=False)
class Fit:
    """What a fit to published runs leaves behind."""

    base: Mapping[str, float]
    factors: Mapping[str, Mapping[str, float]]  # by tag
    spread: Mapping[str, float] = field(default_factory=dict)  # see uncertainty.py
    runs: Mapping[str, int] = field(default_factory=dict)  # by group, and by device

    def constants(self, tags: Iterable[str]) -> Constants:
        values = dict(self.base)
        for tag in tags:
            for name, factor in self.factors.get(tag, {}).items():
                scaled = values[name] * factor
                values[name] = scaled / (1 - values[name] + scaled) if name in SHARES else scaled
        return Constants(**values)


def read_fit(path: Path) -> Fit:
    return Fit(**tomllib.loads(path.read_text(encoding="utf-8")))


@cache
def published_fit() -> Fit:
    return read_fit(CONSTANTS_FILE)
