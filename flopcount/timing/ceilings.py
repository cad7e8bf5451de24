"""The limits of the device at hand, found by timing the simplest work that could reach them.

A cache makes a small array several times faster to move than a large one, and a shared machine
changes speed by the second. So bandwidth is probed at the size of the work being judged, and the
probes take turns with that work in one run.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from flopcount.core.cost import Cost
from flopcount.hardware.catalogue import recognise
from flopcount.timing.subject import Subject, jitted
from flopcount.timing.timer import Timing, time_interleaved

Bound = Literal["compute", "memory", "dispatch"]

# Far past any cache, and long enough that the cost of a call no longer shows.
_LARGEST_PROBE_BYTES = {"cpu": 2**28}
_LARGEST_ACCELERATOR_PROBE_BYTES = 2**31
# Work that goes over the same memory many times pays for one call, so its probe must dwarf a call.
_SMALLEST_REPEATED_BYTES = {"cpu": 2**23}
_SMALLEST_ACCELERATOR_REPEATED_BYTES = 2**29
_MATMUL_SIDES = (512, 1024, 2048, 4096, 8192)
# Each size costs seconds of autotuning, and only the largest outlasts the cost of a call.
_ACCELERATOR_MATMUL_SIDES = (8192,)
_PROBED_AS = {"bf16": "bfloat16", "fp16": "float16", "fp8": "float8_e4m3fn", "int8": "int8"}
_EIGHT_BIT_RESULTS = {"float8_e4m3fn": "bfloat16", "int8": "int32"}
_LONG_ENOUGH_S = 8e-3
_CACHE_MATTERS_S = 10e-3
_DISTINCT_VALUES = 2**20 + 7
_LANE = 256  # values; a round length vectorises and tiles without a remainder


class Probe(NamedTuple):
    subject: Subject
    amount: int  # bytes moved, or FLOPs done, by one call


@dataclass(frozen=True)
class Ceilings:
    flops_per_s: float
    bytes_per_s: float
    dispatch_s: float  # a call that does nothing

    def least_time_s(self, flops: int, traffic: int) -> float:
        """The roofline."""
        return max(flops / self.flops_per_s, traffic / self.bytes_per_s)

    def bound(self, flops: int, traffic: int) -> Bound:
        if self.least_time_s(flops, traffic) < 2 * self.dispatch_s:
            return "dispatch"
        return "compute" if flops / self.flops_per_s > traffic / self.bytes_per_s else "memory"


def time_against_ceilings(
    subject: Subject, working_set_bytes: int, matmul_dtypes: Iterable[str], max_time_s: float
) -> tuple[Timing, Ceilings]:
    """Time ``subject`` in turns with the probes. Without contractions it needs no matrix probe."""
    streams = bandwidth_probes(working_set_bytes)
    products = [matmul_probe(dtype) for dtype in matmul_dtypes]
    probes = [probe.subject for probe in (*streams, *products)]
    subjects = [settled(each) for each in (subject, _idle_call(), *probes)]
    timing, idle, *timings = time_interleaved(subjects, max_time_s)
    flops_per_s = _best_rate(products, timings[len(streams) :]) or peak_flops_per_s("float32")
    return timing, Ceilings(flops_per_s, _best_rate(streams, timings), idle.median_s)


def settled(subject: Subject) -> Subject:
    """Short calls get an untimed one first, or each would find another subject's data in cache."""

    def run(calls: int) -> float:
        first_s = subject.run(1)
        return subject.run(calls) if first_s < _CACHE_MATTERS_S or calls > 1 else first_s

    return replace(subject, run=run)


def working_set_bytes(cost: Cost) -> int:
    """The size at which to probe bandwidth for a computation."""
    backend = jax.default_backend()
    floor = _SMALLEST_REPEATED_BYTES.get(backend, _SMALLEST_ACCELERATOR_REPEATED_BYTES)
    return min(cost.bytes, max(cost.peak_memory_bytes, floor))


