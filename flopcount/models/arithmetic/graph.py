"""One layer as a dataflow graph, for a single sample. Shapes and sizes only."""

from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property, lru_cache
from math import prod
from typing import assert_never

from flopcount.core.cost import Gemm, Kind
from flopcount.core.errors import InputError
from flopcount.models import spec
from flopcount.models.spec import Shape


@dataclass(frozen=True, eq=False)
class Tensor:
    shape: Shape
    storage: object = field(default_factory=object)  # shared by reshaped views
    is_scores: bool = False  # which a fused attention kernel never writes to memory

    @cached_property
    def size(self) -> int:
        return prod(self.shape)


@dataclass(frozen=True, eq=False)
class Call:
    name: str
    kind: Kind
    inputs: tuple[Tensor, ...]
    output: Tensor
    keeps: tuple[Tensor, ...] = ()  # what its backward pass reads
    params: int = 0
    gemm: Gemm | None = None
    visible: Fraction = Fraction(1)  # of attention's scores, those that no mask hides


@dataclass(frozen=True)
class LayerGraph:
    input: Tensor
    calls: tuple[Call, ...]
    output: Tensor


@lru_cache(maxsize=4096)
def graph_of(body: spec.Chain, input_shape: Shape) -> LayerGraph:
    builder, x = _Builder(), Tensor(input_shape)
    output = builder.chain(body, x)
    return LayerGraph(x, tuple(builder.calls), output)


class _Builder:
    def __init__(self) -> None:
        self.calls: list[Call] = []

    def chain(self, nodes: spec.Chain, x: Tensor) -> Tensor:
        for node in nodes:
            x = self.node(node, x)
        return x

    def node(self, node: spec.Node, x: Tensor) -> Tensor:
        *leading, width = x.shape
        match node:
            case spec.Conv(features, kernel, stride, groups):
                sides = _slide(leading, kernel, stride, node.padding)
                gemm = Gemm(groups, prod(sides), kernel**2 * width // groups, features // groups)
                return self.biased(self.weighted("conv", x, (*sides, features), gemm), node.bias)
            case spec.ConvTranspose(features, kernel, stride):
                gemm = Gemm(1, prod(leading), width, kernel**2 * features)
                shape = (*(side * stride for side in leading), features)
                return self.biased(self.weighted("conv_transpose", x, shape, gemm), True)
            case spec.Dense(features, bias):
                gemm = Gemm(1, prod(leading), width, features)
                return self.biased(self.weighted("dense", x, (*leading, features), gemm), bias)
            case spec.TiedOutput(vocab):
                gemm = Gemm(1, prod(leading), width, vocab)
                output = Tensor((*leading, vocab))
                return self.add(Call("tied_output", "matmul", (x,), output, (x,), gemm=gemm))
            case spec.Norm(kind):
                params = width if kind == "rms" else 2 * width
                return self.add(Call(f"{kind}_norm", "reduction", (x,), _like(x), (x,), params))
            case spec.Activation(name):
                y = _like(x)  # whose sign is all that ReLU's gradient needs
                return self.add(Call(name, "elementwise", (x,), y, (y if name == "relu" else x,)))
            case spec.Pool(kind, window, stride, padding):
                y = Tensor((*_slide(leading, window, stride, padding), width))
                keeps = (x,) if kind == "max" else ()
                return self.add(Call(f"{kind}_pool", "reduction", (x,), y, keeps))
            case spec.AdaptivePool(size):
                if leading == [size, size]:
                    return x
                return self.add(
                    Call("average_pool", "reduction", (x,), Tensor((size, size, width)))
                )
            case spec.Reshape(shape):
                return Tensor(
                    tuple(x.size // -prod(shape) if n < 0 else n for n in shape), x.storage
                )
            case spec.Residual(body, shortcut):
                y, skip = self.chain(body, x), self.chain(shortcut, x)
                return self.add(Call("add", "elementwise", (y, skip), _like(y)))
            case spec.Concat(body):
                y = self.chain(body, x)
                joined = Tensor((*leading, width + y.shape[-1]))
                return self.add(Call("concatenate", "movement", (x, y), joined))
            case spec.Gated(gate, value):
                both = self.chain(gate, x), self.chain(value, x)
                return self.add(Call("multiply", "elementwise", both, _like(both[0]), both))
            case spec.Attention():
                return self.attention(node, x)
            case spec.Embed(vocab, features):
                y = Tensor((*x.shape, features))
                return self.add(Call("embed", "movement", (x,), y, params=vocab * features))
            case spec.Positions(length):
                return self.add(
                    Call("positions", "elementwise", (x,), _like(x), (), length * width)
                )
            case spec.ClassToken():
                y = Tensor((leading[0] + 1, width))
                return self.add(Call("class_token", "movement", (x,), y, params=width))
            case spec.FirstToken():
                return self.add(Call("first_token", "movement", (x,), Tensor((width,))))
            case spec.Latent():
                return self.add(Call("latent", "elementwise", (x,), Tensor((width // 2,)), (x,)))
        assert_never(node)

    def attention(self, node: spec.Attention, x: Tensor) -> Tensor:
        length, heads, dim = x.shape[0], node.heads, node.head_dim
        q, k, v = (
            self.node(spec.Dense(count * dim, node.bias), x)
            for count in (heads, node.kv_heads, node.kv_heads)
        )
        if node.rotary:
            q, k = (self.add(Call("rotary", "elementwise", (t,), _like(t))) for t in (q, k))
        scores, weights = (Tensor((heads, length, length), is_scores=True) for _ in range(2))
        gemm = Gemm(heads, length, dim, length)
        visible = Fraction(length + 1, 2 * length) if node.causal else Fraction(1)
        self.add(Call("attention_scores", "attention", (q, k), scores, (q, k), 0, gemm, visible))
        self.add(Call("softmax", "reduction", (scores,), weights, (weights,)))
        both, gemm = (weights, v), Gemm(heads, length, length, dim)
        return self.add(
            Call("attention_values", "attention", both, _like(q), both, 0, gemm, visible)
        )

    def weighted(self, name: str, x: Tensor, shape: Shape, gemm: Gemm) -> Tensor:
        kind: Kind = "matmul" if name == "dense" else "conv"
        params = gemm.batch * gemm.k * gemm.n
        return self.add(Call(name, kind, (x,), Tensor(shape), (x,), params, gemm))

    def biased(self, x: Tensor, bias: bool) -> Tensor:
        if not bias:
            return x
        name = "dense_bias" if self.calls[-1].kind == "matmul" else "bias"
        return self.add(Call(name, "elementwise", (x,), _like(x), params=x.shape[-1]))

    def add(self, call: Call) -> Tensor:
        self.calls.append(call)
        return call.output


def _like(x: Tensor) -> Tensor:
    return Tensor(x.shape)


def _slide(sides: list[int], window: int, stride: int, padding: int) -> Shape:
    if min(sides) + 2 * padding < window:
        raise InputError("the image is too small for this model, which pools it down to nothing")
    return tuple((side + 2 * padding - window) // stride + 1 for side in sides)
