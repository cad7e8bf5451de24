"""The share of attention's scores that its masks leave visible."""

from functools import lru_cache

import jax.numpy as jnp
import numpy as np

from flopcount.trace.known.flags import FlagReader, OnEachDevice, is_choice
from flopcount.trace.known.frames import Computed
from flopcount.trace.known.runs import Array, Runs, UnknownError
from flopcount.trace.known.sources import At, Source

_HIDDEN_BELOW = -9_000  # BERT's mask adds −10,000, and ALiBi's biases can add thousands
_FILLS_BELOW = -100
_SAMPLES = (2**14, 2**18)  # the second only where the first finds too few that are visible
_ENOUGH_VISIBLE = 2**12
_PRIMES = [n for n in range(2, 320) if all(n % divisor for divisor in range(2, n))]


class _MaskReader(OnEachDevice):
    """Reads scores as if the data were all ones, and hid as little as it could."""

    def _element(self, source: Source, at: At) -> Array:
        if source.aval.dtype == bool:
            return FlagReader(self.points, self._depth).read(source, at)
        if not jnp.issubdtype(source.aval.dtype, jnp.floating):
            return super()._element(source, at)
        if isinstance(source, Computed) and is_choice(source):
            cases = [_as_fill(self.read(case, at)) for case in source.operands[1:]]
            arms = FlagReader(self.points, self._depth).arms(source, at)
            return np.maximum(*map(np.where, arms, cases, [-np.inf] * 2))
        try:
            return source.element(at, self)
        except UnknownError:
            return np.float32(1)


def _as_fill(case: Array) -> Array:
    """One number that takes the place of scores hides them if its exponential is nothing."""
    return -np.inf if not np.ndim(case) and case < _FILLS_BELOW else case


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
