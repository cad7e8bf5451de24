"""Tracing code for a GPU where there is none.

cuDNN's attention and Mosaic GPU's kernels ask about the machine as they are traced, though what
they compute doesn't depend on the answer. JAX has no public way to give one, so its own functions
are replaced for the while, with those that an H100 would have.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from typing import Any

import jax

_CUDNN = "jax._src.cudnn.fused_attention_stablehlo"
_MOSAIC_ATTENTION = "jax.experimental.pallas.ops.gpu.attention_mgpu"
_CUDNN_VERSION, _CUDA_VERSION = 9_11_00, 13_000
_MULTIPROCESSORS = 132  # among which a persistent kernel shares out its tiles


@contextmanager
def as_if_on_a_gpu() -> Iterator[None]:
    backend = jax.default_backend()
    with as_if_with_cudnn(), ExitStack() as undo:
        if backend != "gpu" and (mosaic := sys.modules.get(_MOSAIC_ATTENTION)):
            cuda = SimpleNamespace(cuda_runtime_get_version=lambda: _CUDA_VERSION)
            _replace(undo, mosaic, "cuda_versions", cuda)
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
        if cudnn := sys.modules.get(_CUDNN):
            for name, answer in answers.items():
                _replace(undo, cudnn, name, _off_a_gpu(answer, getattr(cudnn, name)))
        yield


def _off_a_gpu(answer: Callable[..., Any], real: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args: (real if jax.default_backend() == "gpu" else answer)(*args)


def _replace(undo: ExitStack, owner: object, name: str, value: object) -> None:
    if hasattr(owner, name):
        undo.callback(setattr, owner, name, getattr(owner, name))
    else:
        undo.callback(delattr, owner, name)
    setattr(owner, name, value)
