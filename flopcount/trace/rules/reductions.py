"""Reductions, pooling, running totals and sorting. Combining n values takes n − 1 operations."""

import math

from flopcount.trace import compat
from flopcount.trace.arrays import dtype_name, elements, is_complex
from flopcount.trace.registry import BUILT_IN, Fusion, Operation, Work, counts

# max, difference, abs, exp, log1p and a sum
_LOG_ADD_EXP = Work(flops=6, transcendentals=2)


def _combining(op: Operation, steps: int, step: Work | None = None) -> Work:
    step = step or Work(2 if is_complex(op.inputs[0]) else 1)
    return Work(
        steps * step.flops,
        transcendentals=steps * step.transcendentals,
        dtype=dtype_name(op.inputs[0]),
    )


def _reduction_steps(op: Operation) -> int:
    return max(elements(op.inputs[0]) - elements(op.outputs[0]), 0)


def _window_steps(op: Operation, windows: int) -> int:
    """Taps on padding count, as they do in a convolution."""
    return windows * max(int(math.prod(op.params["window_dimensions"])) - 1, 0)


def _running_steps(op: Operation) -> int:
    size, length = elements(op.inputs[0]), op.inputs[0].shape[op.params["axis"]]
    return size - size // length if length else 0


def _own_combiner(op: Operation, steps: int) -> Work | None:
    """``steps`` calls of the user's function of scalars, if plain rules cover all of it."""
    step = _straight_line(op.params["jaxpr"])
    return None if step is None else _combining(op, steps, step)


def _straight_line(jaxpr: compat.Jaxpr) -> Work | None:
    flops = transcendentals = 0
    for eqn in compat.opened(jaxpr).eqns:
        work = None
        if eqn.primitive.name in ("jit", "custom_jvp_call"):
            work = _straight_line(compat.callee(eqn))
        elif rule := BUILT_IN.get(eqn.primitive.name):
            inputs, outputs = ([var.aval for var in side] for side in (eqn.invars, eqn.outvars))
            work = rule.formula(Operation(inputs, outputs, eqn.params, {}))
        if work is None:
            return None
        flops, transcendentals = flops + work.flops, transcendentals + work.transcendentals
    return Work(flops, transcendentals=transcendentals)


@counts(
    """reduce_sum reduce_prod reduce_max reduce_min reduce_and reduce_or reduce_xor argmax argmin
    mosaic_gpu_reduce_sum mosaic_gpu_reduce_prod mosaic_gpu_reduce_max mosaic_gpu_reduce_min
    unvmap_all unvmap_any unvmap_max""",
    "reduction",
    Fusion.REDUCE,
)
def _reduce(op: Operation) -> Work:
    return _combining(op, _reduction_steps(op))


@counts("reduce", "reduction", Fusion.REDUCE)
def _general_reduce(op: Operation) -> Work | None:
    return _own_combiner(op, _reduction_steps(op))


@counts("reduce_window_sum reduce_window_max reduce_window_min", "reduction", Fusion.REDUCE)
@counts("select_and_gather_add", "reduction", Fusion.REDUCE)
def _pool(op: Operation) -> Work:
    return _combining(op, _window_steps(op, elements(op.outputs[0])))


@counts("reduce_window", "reduction", Fusion.REDUCE)
def _general_pool(op: Operation) -> Work | None:
    return _own_combiner(op, _window_steps(op, elements(op.outputs[0])))


@counts("select_and_scatter_add", "reduction")
def _max_pool_gradient(op: Operation) -> Work:
    """Each window finds its maximum again, and adds one gradient there."""
    windows = elements(op.inputs[0])
    # A GPU first writes out each maximum and all its coordinates, in 32 bits each.
    found = 4 * windows * (1 + op.inputs[0].ndim)
    return _combining(op, _window_steps(op, windows) + windows)._replace(scratch_bytes=found)


@counts("select_and_scatter", "reduction")
def _select_and_scatter(op: Operation) -> Work:
    windows = elements(op.inputs[1])
    return _combining(op, _window_steps(op, windows) + windows)


@counts("cumsum cumprod cummax cummin", "reduction")
def _running(op: Operation) -> Work:
    return _combining(op, _running_steps(op))


@counts("cumlogsumexp", "reduction")
def _running_log_sum_exp(op: Operation) -> Work:
    return _combining(op, _running_steps(op), _LOG_ADD_EXP)


@counts("sort", "other")
def _sort(op: Operation) -> Work:
    """A merge sort's n·⌈log₂ n⌉ comparisons, for each key."""
    length = int(op.inputs[0].shape[op.params["dimension"]])
    passes = max(length - 1, 0).bit_length()
    return Work(elements(op.inputs[0]) * passes * op.params["num_keys"])


@counts("top_k approx_top_k", "other")
def _top_k(op: Operation) -> Work:
    """Each element passes through a heap of k, which is ⌈log₂(k + 1)⌉ deep."""
    return Work(elements(op.inputs[0]) * int(op.params["k"]).bit_length())
