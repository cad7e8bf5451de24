"""Compiling programs ahead of their timing, several at once where there are cores to spare."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from time import perf_counter
from typing import Any, NamedTuple

import jax

from flopcount.core.machine import cpu_cores

# XLA spreads one program's code generation over threads, and keeps about this many cores busy.
_CORES_A_PROGRAM = 2

WITHOUT_CUDA_GRAPHS = {"xla_gpu_enable_command_buffer": ""}  # inside which a profile has no layers


class Lowering(NamedTuple):
    lowered: jax.stages.Lowered
    seconds: float
    jaxpr: Any

    @property
    def donates(self) -> bool:
        return any(info.donated for info in jax.tree.leaves(self.lowered.args_info))


class Executable(NamedTuple):
    compiled: jax.stages.Compiled
    compile_s: float  # tracing and lowering included
    donates: bool


def lower(fn: jax.stages.Wrapped, args: Sequence[Any]) -> Lowering:
    start = perf_counter()
    traced = fn.trace(*args)
    jaxpr = getattr(traced, "traced", traced).jaxpr  # NNX wraps JAX's
    return Lowering(traced.lower(), perf_counter() - start, jaxpr)


def compile_now(lowering: Lowering) -> Executable:
    start = perf_counter()
    compiled = lowering.lowered.compile()
    return Executable(compiled, lowering.seconds + perf_counter() - start, lowering.donates)


def compiles_at_once() -> int:
    """As many as leave each other their cores, so that ``compile_s`` is that of one alone."""
    return max(cpu_cores() // _CORES_A_PROGRAM, 1)


def compile_together(
    lowerings: Iterable[Lowering], compile_one: Callable[[Lowering], Executable] = compile_now
) -> Iterator[Future[Executable]]:
    """In the order given. Tracing holds Python's lock, so it stays on this thread, just ahead."""
    workers = compiles_at_once()
    pool = ThreadPoolExecutor(workers, "flopcount-compile")
    started: deque[Future[Executable]] = deque()
    try:
        for lowering in lowerings:
            started.append(pool.submit(compile_one, lowering))
            if len(started) >= 2 * workers:
                started[0].exception()  # waits
                yield started.popleft()
        for future in started:
            future.exception()
            yield future
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
