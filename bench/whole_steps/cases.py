"""Whole training steps, to set our peak memory beside a compiler's.

Tune against DEVELOPMENT alone. HELD_OUT has the same models at other sizes and in other layouts.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from jax.sharding import AbstractMesh, Mesh

from bench.whole_steps.convnets import convnet
from bench.whole_steps.decoders import llama
from bench.whole_steps.in_equinox import convnext
from bench.whole_steps.in_haiku import gru, mixer
from bench.whole_steps.in_linen import gpt2, unet
from bench.whole_steps.in_nnx import grouped, vit
from bench.whole_steps.recurrent import lstm
from bench.whole_steps.steps import Model, Step, training_step

_AXES = ("data", "fsdp", "tensor")


class Case(NamedTuple):
    name: str
    mesh: dict[str, int]  # empty for one device
    build: Callable[[Mesh | AbstractMesh | None], Step]
    explicit: bool = False


def _case(name: str, make: Callable[..., Model], *sizes: int, **options: Any) -> Case:
    """An option goes to the mesh or the step if they know it, and otherwise to the model."""
    mesh = {axis: options.pop(axis) for axis in _AXES if axis in options}
    explicit = options.pop("explicit", False)
    of_step = {key: options.pop(key) for key in training_step.__kwdefaults__ if key in options}
    build = partial(training_step, partial(make, *sizes, **options), **of_step)
    return Case(name, mesh, build, explicit)


_REMAT = {"scan": True, "remat": "full"}
_DOTS = {"scan": True, "remat": "dots"}
_STACK = {"scan": True, "remat": True}
_F32 = {"dtype": "float32"}
_BF16 = {"dtype": "bfloat16"}

DEVELOPMENT = [
    # Layers, width, vocabulary, batch, length.
    _case("llama", llama, 4, 1024, 32000, 8, 1024),
    _case("llama-f32-bytes", llama, 3, 512, 256, 16, 1024, **_F32),
    _case("llama-remat", llama, 4, 1024, 8192, 16, 2048, remat="full"),
    _case("llama-wide-undonated", llama, 2, 4096, 32000, 1, 512, donate=False),
    _case("llama-scan", llama, 12, 768, 50304, 8, 1024, scan=True),
    _case("llama-scan-remat-wide", llama, 24, 2048, 32000, 2, 1024, **_REMAT),
    _case("llama-scan-dots-vocabulary", llama, 16, 1024, 128256, 8, 1024, **_DOTS),
    _case("llama-data8", llama, 4, 1024, 32000, 64, 1024, data=8),
    _case("llama-data4-loose", llama, 12, 768, 8192, 32, 512, **_DOTS, data=4, constrained=False),
    _case("llama-data8-by-hand", llama, 3, 2048, 32000, 32, 1024, data=8, by_hand=True),
    _case("llama-fsdp8", llama, 4, 4096, 32000, 8, 1024, fsdp=8),
    _case("llama-fsdp64-remat", llama, 32, 4096, 128256, 128, 2048, **_REMAT, fsdp=64),
    _case("llama-fsdp16-f32-dots", llama, 16, 2048, 32000, 32, 1024, **_DOTS, **_F32, fsdp=16),
    _case("llama-fsdp8-loose", llama, 12, 2048, 8192, 32, 512, **_REMAT, fsdp=8, constrained=False),
    _case("llama-tensor4", llama, 4, 2048, 32000, 8, 1024, tensor=4),
    _case("llama-tensor8-remat", llama, 32, 4096, 128256, 4, 2048, **_REMAT, tensor=8),
    _case("llama-fsdp16-tensor4", llama, 32, 8192, 32000, 32, 2048, **_REMAT, fsdp=16, tensor=4),
    _case("llama-data4-tensor2", llama, 3, 2048, 50304, 32, 1024, remat="dots", data=4, tensor=2),
    _case("llama-explicit", llama, 16, 2048, 32000, 16, 1024, **_DOTS, fsdp=4, tensor=2,
          explicit=True),
    _case("llama-f32-small-batch", llama, 6, 2048, 8192, 1, 256, **_F32),
    _case("llama-data8-small-batch", llama, 6, 2048, 8192, 8, 256, **_F32, data=8),
    _case("llama-data8-remat", llama, 6, 1024, 1024, 128, 256, remat="full", data=8),
    _case("llama-fsdp8-remat", llama, 6, 2048, 1024, 64, 256, remat="full", fsdp=8),
    _case("llama-fsdp4-small-batch", llama, 24, 2048, 8192, 4, 256, **_REMAT, fsdp=4),
    _case("llama-accumulated", llama, 8, 2048, 8192, 16, 512, **_REMAT, microbatches=4),
    # Blocks in a stage, width, batch, side.
    _case("resnet", convnet, 2, 64, 256, 224, optimiser="sgd"),
    _case("resnet-f32-groups-remat", convnet, 2, 64, 128, 224, groups=32, remat=True, **_F32),
    _case("vgg-f32-undonated", convnet, 1, 64, 64, 224, residual=False, donate=False, **_F32),
    _case("resnet-data8", convnet, 2, 128, 1024, 224, data=8),
    _case("vgg-data32-remat", convnet, 2, 64, 4096, 128, residual=False, remat=True, data=32),
    _case("resnet-fsdp4-groups", convnet, 1, 512, 128, 128, groups=32, fsdp=4),
    _case("vgg-data8-groups", convnet, 2, 64, 512, 128, residual=False, groups=8, data=8),
    _case("vgg-fsdp8-groups-remat", convnet, 2, 128, 512, 128, residual=False, groups=8, remat=True,
          fsdp=8),
    # Layers, width, vocabulary, batch, length.
    _case("lstm", lstm, 2, 1024, 10000, 128, 256),
    _case("lstm-remat-step", lstm, 2, 1024, 256, 256, 512, remat="step", **_BF16),
    _case("lstm-remat-chunk", lstm, 2, 1024, 256, 128, 1024, remat="chunk"),
    _case("lstm-remat-layer", lstm, 3, 512, 256, 128, 512, remat="layer", optimiser="sgd"),
    _case("lstm-data8", lstm, 2, 2048, 32000, 512, 128, **_BF16, data=8),
    _case("lstm-fsdp4-remat-chunk", lstm, 2, 4096, 1024, 256, 256, remat="chunk", fsdp=4),
    _case("lstm-data2-by-hand", lstm, 1, 1024, 256, 256, 512, data=2, by_hand=True),
    # Layers, width, vocabulary, batch, length.
    _case("gpt2", gpt2, 4, 768, 50257, 12, 1024, optimiser="clipped"),
    _case("gpt2-f32-scan", gpt2, 12, 512, 8000, 16, 512, scan=True, **_F32),
    _case("gpt2-accumulated", gpt2, 24, 1024, 50257, 32, 1024, **_STACK, microbatches=8),
    _case("gpt2-data16", gpt2, 3, 1280, 50257, 128, 1024, optimiser="lion", data=16),
    _case("gpt2-fsdp32", gpt2, 48, 1600, 50304, 256, 1024, **_STACK, optimiser="clipped", fsdp=32),
    _case("gpt2-tensor2-remat", gpt2, 3, 2560, 50304, 4, 2048, remat=True, tensor=2),
    _case("gpt2-data8-tensor8", gpt2, 12, 6144, 51200, 32, 1024, scan=True, data=8, tensor=8),
    _case("gpt2-fsdp4-by-hand", gpt2, 3, 2048, 50304, 32, 512, fsdp=4, by_hand=True),
    _case("grouped", grouped, 8, 1536, 49152, 2, 2048, optimiser="adafactor"),
    _case("grouped-remat", grouped, 18, 2048, 65536, 2, 4096, remat=True, optimiser="lion"),
    _case("grouped-fsdp8-accumulated", grouped, 28, 3072, 100352, 64, 2048, remat=True, fsdp=8,
          microbatches=4),
    _case("grouped-tensor4", grouped, 10, 4096, 64000, 4, 1024, optimiser="clipped", tensor=4),
    _case("grouped-fsdp8-tensor2", grouped, 32, 5120, 152064, 16, 4096, remat=True, fsdp=8,
          tensor=2, optimiser="adafactor"),
    _case("gru", gru, 2, 1024, 20000, 96, 200, optimiser="clipped"),
    _case("gru-accumulated", gru, 3, 768, 128, 512, 400, optimiser="momentum", microbatches=2),
    _case("gru-data4", gru, 2, 1536, 16000, 512, 100, optimiser="lamb", data=4),
    _case("gru-fsdp8", gru, 1, 4096, 8000, 512, 160, optimiser="adafactor", fsdp=8),
    # Layers, levels or blocks in a stage, then width, batch, side.
    _case("vit", vit, 4, 768, 256, 224, optimiser="lamb"),
    _case("vit-f32-undonated", vit, 3, 1024, 32, 384, **_F32, donate=False),
    _case("vit-data64", vit, 4, 1024, 8192, 224, optimiser="clipped", data=64),
    _case("vit-data2-fsdp4", vit, 3, 1664, 512, 256, optimiser="lion", data=2, fsdp=4),
    _case("vit-data4-explicit", vit, 3, 768, 512, 224, data=4, explicit=True),
    _case("unet", unet, 3, 128, 64, 128),
    _case("unet-f32-remat", unet, 2, 64, 32, 256, remat=True, **_F32, optimiser="lion"),
    _case("unet-data8-accumulated", unet, 2, 192, 2048, 64, data=8, microbatches=2),
    _case("unet-fsdp16-remat", unet, 3, 320, 512, 64, remat=True, optimiser="clipped", fsdp=16),
    _case("convnext", convnext, 2, 96, 128, 224, optimiser="momentum"),
    _case("convnext-data8-remat", convnext, 2, 128, 1024, 224, remat=True, data=8),
    _case("convnext-data4-by-hand", convnext, 1, 192, 256, 256, data=4, by_hand=True),
    _case("mixer", mixer, 4, 768, 128, 224, optimiser="momentum"),
    _case("mixer-data2-tensor4", mixer, 3, 1280, 256, 256, optimiser="lamb", data=2, tensor=4),
    _case("mixer-data8-explicit", mixer, 4, 1024, 1024, 224, data=8, explicit=True),
]  # fmt: skip

HELD_OUT = [
    _case("llama-5", llama, 5, 1536, 16000, 6, 768, optimiser="lion"),
    _case("llama-dots", llama, 3, 1280, 50304, 12, 1536, remat="dots", optimiser="clipped"),
    _case("llama-data32-scan", llama, 20, 1280, 50304, 128, 768, scan=True, data=32),
    _case("llama-data2-remat", llama, 4, 1536, 4096, 48, 768, remat="full", data=2),
    _case("llama-data2-fsdp8-tensor4", llama, 40, 5120, 32000, 64, 1024, **_REMAT, data=2, fsdp=8,
          tensor=4),
    _case("llama-fsdp4-by-hand", llama, 10, 1536, 16000, 16, 768, **_DOTS, fsdp=4, by_hand=True),
    _case("llama-fsdp32-accumulated", llama, 24, 3072, 64000, 256, 1024, **_REMAT, fsdp=32,
          microbatches=2),
    _case("gpt2-remat", gpt2, 4, 1024, 32000, 24, 768, remat=True, optimiser="adafactor"),
    _case("gpt2-data4-remat", gpt2, 3, 768, 8000, 128, 512, remat=True, data=4),
    _case("gpt2-fsdp8-tensor2", gpt2, 24, 2048, 51200, 64, 1024, **_STACK, fsdp=8, tensor=2),
    _case("gpt2-fsdp16-f32", gpt2, 3, 1536, 16000, 64, 512, **_F32, fsdp=16),
    _case("grouped-undonated", grouped, 6, 1024, 32000, 4, 1024, donate=False),
    _case("grouped-data8-remat", grouped, 12, 1536, 49152, 32, 2048, remat=True, data=8),
    _case("grouped-fsdp64", grouped, 16, 4096, 65536, 64, 1024, fsdp=64),
    _case("lstm-3-layers", lstm, 3, 768, 4000, 192, 160, optimiser="clipped"),
    _case("lstm-data4-remat-layer", lstm, 2, 1536, 2048, 256, 384, remat="layer", data=4),
    _case("lstm-data16-remat-step", lstm, 1, 2048, 8000, 2048, 256, remat="step", data=16),
    _case("lstm-fsdp8", lstm, 2, 2048, 4096, 512, 128, **_BF16, fsdp=8),
    _case("gru-undonated", gru, 1, 2048, 4000, 128, 300, donate=False),
    _case("gru-data32", gru, 3, 1024, 512, 4096, 250, data=32),
    _case("resnet-deep-remat", convnet, 3, 96, 192, 192, remat=True, optimiser="momentum"),
    _case("resnet-data64-f32", convnet, 1, 96, 4096, 160, **_F32, optimiser="momentum", data=64),
    _case("resnet-data2-groups-remat", convnet, 2, 128, 256, 160, groups=16, remat=True, data=2),
    _case("vgg", convnet, 2, 96, 96, 160, residual=False),
    _case("vgg-fsdp4", convnet, 1, 256, 256, 96, residual=False, fsdp=4),
    _case("unet-small", unet, 2, 96, 48, 96, optimiser="momentum"),
    _case("unet-data4-remat", unet, 2, 128, 256, 96, remat=True, data=4),
    _case("convnext-remat", convnext, 1, 160, 96, 192, remat=True),
    _case("convnext-data16", convnext, 2, 64, 2048, 160, data=16),
    _case("vit-data8", vit, 3, 512, 1024, 256, data=8),
    _case("vit-fsdp16-f32", vit, 2, 1280, 512, 192, **_F32, fsdp=16),
    _case("mixer-fsdp8", mixer, 3, 512, 1024, 256, fsdp=8),
]  # fmt: skip
