"""Keeping freed memory in the process, so that timings on a CPU aren't mostly page faults.

glibc maps every large block afresh and unmaps it when it is freed, so each call of a function with
a large output has the kernel hand over and zero all its pages again. The remedy changes the whole
process for good. The command line applies it to its own; the Python functions never do.
"""

import ctypes
import mmap
import os
import platform
from statistics import median
from time import perf_counter

# From glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
_SETTINGS = {
    _M_MMAP_MAX: 0,  # large blocks come from the heap,
    _M_TRIM_THRESHOLD: -1,  # which never shrinks,
    _M_ARENA_MAX: 1,  # on every thread: the other arenas map whatever exceeds 64 MiB
}

_KEPT_MEMORY = (
    "This process had its allocator keep freed memory, so page faults are left out. A program "
    "gets the same with MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=17179869184 MALLOC_ARENA_MAX=1."
)

_PROBED_BYTES, _PROBES = 2**24, 9

_kept = False


def keep_freed_memory() -> bool:
    """Have the allocator reuse large blocks, and say whether it will.

    Call it before JAX starts its threads, which keep the arena that they first used. Setting
    ``FLOPCOUNT_KEEP_MEMORY=0`` leaves the allocator alone, to see what an untuned program gets.
    """
    global _kept
    if os.environ.get("FLOPCOUNT_KEEP_MEMORY") == "0" or not _is_glibc():
        return False
    libc = ctypes.CDLL(None)
    _kept = all(libc.mallopt(option, value) == 1 for option, value in _SETTINGS.items())
    return _kept


def keeps_memory() -> bool:
    return _kept


def assumptions(device: str) -> list[str]:
    """What the allocator means for timings on the device with this label."""
    return [_KEPT_MEMORY] if _kept and device.startswith("CPU") else []


def maps_afresh() -> bool:
    """Whether this process pays for the pages of a large block each time that it allocates one."""
    return _is_glibc() and not _kept and os.environ.get("MALLOC_MMAP_MAX_") != "0"


def page_fault_s() -> float:
    """The time to map, touch and return one page; 0 under allocators that aren't modelled."""

    def probe() -> float:
        start = perf_counter()
        with mmap.mmap(-1, _PROBED_BYTES, mmap.MAP_PRIVATE) as block:
            block[:: mmap.PAGESIZE] = bytes(pages)
        return (perf_counter() - start) / pages

    pages = _PROBED_BYTES // mmap.PAGESIZE
    return median(probe() for _ in range(_PROBES)) if _is_glibc() else 0.0


def _is_glibc() -> bool:
    return platform.libc_ver()[0] == "glibc"
