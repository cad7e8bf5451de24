"""Compiled programs, kept on disk with the time that compiling them took.

JAX's own cache won't do: it is for the whole process, and rounds that time down to seconds.
"""

import hashlib
import os
import struct
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import jax
from jax.experimental import serialize_executable

from flopcount.core.errors import InputError
from flopcount.core.files import cache_dir, replacing
from flopcount.core.machine import cpu_features, device_label
from flopcount.timing.compiling import Executable, Lowering, compile_now

_FORMAT = 1
_MOST_BYTES = 2**30
_SECONDS = struct.Struct("<d")
_DIGEST_BYTES = 32
_COMPILER_SETTINGS = ("XLA_FLAGS", "LIBTPU_INIT_ARGS", "NVIDIA_TF32_OVERRIDE")


def compile_or_load(lowering: Lowering) -> Executable:
    """If it is loaded, ``compile_s`` is still what the real compilation took."""
    text = lowering.lowered.as_text()
    if "callback" in text:  # which names an address in this process
        return compile_now(lowering)
    path = cache_dir() / "executables" / _key(text)
    if loaded := _load(path, lowering):
        return loaded
    executable = compile_now(lowering)
    _store(path, executable)
    return executable


def _key(program: str) -> str:
    device = jax.local_devices()[0]
    facts = (
        _FORMAT,
        (jax.__version__, version("jaxlib"), device.client.platform_version),
        (device_label(device), cpu_features()),
        [os.environ.get(name) for name in _COMPILER_SETTINGS],
        sorted((name, str(value)) for name, value in jax.config.values.items()),
        program,
    )
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def _load(path: Path, lowering: Lowering) -> Executable | None:
    lowered = lowering.lowered
    with suppress(OSError, jax.errors.JaxRuntimeError):
        content = path.read_bytes()
        digest, body = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
        if hashlib.sha256(body).digest() == digest:  # damaged machine code would crash, or worse
            compiled = serialize_executable.deserialize_and_load(
                body[_SECONDS.size :],
                lowered.in_tree,
                lowered.out_tree,
                execution_devices=jax.local_devices()[:1],
            )
            path.touch()
            return Executable(compiled, _SECONDS.unpack_from(body)[0], lowering.donates)
    return None


def _store(path: Path, executable: Executable) -> None:
    """A program that can't be kept is merely compiled again next time."""
    with suppress(OSError, InputError, ValueError, NotImplementedError, jax.errors.JaxRuntimeError):
        payload, _, _ = serialize_executable.serialize(executable.compiled)
        body = _SECONDS.pack(executable.compile_s) + payload
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(path) as stream:
            stream.write(hashlib.sha256(body).digest() + body)
        _drop_least_used(path.parent)


def _drop_least_used(folder: Path) -> None:
    kept_bytes = 0
    for path in sorted(folder.iterdir(), key=lambda path: -path.stat().st_mtime):
        kept_bytes += path.stat().st_size
        if kept_bytes > _MOST_BYTES:
            path.unlink()
