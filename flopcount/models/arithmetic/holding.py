"""Which of a layer's tensors are in memory, as XLA decides it.

A kernel of the backward pass works out again whatever is an elementwise function of what is in
memory, so that isn't stored for it. On a GPU, contractions are the exception: they are calls to a
library, and read their operands from memory. On a TPU they fuse like the rest.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from flopcount.models.arithmetic.graph import Call, Tensor
from flopcount.models.arithmetic.pricing import Pricer

_FLOAT32_BYTES = 4


class Held(NamedTuple):
    saved_bytes: int  # activations held from the forward pass until the backward
    working_bytes: int  # what it needs beyond those while it runs
    largest_bytes: int = 0  # of the arrays among that, in inference


@dataclass(frozen=True)
class Holdings:
    calls: Sequence[Call]
    pricer: Pricer
    loss_chunks: int = 1

    def residuals(self) -> list[Tensor]:
        """What is held from the forward pass until the backward."""
        sources = {call.output.storage: call.inputs for call in self.calls if self._is_cheap(call)}
        operands = (x for call in self.calls if call.gemm for x in call.keeps)
        stored = {} if self.pricer.on_tpu else {x.storage: x for x in operands}

        def at_hand(x: Tensor) -> bool:
            made_from = sources.get(x.storage)
            return x.storage in stored or bool(made_from and all(map(at_hand, made_from)))

        for call in self.calls:
            # JAX differentiates these two from their inputs, though their outputs would do.
            for x in call.inputs if call.keeps and call.name in ("relu", "softmax") else call.keeps:
                if not at_hand(x):
                    while len(sources.get(x.storage, ())) == 1:
                        (x,) = sources[x.storage]
                    stored[x.storage] = x
        if self.pricer.on_tpu:  # the next layer counts the output, which stands for its source
            x = self.calls[-1].output
            while len(sources.get(x.storage, ())) == 1:
                (x,) = sources[x.storage]
            stored.pop(x.storage, None)
        return [*stored.values(), *self._zeros()]

    def _zeros(self) -> list[Tensor]:
        """A pool's gradient starts as zeros, which a GPU writes along with a ReLU's own."""
        pools = (call for call in self.calls if call.name == "max_pool" and call.keeps)
        return [
            Tensor(call.inputs[0].shape)
            for call in pools
            if not (self.pricer.on_tpu or call.is_padded)
        ]

    def bytes(self, tensors: Sequence[Tensor]) -> int:
        logits = [x for call in self.calls if call.name == "loss" for x in call.inputs]
        whole = self.pricer.bytes(x for x in logits if x in tensors)
        spared = whole - whole // self.loss_chunks
        return self.pricer.bytes(tensors) - self.pricer.narrowing(tensors) - spared

    def in_inference(self, batch: Tensor | None) -> Held:
        """The most that is alive at once, a shortcut included, besides the ``batch``."""
        alive: dict[object, Tensor] = {}
        most = Held(0, 0)
        for call in reversed(self.calls):
            alive.pop(call.output.storage, None)
            in_place = self._is_fused(call) or (
                call.kind == "elementwise" and call.inputs[0].storage not in alive
            )
            alive |= {
                x.storage: x for x in call.inputs if not batch or x.storage is not batch.storage
            }
            sizes = [self.bytes([x]) for x in (*alive.values(), *[call.output] * (not in_place))]
            most = max(most, Held(0, sum(sizes), max(sizes, default=0)))
        return most

    def backward_bytes(self, no_gradient: Tensor | None) -> int:
        """The gradients that one kernel reads and writes, at the most."""
        most = max((self._gradient_bytes(call, no_gradient) for call in self.calls), default=0)
        return most // self.loss_chunks

    def _gradient_bytes(self, call: Call, no_gradient: Tensor | None) -> int:
        if self._is_fused(call):
            return 0
        if call.name == "loss" and not (self.pricer.fused_attention or self.pricer.on_tpu):
            # Without a fused loss, the widened logits and their gradient take the logits' place.
            return self.pricer.bytes(call.inputs) * (2 * _FLOAT32_BYTES // self._width - 1)
        inputs = (x for x in call.inputs if not no_gradient or x.storage is not no_gradient.storage)
        return self.pricer.bytes([*inputs, call.output])

    def _is_cheap(self, call: Call) -> bool:
        """Whether it is elementwise, given a few statistics."""
        normalises = call.name.endswith("_norm") or call.name == "softmax"
        return call.kind == "elementwise" or normalises

    def _is_fused(self, call: Call) -> bool:
        return self.pricer.on_tpu and self._is_cheap(call)

    @property
    def _width(self) -> int:
        return self.pricer.precision.activation_bytes
