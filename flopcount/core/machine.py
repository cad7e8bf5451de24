"""Facts about the machine that this process runs on."""

import os
import platform
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Protocol


class JaxDevice(Protocol):
    @property
    def platform(self) -> str: ...
    @property
    def device_kind(self) -> str: ...


def device_label(device: JaxDevice) -> str:
    """The name under which measurements on a JAX device are reported."""
    return host_label() if device.platform == "cpu" else device.device_kind


def host_label() -> str:
    return f"CPU ({cpu_name()}, {cpu_cores()} cores)"


def cpu_name() -> str:
    return _cpu_fact("model name") or platform.processor() or platform.machine()


def cpu_features() -> str:
    """The instructions that it has. In a cloud, processors of one name can differ in them."""
    return _cpu_fact("flags") or _cpu_fact("Features")


@cache
def _cpu_fact(name: str) -> str:
    with suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        for line in lines:
            if line.startswith(name):
                return line.partition(":")[2].strip()
    return ""


def cpu_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def host_memory_bytes() -> int | None:
    """Main memory, or the container's share of it. None where the system doesn't say."""
    limits = []
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for control in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", control).read_text()))
    return min(limits, default=None)
