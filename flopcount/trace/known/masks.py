"""The share of attention's scores that its masks leave visible."""

from functools import lru_cache

import jax.numpy as jnp
import numpy as np

from flopcount.trace.known.frames import Computed
from flopcount.trace.known.runs import Array, Runs, UnknownError
from flopcount.trace.known.sources import At, Reader, Source

_HIDDEN_BELOW = -9_000  # the mildest mask in use, BERT's, adds −10,000
_SAMPLES = (2**14, 2**18)  # the second only where the first finds too few that are visible
_ENOUGH_VISIBLE = 2**12
_PRIMES = [n for n in range(2, 320) if all(n % divisor for divisor in range(2, n))]


class _MaskReader(Reader):
    """Reads scores as if the data were all ones, and hid nothing."""

    overlooks = ("and", "or")

    def _element(self, source: Source, at: At) -> Array:
        if not jnp.issubdtype(source.aval.dtype, jnp.floating):
            return super()._element(source, at)
        try:
            return source.element(at, self)
        except UnknownError:
            if not (isinstance(source, Computed) and source.name == "select_n"):
                return np.float32(1)
            cases = (self.read(case, at) for case in source.operands[1:])
            return np.max(np.broadcast_arrays(*cases), axis=0)


def visible_share(scores: Source, runs: Runs) -> float:
    """From an even sample of the scores of all the runs, to within about 1%."""
    sizes = [*(index.size for index in runs.indices), *scores.aval.shape]
    for count in _SAMPLES:
        sample = [_spread(size, len(sizes) - axis, count) for axis, size in enumerate(sizes, 1)]
        points = dict(zip(runs.indices, sample, strict=False)).__getitem__
        try:
            values = _MaskReader(points).read(scores, sample[len(runs.indices) :])
            if not np.ndim(values):
                return 1.0
            visible = (values > _HIDDEN_BELOW)[np.broadcast_to(runs.reach(points), count)]
        except UnknownError:
            return 1.0
        if visible.sum() >= _ENOUGH_VISIBLE:
            break
    return float(visible.mean()) if visible.any() else 1.0


@lru_cache(maxsize=32)
def _spread(size: int, axis: int, count: int) -> Array:
    """Multiples of a different irrational step along each axis cover a box evenly."""
    if size <= 1:
        return 0
    return ((np.arange(count) + 0.5) * _PRIMES[axis] ** 0.5 % 1 * size).astype(np.int64)
