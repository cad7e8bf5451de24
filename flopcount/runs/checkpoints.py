"""A run's folder: ``checkpoint-EPOCH.npz`` for the last two epochs, and ``log.jsonl``.

A checkpoint holds plain arrays and, under ``about``, JSON with its version and the rows so far.
"""

import json
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from zipfile import BadZipFile

import jax
import numpy as np

from flopcount.core.errors import FlopcountWarning, InputError
from flopcount.core.files import replacing
from flopcount.core.result import Row

VERSION = 1

_NAME = re.compile(r"checkpoint-(\d+)\.npz")
_KEPT = 2
_Tree = TypeVar("_Tree")


class _DamagedError(InputError):
    pass


class Checkpoint(NamedTuple):
    path: Path
    arrays: dict[str, np.ndarray]
    rows: list[Row]

    def restore(self, template: _Tree, prefix: str = "") -> _Tree:
        """The stored arrays, arranged as ``template`` is."""

        def stored(path: Any, like: Any) -> np.ndarray:
            name = prefix + _name_of(path)
            if name not in self.arrays:
                raise InputError(f"{self.path} is of another model: it has no {name}")
            if (shape := self.arrays[name].shape) != like.shape:
                raise InputError(
                    f"{name} is {shape} in {self.path}, and {like.shape} in this model"
                )
            return self.arrays[name]

        restored: _Tree = jax.tree.map_with_path(stored, template)
        return restored


def save(folder: Path, state: Any, rows: list[Row]) -> None:
    arrays: dict[str, Any] = {_name_of(path): x for path, x in jax.tree.leaves_with_path(state)}
    about = json.dumps({"version": VERSION, "rows": rows})
    with replacing(folder / f"checkpoint-{len(rows)}.npz") as stream:
        np.savez(stream, about=np.frombuffer(about.encode(), np.uint8), **arrays)
    write_log(folder, rows)
    for epoch, path in _numbered(folder):
        if epoch <= len(rows) - _KEPT:
            path.unlink(missing_ok=True)


def write_log(folder: Path, rows: list[Row]) -> None:
    """Whole, from the checkpoint's rows, so that no kill can lose an epoch or log it twice."""
    with replacing(folder / "log.jsonl") as stream:
        stream.writelines(f"{json.dumps({'version': VERSION, **row})}\n".encode() for row in rows)


def latest(folder: Path) -> Checkpoint | None:
    """The last checkpoint that can be read."""
    for _, path in sorted(_numbered(folder), reverse=True):
        try:
            return _read(path)
        except _DamagedError as error:
            warnings.warn(f"{error}; passing over it", FlopcountWarning, stacklevel=2)
    return None


def find(path: Path) -> Checkpoint:
    """From a checkpoint's path, a run's folder, or a folder that holds a single run."""
    if path.is_file():
        return _read(path)
    runs = [run for run in [path, *sorted(path.glob("*/"))] if any(_numbered(run))]
    if len(runs) > 1:
        raise InputError(f"{path} holds {len(runs)} runs; name one, such as {runs[-1]}")
    if runs and (found := latest(runs[0])):
        return found
    raise InputError(f"there is no checkpoint in {path}")


def _numbered(folder: Path) -> Iterator[tuple[int, Path]]:
    for path in folder.glob("checkpoint-*.npz"):
        if match := _NAME.fullmatch(path.name):
            yield int(match[1]), path


def _read(path: Path) -> Checkpoint:
    try:
        with path.open("rb") as stream, np.lib.npyio.NpzFile(stream) as stored:
            about = json.loads(stored["about"].tobytes())
            newer = about["version"] > VERSION
            checkpoint = None if newer else Checkpoint(path, dict(stored), about["rows"])
    except (OSError, EOFError, ValueError, KeyError, TypeError, BadZipFile) as error:
        raise _DamagedError(f"{path} is damaged, or is not a checkpoint ({error})") from error
    if checkpoint is None:
        raise InputError(f"{path} is in checkpoint format {about['version']}; upgrade flopcount")
    return checkpoint


def _name_of(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")
