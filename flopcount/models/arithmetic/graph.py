"""One layer as a dataflow graph, for a single sample. Shapes and sizes only."""

from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property, lru_cache
from math import ceil, prod
from typing import NamedTuple, assert_never

from flopcount.core.cost import CACHE_READS, Gemm, Kind
from flopcount.core.errors import InputError
from flopcount.core.workload import ATTENDED, Lora
from flopcount.models import spec
from flopcount.models.spec import Shape


@dataclass(frozen=True, eq=False)
class Tensor:
    shape: Shape
    storage: object = field(default_factory=object)  # shared by reshaped views
    is_scores: bool = False  # which a fused attention kernel never writes to memory
    is_narrowed: bool = False  # scores that leave their softmax in the activations' precision

    @cached_property
    def size(self) -> int:
        return prod(self.shape)


class Mask(NamedTuple):
    """Each query sees its own key and those just before it, ``window`` in all."""

    length: int
    window: int

    def share(self, tile: int = 1) -> Fraction:
        """Of the scores, those in the square tiles that it doesn't wholly hide."""
        side = -(-self.length // tile)
        band = min(-(-(self.window - 1) // tile) + 1, side)
        return Fraction(band * side - band * (band - 1) // 2, side**2)


class Routing(NamedTuple):
    experts: int
    active: int
    filled: Fraction  # of the experts' rows, those that aren't padding


@dataclass(frozen=True, eq=False)
class Call:
    name: str
    kind: Kind
    inputs: tuple[Tensor, ...]
    output: Tensor
    keeps: tuple[Tensor, ...] = ()  # what its backward pass reads
    params: int = 0
    gemm: Gemm | None = None
    role: str = ""  # the name by which LoRA and remat choose it
    mask: Mask | None = None  # of attention's scores
    routing: Routing | None = None  # if each expert has weights of its own for it
    cache_read: int = 0  # numbers, beside its inputs
    window: int = 1  # the pixels whose gradients are summed into that of one input
    is_padded: bool = False  # of a pool

    @property
    def is_adapter(self) -> bool:
        return self.name == "lora"


class Variant(NamedTuple):
    """What changes a layer's graph, beside its spec."""

    lora: Lora | None = None
    capacity_factor: float | None = None
    cached: int = 0  # in decoding, the tokens that the one new token attends to


@dataclass(frozen=True)
class LayerGraph:
    input: Tensor
    calls: tuple[Call, ...]
    output: Tensor


@lru_cache(maxsize=4096)
def graph_of(body: spec.Chain, input_shape: Shape, variant: Variant) -> LayerGraph:
    builder, x = _Builder(variant), Tensor(input_shape)
    output = builder.chain(body, x)
    return LayerGraph(x, tuple(builder.calls), output)


class _Builder:
    def __init__(self, variant: Variant) -> None:
        self.variant = variant
        self.routing: Routing | None = None  # while it is among the experts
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
                y = self.weighted("conv", x, (*sides, features), gemm, window=kernel**2)
                return self.biased(y, node.bias)
            case spec.ConvTranspose(features, kernel, stride):
                gemm = Gemm(1, prod(leading), width, kernel**2 * features)
                shape = (*(side * stride for side in leading), features)
                return self.biased(self.weighted("conv_transpose", x, shape, gemm), True)
            case spec.Dense():
                return self.dense(node, x)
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
                return self.add(
                    Call(f"{kind}_pool", "reduction", (x,), y, keeps, is_padded=padding > 0)
                )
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
                return self.add(Call("multiply", "elementwise", both, _like(both[1]), both))
            case spec.Attention():
                return self.attention(node, x)
            case spec.LatentAttention():
                return self.latent_attention(node, x)
            case spec.Experts():
                return self.experts(node, x)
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
            case spec.FirstToken() | spec.LastToken():
                return self.add(Call("first_token", "movement", (x,), Tensor((width,))))
            case spec.Latent():
                return self.add(Call("latent", "elementwise", (x,), Tensor((width // 2,)), (x,)))
        assert_never(node)

    def dense(self, node: spec.Dense, x: Tensor) -> Tensor:
        y = self.biased(self.product("dense", x, node.features, node.role), node.bias)
        if (lora := self.variant.lora) and lora.adapts(node.role):
            narrow = self.product("lora", x, lora.rank, node.role)
            update = self.product("lora", narrow, node.features)
            return self.add(Call("lora_add", "elementwise", (update, y), _like(y)))
        return y

    def attention(self, node: spec.Attention, x: Tensor) -> Tensor:
        q, k, v = (
            self.dense(spec.Dense(count * node.head_dim, node.bias, role), x)
            for role, count in (("q", node.heads), ("k", node.kv_heads), ("v", node.kv_heads))
        )
        if node.qk_norm:
            q, k = (self.rms(t, node.head_dim if node.qk_norm == "head" else None) for t in (q, k))
        if node.rotary:
            q, k = self.rotated(q), self.rotated(k)
        if cached := min(self.variant.cached, node.window or self.variant.cached):
            scores = Gemm(node.kv_heads, node.heads // node.kv_heads, node.head_dim, cached)
            return self.recalled((q, k, v), scores, node.head_dim, node.heads * node.sinks)
        length = x.shape[0]
        mask = Mask(length, node.window or length) if node.causal else None
        return self.attended(q, k, v, node.heads, node.head_dim, mask, node.sinks)

    def latent_attention(self, node: spec.LatentAttention, x: Tensor) -> Tensor:
        length, heads, q = x.shape[0], node.heads, x
        if node.q_rank:
            q = self.rms(self.dense(spec.Dense(node.q_rank, node.bias, "q"), x))
        q = self.dense(spec.Dense(heads * (node.plain_dim + node.rotary_dim), False, "q"), q)
        down = self.dense(spec.Dense(node.kv_rank + node.rotary_dim, node.bias, "k v"), x)
        latent, shared_key = (self.part(down, size) for size in (node.kv_rank, node.rotary_dim))
        if self.variant.cached:
            return self.absorbed(node, self.rotated(q), self.rms(latent), self.rotated(shared_key))
        expansion = spec.Dense(heads * (node.plain_dim + node.value_dim), False, "k v")
        up = self.dense(expansion, self.rms(latent))
        k = self.add(Call("concatenate", "movement", (up, self.rotated(shared_key)), _like(q)))
        v = self.part(up, heads * node.value_dim)
        return self.attended(self.rotated(q), k, v, heads, node.value_dim, Mask(length, length))

    def absorbed(self, node: spec.LatentAttention, q: Tensor, *new: Tensor) -> Tensor:
        """Decoding expands no key or value: it takes the query into the latent space, and back."""
        heads, rank = node.heads, node.kv_rank
        q = self.by_head(q, heads, node.plain_dim, rank)
        scores = Gemm(1, heads, rank + node.rotary_dim, self.variant.cached)
        mixed = self.recalled((q, *new), scores, rank, values_are_keys=True)
        return self.by_head(mixed, heads, rank, node.value_dim)

    def by_head(self, x: Tensor, heads: int, width: int, features: int) -> Tensor:
        y, gemm = Tensor((1, heads * features)), Gemm(heads, 1, width, features)
        return self.add(Call("dense", "matmul", (x,), y, (x,), prod(gemm), gemm, "k v"))

    def recalled(
        self,
        new: tuple[Tensor, ...],
        gemm: Gemm,
        value_dim: int,
        sinks: int = 0,
        values_are_keys: bool = False,
    ) -> Tensor:
        """One token's attention to the cache. ``gemm`` gives its scores."""
        stacks, queries, key_dim, length = gemm
        scores, weights = (Tensor((stacks * queries, length), is_scores=True) for _ in range(2))
        read = stacks * length * key_dim
        self.add(Call(CACHE_READS[0], "attention", new, scores, gemm=gemm, cache_read=read))
        self.add(Call("softmax", "reduction", (scores,), weights, params=sinks))
        y, gemm = (
            Tensor((1, stacks * queries * value_dim)),
            Gemm(stacks, queries, length, value_dim),
        )
        read = 0 if values_are_keys else stacks * length * value_dim
        return self.add(
            Call(CACHE_READS[1], "attention", (weights,), y, gemm=gemm, cache_read=read)
        )

    def attended(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        heads: int,
        value_dim: int,
        mask: Mask | None,
        sinks: bool = False,
    ) -> Tensor:
        length = q.shape[0]
        scores = Tensor((heads, length, length), is_scores=True)
        weights = Tensor(scores.shape, is_scores=True, is_narrowed=True)
        gemm = Gemm(heads, length, q.shape[1] // heads, length)
        self.add(Call("attention_scores", "attention", (q, k), scores, (q, k), 0, gemm, "", mask))
        self.add(Call("softmax", "reduction", (scores,), weights, (weights,), heads * sinks))
        both, y = (weights, v), Tensor((length, heads * value_dim))
        gemm = Gemm(heads, length, length, value_dim)
        return self.add(
            Call("attention_values", "attention", both, y, both, 0, gemm, ATTENDED, mask)
        )

    def experts(self, node: spec.Experts, x: Tensor) -> Tensor:
        length, width = x.shape
        logits = self.dense(spec.Dense(node.count, node.bias), x)
        shares = self.add(
            Call("route", "reduction", (logits,), Tensor((length, node.active)), (logits,))
        )
        routed = length * node.active
        rows = ceil(routed * Fraction(str(self.variant.capacity_factor or 1)))
        y = self.add(Call("dispatch", "movement", (x,), Tensor((rows, width))))
        self.routing = Routing(node.count, node.active, min(Fraction(routed, rows), Fraction(1)))
        y = self.chain(node.mlp(width), y)
        self.routing = None
        return self.add(Call("combine", "movement", (y, shares), _like(x), (y, shares)))

    def rms(self, x: Tensor, over: int | None = None) -> Tensor:
        return self.add(Call("rms_norm", "reduction", (x,), _like(x), (x,), over or x.shape[-1]))

    def rotated(self, x: Tensor) -> Tensor:
        return self.add(Call("rotary", "elementwise", (x,), _like(x)))

    def part(self, x: Tensor, width: int) -> Tensor:
        return self.add(Call("slice", "elementwise", (x,), Tensor((*x.shape[:-1], width))))

    def product(self, name: str, x: Tensor, features: int, role: str = "") -> Tensor:
        *leading, width = x.shape
        gemm, y = Gemm(1, prod(leading), width, features), Tensor((*leading, features))
        return self.add(Call(name, "matmul", (x,), y, (x,), width * features, gemm, role))

    def weighted(self, name: str, x: Tensor, shape: Shape, gemm: Gemm, window: int = 1) -> Tensor:
        params = gemm.batch * gemm.k * gemm.n
        return self.add(Call(name, "conv", (x,), Tensor(shape), (x,), params, gemm, window=window))

    def biased(self, x: Tensor, bias: bool) -> Tensor:
        if not bias:
            return x
        name = "dense_bias" if self.calls[-1].kind == "matmul" else "bias"
        return self.add(Call(name, "elementwise", (x,), _like(x), params=x.shape[-1]))

    def add(self, call: Call) -> Tensor:
        if self.routing and call.params:
            call = replace(call, params=call.params * self.routing.experts, routing=self.routing)
        self.calls.append(call)
        return call.output


def _like(x: Tensor) -> Tensor:
    return Tensor(x.shape)


def _slide(sides: list[int], window: int, stride: int, padding: int) -> Shape:
    if min(sides) + 2 * padding < window:
        raise InputError("the image is too small for this model, which pools it down to nothing")
    return tuple((side + 2 * padding - window) // stride + 1 for side in sides)
