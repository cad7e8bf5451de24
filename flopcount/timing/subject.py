"""Things to be timed: compiled ahead, waited for, and callable again and again."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from math import inf
from statistics import median
from time import perf_counter
from typing import Any

import jax
import numpy as np

from flopcount.core.cost import Cost
from flopcount.core.errors import InputError
from flopcount.core.machine import device_label, host_label
from flopcount.timing.compiling import Executable, Lowering, compile_now, lower
from flopcount.timing.donation import Recycler, donated_in
from flopcount.timing.suspicions import suspicions_of
from flopcount.trace.binding import Function, bound, explaining_captured_modules, is_jitted
from flopcount.trace.counter import count_quietly
from flopcount.trace.trips import WhileTrips

_ARRAYS, _NUMBERS = (jax.Array, jax.ShapeDtypeStruct), (np.generic, float)
_IDLE_CALLS = 100
_LOOP_WARM_UP_S = 0.3  # after its first step, for the clocks to rise
_SHORTEST_LOOP_S = 0.1  # beside which starting its first step, with the device idle, is nothing


@dataclass(frozen=True)
class Subject:
    run: Callable[[int], float]  # makes that many calls, and returns the seconds they took
    device: str
    compile_s: float = 0.0  # tracing and lowering included
    compiled: jax.stages.Compiled | None = None
    shortest_sample_s: float = 1e-3  # shorter calls are timed in groups
    longest_warm_up_s: float = inf
    dispatch_s: float = 0.0  # of a call that does nothing, where that is much
    warnings: tuple[str, ...] = ()  # of what its program is like


def plain(fn: Callable[..., object], *args: object) -> Subject:
    """A function that has finished when it returns, as NumPy's and PyTorch's do on a CPU."""

    def run(calls: int) -> float:
        start = perf_counter()
        for _ in range(calls):
            fn(*args)
        return perf_counter() - start

    return Subject(run, host_label())


def jitted(
    fn: Callable[..., Any],
    *args: Any,
    donate_argnums: int | Sequence[int] = (),
    consume: bool = False,
    compiler_options: dict[str, Any] | None = None,
    keywords: Mapping[str, Any] | None = None,
) -> Subject:
    """``fn`` compiled for ``args``, which are put on the device beforehand.

    A function that is already jitted keeps its own static and donated arguments, inside a partial
    too. For any other, whatever isn't an array or a float is static. The caller's arrays survive
    donation unless ``consume``.
    """
    if not callable(fn):
        raise InputError(f"fn must be a function, not {type(fn).__name__}: pass it uncalled")
    donated = donated_in(donate_argnums, args)
    as_it_is = not (donated or compiler_options)
    fn, args, shift = bound(fn, args, keywords, to_jit=as_it_is)
    args = jax.block_until_ready(jax.tree.map(_on_device, args))
    with explaining_captured_modules():
        if as_it_is and is_jitted(fn):
            lowering = lower(fn, args)
        else:
            donated = tuple(index + shift for index in donated)
            fn, args, lowering = _lowered_over_arrays(fn, args, donated, compiler_options)
    executable = compile_now(lowering)
    warnings, renew = suspicions_of(lowering, executable.compiled, may_renew=not consume)
    return replace(_waited_for(fn, executable, args, consume, renew), warnings=warnings)


def _lowered_over_arrays(
    fn: Function, args: tuple[Any, ...], donated: tuple[int, ...], options: dict[str, Any] | None
) -> tuple[Function, tuple[Any, ...], Lowering]:
    """As in a count, a function that can't take its numbers as tracers gets them as they are."""
    if any(isinstance(leaf, _NUMBERS) for leaf in jax.tree.leaves(args)):
        with suppress(Exception):  # a fault of any other kind comes again below
            wrapped, arrays = jit_over_arrays(fn, args, donated, options)
            return wrapped, arrays, lower(wrapped, arrays)
    wrapped, arrays = jit_over_arrays(fn, args, donated, options, traced=_ARRAYS)
    return wrapped, arrays, lower(wrapped, arrays)


def precompiled(executable: Executable, *args: Any) -> Subject:
    """The same, for a program that is compiled already. It consumes what it is donated."""
    placed = jax.block_until_ready(jax.tree.map(_on_device, args))
    return _waited_for(executable.compiled, executable, placed, consume=True)


def training_loop(executable: Executable, state: Any, *others: Any) -> Subject:
    """``state, loss = step(state, *others)`` over and over, waiting only for the last.

    That is how training runs: the host starts a step while the device works on the one before.
    Waiting for each would add the host's time, which for a short step on a GPU is much of it.
    """
    step = executable.compiled

    def run(calls: int) -> float:
        nonlocal state
        start = perf_counter()
        for _ in range(calls):
            state, loss = step(state, *others)
        jax.block_until_ready((state, loss))
        return perf_counter() - start

    run(1)
    return Subject(
        run, _device_of(state), executable.compile_s, step, _SHORTEST_LOOP_S, _LOOP_WARM_UP_S
    )


