"""What one call of a graph costs, forwards and backwards."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import compress
from math import prod
from typing import Any, NamedTuple

from flopcount.core.cost import AsRun, Credit, Gemm, Op
from flopcount.core.precisions import WEIGHT_BITS, Precision
from flopcount.core.warps import splits_a_warp
from flopcount.models.arithmetic.cache import cache_width
from flopcount.models.arithmetic.graph import Call, Tensor
from flopcount.models.spec import Quantised


class _PerElement(NamedTuple):
    forward: int
    backward: int
    transcendentals: int = 0
    sweeps: int = 1  # over its input: statistics take one of their own


# These add weights to their input, and so pass its gradient on as it is.
_OFFSETS = ("bias", "dense_bias", "positions")
_IN_FLOAT32 = ("layer_norm", "rms_norm", "loss")
# The side of the square of scores that a fused kernel runs or skips as one. A TPU's is larger, as
# its kernels are slow with fewer than about 512 rows.
_TILE_ON_A_GPU, _TILE_ON_A_TPU = 128, 512

# Arithmetic in the textbook formula of each operation, for one element of its largest tensor.
_PER_ELEMENT = {
    **dict.fromkeys(("relu", "max_pool", "average_pool", *_OFFSETS), _PerElement(1, 1)),
    **dict.fromkeys(("concatenate", "embed", "class_token", "first_token"), _PerElement(0, 0)),
    **dict.fromkeys(("slice", "dispatch"), _PerElement(0, 0)),
    "combine": _PerElement(2, 3),
    "route": _PerElement(6, 5, transcendentals=1, sweeps=2),
    "sigmoid": _PerElement(2, 3, transcendentals=1),
    "lora_add": _PerElement(1, 1),
    "add": _PerElement(1, 1),  # backwards, the gradients of the two paths are summed
    "multiply": _PerElement(1, 2),
    "rotary": _PerElement(3, 3),
    "gelu": _PerElement(9, 14, transcendentals=1),
    "silu": _PerElement(2, 6, transcendentals=1),
    "softmax": _PerElement(6, 5, transcendentals=1, sweeps=2),
    "latent": _PerElement(5, 6, transcendentals=1),
    "loss": _PerElement(4, 3, transcendentals=1, sweeps=2),
    "batch_norm": _PerElement(6, 9, sweeps=2),
    "layer_norm": _PerElement(7, 11),
    "rms_norm": _PerElement(4, 8),
    "affine": _PerElement(2, 0),  # BatchNorm on its running statistics
}


@dataclass(frozen=True)
class Pricer:
    batch: int
    precision: Precision
    fused_attention: bool
    on_tpu: bool = False  # whose contractions fuse with what makes their operands
    quantised: Quantised | None = None
    kv_precision: str | None = None
    skips_idle_experts: bool = True  # or else traffic is linear in the batch, and can be scaled
    by_xla: bool = True

    def weight_bits(self, call: Call) -> float:
        """Of each of its weights, if they don't train."""
        scheme = self.quantised
        projects = call.name == "dense" and call.role
        if scheme and projects and (call.routing or not scheme.experts_only):
            return WEIGHT_BITS[scheme.precision]
        return 8 * self.precision.activation_bytes

    def is_quantised(self, call: Call) -> bool:
        return self.weight_bits(call) < 8 * self.precision.bytes

    def unpacking(self, call: Call, times: int) -> Op:
        """In training, quantised weights are written out in full before each of their products."""
        moved = int(call.params * (self.weight_bits(call) / 8 + self.precision.bytes))
        op = Op("dequantise", "movement", self.precision.matmul_dtype, 0, 0, 0, moved, moved)
        return op._replace(groups=call.routing.experts if call.routing else 1, repeat=times)

    def bytes(self, tensors: Iterable[Tensor]) -> int:
        # A softmax works in float32 at any precision.
        score_bytes = 0 if self.fused_attention else 4
        width = self.precision.activation_bytes
        return self.batch * sum(t.size * (score_bytes if t.is_scores else width) for t in tensors)

    def narrowing(self, tensors: Iterable[Tensor]) -> int:
        """What those ``bytes`` overstate, as attention's weights are stored once narrowed."""
        if not (weights := [x for x in tensors if x.is_narrowed]):
            return 0
        wide = self.bytes(weights)
        return wide - wide * self.precision.activation_bytes // 4

    def fuses_concatenation(self, call: Call) -> bool:
        """Whether it is one, and its readers put it together for themselves."""
        is_one = call.name == "concatenate"
        return is_one and not (self.by_xla and splits_a_warp(call.inputs[0].shape[-1]))

    def forward(self, call: Call, fusible: bool) -> Op:
        """``fusible``: its first input comes straight from a kernel that nothing else reads."""
        if call.gemm:
            return self._contraction(call, self._gemm(call))
        rates = _PER_ELEMENT[call.name]
        read = (call.output,) if call.name in ("embed", "first_token", "slice") else call.inputs
        alone = rates.sweeps * self.bytes(read) + self.bytes([call.output])
        if call.name == "dense_bias":  # even unfused, the matmul's own kernel adds it
            alone = 0
        fused = fusible and call.kind == "elementwise"
        traffic = self.bytes(read[1:]) if fused else alone
        op = self._pointwise(call, rates.forward, traffic, alone, fused)
        return self._as_run(op, [call.output], self.fuses_concatenation(call))

    def backward(self, call: Call, to_weights: bool, to_each: Sequence[bool]) -> Iterator[Op]:
        """Each gradient of a contraction is the same product with two of its sizes exchanged."""
        to_inputs = any(to_each)
        if call.gemm:
            batch, m, k, n = self._gemm(call)
            both = Gemm(batch, m, n * call.window, k // call.window), Gemm(batch, k, m, n)
            for gemm in compress(both, operands_of(to_weights, to_each)):
                yield self._contraction(call, gemm)._replace(phase="backward")
        elif to_weights or to_inputs:
            rates = _PER_ELEMENT[call.name]
            changes = to_inputs and call.name not in _OFFSETS
            written = call.inputs[: max(len(call.keeps), 1)] if changes else ()
            alone = rates.sweeps * self.bytes([call.output, *call.keeps]) + self.bytes(written)
            if call.name in ("add", "lora_add"):  # it reads the gradient of each path
                alone += self.bytes([call.output])
            fused = call.kind == "elementwise"
            traffic = self.bytes(call.keeps) if fused else alone
            op = self._pointwise(call, rates.backward, traffic, alone, fused)
            op = self._as_run(op, [call.output] * rates.sweeps, call.name == "concatenate")
            yield op._replace(phase="backward")

    def matmul_flops(self, call: Call) -> int:
        """Of a contraction, or of either of its gradients."""
        assert call.gemm
        flops = 2 * self.batch * prod(call.gemm)
        if call.mask and self.fused_attention:
            return _share(flops, call.mask.share(_TILE_ON_A_TPU if self.on_tpu else _TILE_ON_A_GPU))
        return flops

    def _gemm(self, call: Call) -> Gemm:
        assert call.gemm
        if call.kind == "attention":
            return call.gemm._replace(batch=call.gemm.batch * self.batch)
        return call.gemm._replace(m=call.gemm.m * self.batch)

    def _contraction(self, call: Call, gemm: Gemm) -> Op:
        assert call.gemm
        traffic = self.bytes([*call.inputs, call.output])
        traffic += int(
            self.batch * call.cache_read * cache_width(self.precision, self.kv_precision)
        )
        dtype = self.precision.activation_dtype
        if call.kind != "attention":
            weights = call.params or call.gemm.k * call.gemm.n
            if call.routing and self.skips_idle_experts:
                experts, active, filled = call.routing
                weights = round(
                    weights * touched(active / experts, float(gemm.m * filled / active))
                )
            traffic += int(weights * self.weight_bits(call) / 8)
            dtype = dtype if call.is_adapter else self.precision.matmul_dtype
        flops, every = self.matmul_flops(call), 2 * prod(gemm)
        visible = _share(every, call.mask.share()) if call.mask else every
        if call.routing:
            every = visible = _share(flops, call.routing.filled)
        op = Op(
            *(call.name, call.kind, dtype, flops, flops, 0, traffic, traffic),
            gemm=gemm,
            groups=call.routing.experts if call.routing else 1,
            credit=None if flops == every == visible else Credit(every, visible),
        )
        return self._as_run(op, call.inputs)

    def _as_run(self, op: Op, moved: Iterable[Tensor], fused: bool = False) -> Op:
        """A compiler moves attention's weights narrowed."""
        less = self.narrowing(moved)
        if not (fused or less):
            return op
        traffic = 0 if fused else op.bytes - less, op.unfused_bytes - less
        return op._replace(as_run=AsRun(op.kind, op.flops, op.transcendentals, *traffic, fused))

    def _widening(self, call: Call, alone: int) -> int:
        """What working in float32 adds, if the casts to and from it are kernels of their own."""
        if call.name not in _IN_FLOAT32 or self.precision.activation_bytes == 4:
            return 0
        return alone + 3 * self.bytes([*call.inputs, call.output])

    def _pointwise(self, call: Call, rate: int, traffic: int, alone: int, fused: bool) -> Op:
        elements = self.batch * max(t.size for t in (*call.inputs, call.output))
        return Op(
            call.name,
            call.kind,
            self.precision.activation_dtype,
            flops=rate * elements,
            transcendentals=_PER_ELEMENT[call.name].transcendentals * elements,
            bytes=traffic,
            unfused_bytes=alone + self._widening(call, alone),
            fused=fused or alone == 0,
        )


def operands_of(to_weights: bool, to_each: Sequence[bool]) -> tuple[bool, bool]:
    """Whether a contraction's first and its second operand get a gradient."""
    return to_each[0], to_weights or any(to_each[1:])


def touched(share: float, tokens: Any) -> Any:
    """Of the experts, those that get any of the tokens, if each goes to a random ``share``."""
    return 1 - (1 - share) ** tokens


def _share(amount: int, share: Fraction) -> int:
    return amount * share.numerator // share.denominator
