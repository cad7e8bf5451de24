"""Decoder-only transformers."""

from typing import Literal, NamedTuple

from flopcount.core.errors import InputError
from flopcount.core.limits import MAX_LAYERS, MAX_WIDTH, within
from flopcount.models.spec import (
    Activation,
    Attention,
    Chain,
    Dense,
    Embed,
    Gated,
    Layer,
    Model,
    Norm,
    Positions,
    Residual,
    TiedOutput,
)


class DecoderShape(NamedTuple):
    layers: int
    hidden: int
    heads: int
    ffn: int
    vocab: int
    seq_len: int  # unless another is asked for
    kv_heads: int | None = None  # one for each query head
    head_dim: int | None = None  # hidden / heads
    gated_mlp: bool = True
    tied_embeddings: bool = False
    norm: Literal["layer", "rms"] = "rms"
    positions: int | None = None  # rows of the learnt table; None for rotary embeddings
    qkv_bias: bool = False
    output_bias: bool = False
    mlp_bias: bool = False


def gpt2_shape(
    layers: int, hidden: int, heads: int, vocab: int = 50_257, positions: int = 1024
) -> DecoderShape:
    return DecoderShape(
        *(layers, hidden, heads, 4 * hidden, vocab, positions),
        gated_mlp=False,
        tied_embeddings=True,
        norm="layer",
        positions=positions,
        qkv_bias=True,
        output_bias=True,
        mlp_bias=True,
    )


# From the models' published configurations. Llama's lengths are those of its pre-training.
PRESETS = {
    "gpt2": gpt2_shape(12, 768, 12),
    "gpt2-medium": gpt2_shape(24, 1024, 16),
    "gpt2-large": gpt2_shape(36, 1280, 20),
    "gpt2-xl": gpt2_shape(48, 1600, 25),
    "llama2-7b": DecoderShape(32, 4096, 32, 11_008, 32_000, 4096),
    "llama2-13b": DecoderShape(40, 5120, 40, 13_824, 32_000, 4096),
    "llama2-70b": DecoderShape(80, 8192, 64, 28_672, 32_000, 4096, kv_heads=8),
    "llama3-1b": DecoderShape(16, 2048, 32, 8192, 128_256, 8192, kv_heads=8, tied_embeddings=True),
    "llama3-3b": DecoderShape(28, 3072, 24, 8192, 128_256, 8192, kv_heads=8, tied_embeddings=True),
    "llama3-8b": DecoderShape(32, 4096, 32, 14_336, 128_256, 8192, kv_heads=8),
    "llama3-70b": DecoderShape(80, 8192, 64, 28_672, 128_256, 8192, kv_heads=8),
    "llama3-405b": DecoderShape(126, 16_384, 128, 53_248, 128_256, 8192, kv_heads=8),
}


def decoder(name: str, shape: DecoderShape, seq_len: int | None = None) -> Model:
    seq_len = shape.seq_len if seq_len is None else seq_len
    within("seq_len", seq_len, 1, MAX_WIDTH)
    within("layers", shape.layers, 1, MAX_LAYERS)
    for field in ("hidden", "heads", "ffn", "vocab", "kv_heads", "head_dim", "positions"):
        if (size := getattr(shape, field)) is not None:
            within(field, size, 1, MAX_WIDTH)
    if shape.positions and seq_len > shape.positions:
        raise InputError(f"{name} has {shape.positions} positions, too few for {seq_len} tokens")

    norm = Norm(shape.norm)
    block = (
        Residual((norm, _attention(shape), Dense(shape.hidden, shape.output_bias))),
        Residual((norm, *_expansion(shape), Dense(shape.hidden, shape.mlp_bias))),
    )
    positions = (Positions(shape.positions),) if shape.positions else ()
    output = TiedOutput(shape.vocab) if shape.tied_embeddings else Dense(shape.vocab, bias=False)
    layers = (
        Layer("embed", (Embed(shape.vocab, shape.hidden), *positions)),
        *(Layer(f"block.{index}", block) for index in range(shape.layers)),
        Layer("head", (norm, output)),
    )
    return Model(name, (seq_len,), layers, task="language", optimizer="adamw")


def _attention(shape: DecoderShape) -> Attention:
    kv_heads = shape.kv_heads or shape.heads
    if shape.heads % kv_heads:
        raise InputError(f"{shape.heads} heads can't share {kv_heads} key-value heads evenly")
    if shape.head_dim is None and shape.hidden % shape.heads:
        raise InputError(f"hidden size {shape.hidden} doesn't divide into {shape.heads} heads")
    head_dim = shape.head_dim or shape.hidden // shape.heads
    rotary = shape.positions is None
    return Attention(shape.heads, kv_heads, head_dim, shape.qkv_bias, causal=True, rotary=rotary)


def _expansion(shape: DecoderShape) -> Chain:
    up = Dense(shape.ffn, shape.mlp_bias)
    return (
        (Gated((up, Activation("silu")), (up,)),) if shape.gated_mlp else (up, Activation("gelu"))
    )