def _waited_for(
    fn: Callable[..., Any],
    executable: Executable,
    args: tuple[Any, ...],
    consume: bool,
    renew: bool = False,
) -> Subject:
    recycler = Recycler(args, protect=executable.donates and not consume, renew=renew)
    # The first call shows which buffers are given up, and so belongs to no timing.
    outputs = jax.block_until_ready(fn(*recycler.args))
    device = _device_of(outputs)
    recycler.recycle(outputs)

    def run(calls: int) -> float:
        elapsed = 0.0
        for _ in range(calls):
            start = perf_counter()
            outputs = jax.block_until_ready(fn(*recycler.args))
            elapsed += perf_counter() - start
            if executable.donates:
                recycler.recycle(outputs)
            del outputs  # or two sets would be alive during the next call
        return elapsed

    dispatch_s = 0.0 if jax.default_backend() == "cpu" else _idle_call_s()
    return Subject(run, device, executable.compile_s, executable.compiled, dispatch_s=dispatch_s)


@cache
def _idle_call_s() -> float:
    """To start a kernel on an accelerator and hear back, which depends on the host as much."""
    increment, number = jax.jit(lambda x: x + 1), jax.device_put(np.float32(0))
    call = plain(lambda: jax.block_until_ready(increment(number)))
    return median(call.run(1) for _ in range(_IDLE_CALLS))


def count_as_timed(
    fn: Callable[..., Any], args: tuple[Any, ...], while_trips: WhileTrips = None
) -> tuple[Cost, list[str]]:
    """The cost of what `jitted` runs, and the doubts about it."""
    counted = count_quietly(fn, args, while_trips, strict=False)
    has_ints = any(isinstance(leaf, int) for leaf in jax.tree.leaves(args))
    if not (counted[1] and has_ints) or is_jitted(fn):
        return counted

    # Whole numbers are static here, and may settle a loop's length or a branch.
    def with_them_fixed(*traced: Any) -> Any:
        return fn(*jax.tree.map(lambda a, b: a if isinstance(a, int) else b, args, traced))

    settled = count_quietly(with_them_fixed, args, while_trips, strict=False)
    return min(counted, settled, key=lambda attempt: len(attempt[1]))


def _on_device(leaf: Any) -> Any:
    if isinstance(leaf, jax.ShapeDtypeStruct):
        raise InputError(f"timing needs real arrays, not {leaf}")
    return jax.device_put(leaf) if isinstance(leaf, np.ndarray) else leaf


def jit_over_arrays(
    fn: Callable[..., Any],
    args: tuple[Any, ...],
    donated: tuple[int, ...],
    compiler_options: dict[str, Any] | None = None,
    traced: tuple[type, ...] = (*_ARRAYS, *_NUMBERS),
) -> tuple[jax.stages.Wrapped, tuple[Any, ...]]:
    """``fn`` jitted as a function of the arrays alone, with None in the place of other leaves."""
    structure: Any  # JAX's stubs can't name a PyTreeDef
    leaves, structure = jax.tree.flatten(args)
    dynamic = [isinstance(leaf, traced) for leaf in leaves]
    static = [None if is_array else leaf for leaf, is_array in zip(leaves, dynamic, strict=True)]
    arrays = [leaf if is_array else None for leaf, is_array in zip(leaves, dynamic, strict=True)]

    def call(*tracers: Any) -> Any:
        given = structure.flatten_up_to(tracers)
        merged = [
            fixed if leaf is None else leaf for leaf, fixed in zip(given, static, strict=True)
        ]
        inputs = structure.unflatten(merged)
        outputs = jax.tree.leaves(fn(*inputs))
        # NNX updates its modules in place. Unless they are returned, XLA drops that work.
        unchanged = set(map(id, merged))
        outputs += [leaf for leaf in jax.tree.leaves(inputs) if id(leaf) not in unchanged]
        return [leaf for leaf in outputs if isinstance(leaf, jax.Array | np.ndarray)]

    call.__name__ = getattr(fn, "__name__", "call")
    wrapped = jax.jit(call, donate_argnums=donated, compiler_options=compiler_options)
    return wrapped, structure.unflatten(arrays)


def _device_of(outputs: Any) -> str:
    for leaf in jax.tree.leaves(outputs):
        if isinstance(leaf, jax.Array):
            return device_label(next(iter(leaf.devices())))
    raise InputError("the function returns no array, so JAX would skip all its work")
