"""Tracing code for a GPU or a TPU where there is none.

cuDNN's attention and Pallas's kernels ask about the machine as they are traced, though what they
compute doesn't depend on the answer. JAX has no public way to give one, so its own functions are
replaced for the while, with those that an H100 or a TPU v5e would have. If one has moved, only
the code that asks it fails.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from types import ModuleType, SimpleNamespace
from typing import Any

import jax

_CUDNN = "jax._src.cudnn.fused_attention_stablehlo"
_MOSAIC_ATTENTION = "jax.experimental.pallas.ops.gpu.attention_mgpu"
_CUDNN_VERSION, _CUDA_VERSION = 9_11_00, 13_000
_MULTIPROCESSORS = 132  # among which a persistent kernel shares out its tiles


@contextmanager
def as_if_on_an_accelerator() -> Iterator[None]:
    backend = jax.default_backend()
    with as_if_with_cudnn(), ExitStack() as undo:
        if backend != "gpu" and (mosaic := sys.modules.get(_MOSAIC_ATTENTION)):
            cuda = SimpleNamespace(cuda_runtime_get_version=lambda: _CUDA_VERSION)
            _replace(undo, mosaic, "cuda_versions", cuda)
        if backend != "tpu" and (pallas := sys.modules.get("jax.experimental.pallas.tpu")):
            _describe_a_tpu(undo, pallas)
        if backend == "cpu":
            _replace(undo, jax.Device, "core_count", _MULTIPROCESSORS)
        yield


@contextmanager
def as_if_with_cudnn() -> Iterator[None]:
    """This starts no backend, so the code inside may still configure one."""
    answers: dict[str, Callable[..., Any]] = {
        "check_cudnn_version": lambda: _CUDNN_VERSION,
        "check_compute_capability": lambda least: float(least) <= 9.0,
    }
    with ExitStack() as undo:
        cudnn = sys.modules.get(_CUDNN)
        for name, answer in answers.items():
            if real := getattr(cudnn, name, None):
                _replace(undo, cudnn, name, _off_a_gpu(answer, real))
        yield


def _describe_a_tpu(undo: ExitStack, pallas: ModuleType) -> None:
    owner = sys.modules[pallas.TpuInfo.__module__]
    if hasattr(owner, "registry"):
        v5e = partial(pallas.get_tpu_info_for_chip, pallas.ChipVersion.TPU_V5E, 1)
        _replace(undo, owner, "registry", {jax.devices()[0].device_kind: v5e, **owner.registry})
        undo.callback(pallas.get_tpu_info.cache_clear)


def _off_a_gpu(answer: Callable[..., Any], real: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args: (real if jax.default_backend() == "gpu" else answer)(*args)


def _replace(undo: ExitStack, owner: object, name: str, value: object) -> None:
    if hasattr(owner, name):
        undo.callback(setattr, owner, name, getattr(owner, name))
    else:
        undo.callback(delattr, owner, name)
    setattr(owner, name, value)
