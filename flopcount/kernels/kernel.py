"""What the registry knows of a kernel: how to call it, check it and price it."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from flopcount.data.dataset import Array, Split
from flopcount.kernels.augmentation import draw


class Samples(NamedTuple):
    """What a kernel's arguments are made from: the start of ``source``, repeated if need be."""

    source: Split
    classes: int
    batch: int

    def take(self, values: Array) -> Array:
        return np.ascontiguousarray(values[np.arange(self.batch) % len(values)])

    @property
    def images(self) -> Array:
        return self.take(self.source.images)


@dataclass(frozen=True)
class KernelCall:
    """A kernel's arguments, by name."""

    batched: Mapping[str, Any]  # arrays with one item to a row, which cross from the host each time
    shared: Mapping[str, Any] = field(default_factory=dict)  # the same for every item
    static: Mapping[str, Any] = field(default_factory=dict)
    choices: tuple[int, ...] = ()  # of each random draw; a kernel with any takes a key

    @property
    def batch(self) -> int:
        return int(self.first.shape[0])

    @property
    def first(self) -> Any:
        return next(iter(self.batched.values()))

    @property
    def arrays(self) -> dict[str, Any]:
        """Everything that is traced. None of it is a constant, which XLA could fold away."""
        key = {"key": jax.random.key(0)} if self.choices else {}
        return {**key, **self.batched, **self.shared}

    def abstract(self, batch: int) -> "KernelCall":
        """The same call at another batch size, in shapes alone."""
        resized = {
            name: jax.ShapeDtypeStruct((batch, *array.shape[1:]), array.dtype)
            for name, array in self.batched.items()
        }
        return replace(self, batched=resized)


class KernelCost(NamedTuple):
    """What the definition demands: its arithmetic, and each byte it needs read or written once.

    Random draws and per-channel constants are left out, as they don't grow with the pixels.
    """

    flops: int
    bytes: int


@dataclass(frozen=True)
class Kernel:
    fn: Callable[..., Any]
    reference: Callable[..., Any]
    summary: str
    call: Callable[[Samples], KernelCall]
    item_cost: Callable[[KernelCall], tuple[int, int]]  # FLOPs and bytes for one item
    reads_data: bool = True  # False where the input is a network's output, and so is made up

    @property
    def name(self) -> str:
        return self.fn.__name__

    def cost(self, call: KernelCall) -> KernelCost:
        return KernelCost(*(call.batch * amount for amount in self.item_cost(call)))

    def bound(self, call: KernelCall) -> Callable[[Mapping[str, Any]], Any]:
        """The kernel as a function of ``call.arrays``."""
        return lambda arrays: self.fn(**arrays, **call.static)

    def bound_reference(self, call: KernelCall) -> Callable[[], Any]:
        """The reference on the same arguments, and on the draws that the kernel's key gives."""
        reference = partial(self.reference, **call.batched, **call.shared, **call.static)
        if not call.choices:
            return reference
        draws = draw(call.arrays["key"], call.batch, call.choices)
        return partial(reference, draws=[np.asarray(values) for values in draws])

    def mismatch(self, call: KernelCall) -> str | None:
        """How the kernel's result differs from its reference's, if it does."""
        outputs = jax.tree.leaves(self.bound(call)(call.arrays))
        references = jax.tree.leaves(self.bound_reference(call)())
        for output, expected in zip(map(np.asarray, outputs), references, strict=True):
            if (output.shape, output.dtype) != (expected.shape, expected.dtype):
                return f"{_described(output)} in place of {_described(expected)}"
            if wrong := np.count_nonzero(~np.isclose(output, expected, rtol=1e-4, atol=1e-4)):
                return f"{wrong:,} of {output.size:,} values differ"
        return None


def values_in(array: Any) -> int:
    """The number of values in one item of a batched array."""
    return math.prod(array.shape[1:])


def bytes_in(array: Any) -> int:
    return values_in(array) * int(array.dtype.itemsize)


def _described(array: Any) -> str:
    return f"{array.dtype}{list(array.shape)}"
