"""Tracing code for a GPU where there is none.

cuDNN's attention and Mosaic GPU's kernels ask about the machine as they are traced, though what
they compute doesn't depend on the answer. JAX has no public way to give one, so its own functions
are replaced for the while, with those that an H100 would have.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import jax

_CUDNN = "jax._src.cudnn.fused_attention_stablehlo"
_MOSAIC_ATTENTION = "jax.experimental.pallas.ops.gpu.attention_mgpu"
_CUDNN_VERSION, _CUDA_VERSION = 9_11_00, 13_000
_MULTIPROCESSORS = 132  # among which a persistent kernel shares out its tiles


@contextmanager
def as_if_on_a_gpu() -> Iterator[None]:
    with ExitStack() as undo:

        def answer(asker: object, name: str, value: object) -> None:
            if hasattr(asker, name):
                undo.callback(setattr, asker, name, getattr(asker, name))
            else:
                undo.callback(delattr, asker, name)
            setattr(asker, name, value)

        if (backend := jax.default_backend()) != "gpu":
            if cudnn := sys.modules.get(_CUDNN):
                answer(cudnn, "check_cudnn_version", lambda: _CUDNN_VERSION)
                answer(cudnn, "check_compute_capability", lambda least: float(least) <= 9.0)
            if mosaic := sys.modules.get(_MOSAIC_ATTENTION):
                cuda = SimpleNamespace(cuda_runtime_get_version=lambda: _CUDA_VERSION)
                answer(mosaic, "cuda_versions", cuda)
        if backend == "cpu":
            answer(jax.Device, "core_count", _MULTIPROCESSORS)
        yield