def matmul_dtypes(cost: Cost) -> list[str]:
    """The types whose fastest product bounds a computation. A CPU may widen any to float32."""
    return _probed_for(cost._by_precision.hardware)


def _probed_for(precisions: Collection[str]) -> list[str]:
    probed = {_PROBED_AS.get(precision, "float32") for precision in precisions}
    if probed and jax.default_backend() == "cpu":  # whose 8-bit products are far slower than that
        probed = probed - set(_EIGHT_BIT_RESULTS) | {"float32"}
    return sorted(probed)


def largest_probe_bytes() -> int:
    limit = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", float("inf"))
    largest = _LARGEST_PROBE_BYTES.get(jax.default_backend(), _LARGEST_ACCELERATOR_PROBE_BYTES)
    return int(min(largest, limit / 32))


def bandwidth_probes(working_set_bytes: int) -> list[Probe]:
    """Read, copy, widen and fill. Which mix of reads and writes is fastest varies by device."""
    size = min(working_set_bytes, largest_probe_bytes())

    def values(bytes_each: int) -> int:
        count = max(1, size // bytes_each)
        return count - count % _LANE if count > _LANE else count

    read, copied, widened, filled = values(4), values(8), values(5), values(4)
    return [
        Probe(jitted(jnp.sum, jnp.ones(read, jnp.float32)), 4 * read),
        Probe(jitted(lambda x: x, jnp.ones(copied, jnp.float32)), 8 * copied),
        Probe(jitted(lambda x: -x, jnp.ones(copied, jnp.float32)), 8 * copied),
        Probe(jitted(lambda x: x.astype(jnp.float32), jnp.ones(widened, jnp.uint8)), 5 * widened),
        Probe(jitted(lambda x: jnp.full(filled, x), jnp.float32(1)), 4 * filled),
    ]


@cache
def matmul_probe(dtype: str) -> Probe:
    """The first square product that is long enough to time. Zeros would flatter a GPU."""
    for side in _MATMUL_SIDES if jax.default_backend() == "cpu" else _ACCELERATOR_MATMUL_SIDES:
        matrix = random_operand((side, side), dtype)
        probe = Probe(jitted(product, matrix, matrix), 2 * side**3)
        if min(probe.subject.run(1) for _ in range(3)) >= _LONG_ENOUGH_S:
            break
    return probe


@cache
def peak_flops_per_s(dtype: str) -> float:
    probe = matmul_probe(dtype)
    return _best_rate([probe], time_interleaved([probe.subject], max_time_s=0.3))


@cache
def local_peak(precision: str) -> float:
    """The data sheet's, if the device is in the catalogue, and otherwise the one measured here."""
    device = recognise(jax.local_devices()[0].device_kind)
    if device and device.supports(precision):
        return device.peak_flops_per_s(precision)
    return max(map(peak_flops_per_s, _probed_for([precision])))


def product(a: jax.Array, b: jax.Array) -> jax.Array:
    """``a @ b``, or in 8 bits ``a @ b.mT``: tensor cores take those along the rows alone."""
    if result := _EIGHT_BIT_RESULTS.get(a.dtype.name):
        return jnp.matmul(a, b.mT, preferred_element_type=result)
    return a @ b


def random_operand(shape: tuple[int, ...], dtype: str) -> jax.Array:
    values = np.random.default_rng(0).random(_DISTINCT_VALUES, np.float32) - 0.5
    scaled = values * 255 if dtype == "int8" else values
    placed: jax.Array = jax.device_put(np.resize(scaled.astype(jnp.dtype(dtype)), shape))
    return placed


@cache
def _idle_call() -> Subject:
    return jitted(lambda x: -x, jnp.float32(1))


def _best_rate(probes: Sequence[Probe], timings: Sequence[Timing]) -> float:
    """A limit is what the device can do, so it comes from a probe's fastest tenth of samples."""
    fastest = (sorted(timing.samples_s)[len(timing.samples_s) // 10] for timing in timings)
    return max((probe.amount / s for probe, s in zip(probes, fastest, strict=False)), default=0.0)
