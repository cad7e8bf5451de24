"""So many chips of the catalogue, described as their compiler wants them."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from flopcount.core.errors import InputError
from flopcount.hardware.device import Device

Platform = Literal["gpu", "tpu"]

# libtpu's name for each generation, and the axes of its torus.
_TORI = {"tpu-v4": ("v4", 3), "tpu-v5e": ("v5e", 2), "tpu-v5p": ("v5p", 3), "tpu-v6e": ("v6e", 2)}
_TPUS_ON_A_HOST = 4
_MOST_GPUS = 4096
_RESERVED_SHARED_BYTES = 1024  # that CUDA keeps for itself in each block
_FIRST_WITH_OWN_FEATURES = 9  # the capability from which there is an sm_90a beside sm_90


class Topology(NamedTuple):
    platform: Platform
    name: str  # v5e:2x4, or for GPUs 1 × hosts × the GPUs of a host
    target_config: str = ""  # a GpuTargetConfigProto, as text


def compilable() -> list[str]:
    return [*_gpus(), *_TORI]


def topology_of(device: Device, chips: int = 1) -> Topology:
    """The smallest that holds so many chips."""
    if device.generation in _TORI:
        return Topology("tpu", _slice(device, chips))
    if device.name not in _gpus():
        raise InputError(f"verify compiles for {', '.join(compilable())}, not {device.name}")
    if chips > _MOST_GPUS:
        raise InputError(f"verify compiles for at most {_MOST_GPUS:,} GPUs, not {chips:,}")
    on_a_host = min(chips, device.devices_per_host)
    return Topology("gpu", f"1x{-(-chips // on_a_host)}x{on_a_host}", _target_config(device))


def _slice(device: Device, chips: int) -> str:
    if chips > device.devices_per_host:
        raise InputError(
            f"verify compiles for one slice, of at most {device.devices_per_host:,} chips"
        )
    name, axes = _TORI[device.generation]
    sides, held = [2, 2, 1][:axes], _TPUS_ON_A_HOST
    while held < chips:
        shortest = max(axis for axis in range(axes) if sides[axis] == min(sides))
        sides[shortest] *= 2
        held *= 2
    return f"{name}:{'x'.join(map(str, sides))}"


def _target_config(device: Device) -> str:
    chip = _gpus()[device.name]
    features = "ACCELERATED_FEATURES" if chip["capability"] >= _FIRST_WITH_OWN_FEATURES else "NONE"
    return f"""
        platform_name: "CUDA"
        device_description_str: "{device.name}"
        dnn_version_info {{ major: 9 minor: 10 }}
        gpu_device_info {{
            cuda_compute_capability {{ major: {chip["capability"]} feature_extension: {features} }}
            core_count: {chip["cores"]}
            fpus_per_core: {chip["fpus_per_core"]}
            clock_rate_ghz: {chip["clock_ghz"]}
            device_memory_size: {device.available_bytes}
            memory_bandwidth: {round(device.bytes_per_s)}
            l2_cache_size: {chip["l2_bytes"]}
            shared_memory_per_core: {chip["shared_bytes_per_core"]}
            shared_memory_per_block_optin: {chip["shared_bytes_per_core"] - _RESERVED_SHARED_BYTES}
            shared_memory_per_block: 49152
            registers_per_core_limit: 65536
            registers_per_block_limit: 65536
            threads_per_core_limit: 2048
            threads_per_block_limit: 1024
            threads_per_warp: 32
            block_dim_limit_x: 2147483647
            block_dim_limit_y: 65535
            block_dim_limit_z: 65535
        }}"""


@cache
def _gpus() -> dict[str, dict[str, Any]]:
    chips = tomllib.loads(Path(__file__).with_name("gpus.toml").read_text())["chip"]
    return {name: chip for chip in chips for name in chip["devices"]}
