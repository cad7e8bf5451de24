"""NumPy's ``.npy`` and ``.npz``, with their sibling splits, and the export to ``.npz``."""

import math
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format

from flopcount.core.errors import InputError
from flopcount.core.files import replacing
from flopcount.core.limits import MAX_WIDTH, within
from flopcount.data.arrays import as_images, as_labels, from_buffer
from flopcount.data.dataset import Array, Dataset, Split, family, names_labels, split_in
from flopcount.data.streams import expect_end, listing, opened, read_promised

EXPORT_VERSION = 1
_ZIP = b"PK"
_VERSION_KEY = "flopcount_version"
_OWN_KEYS = (_VERSION_KEY, "classes")
_POSITIONAL = {"arr_0": "data", "arr_1": "labels"}


def is_numpy(head: bytes) -> bool:
    return head.startswith((npy_format.MAGIC_PREFIX, _ZIP))


def has_numpy_name(path: Path) -> bool:
    return path.suffix.lower() in (".npy", ".npz") and path.is_file()


def with_siblings(path: Path) -> list[Path]:
    """A file, its labels and, if it holds a training set, the other splits beside it."""
    split = split_in(path.name)
    wanted = ("train", "val", "test") if split == "train" else (split,)
    return [path] + [
        other
        for other in filter(has_numpy_name, listing(path.parent))
        if family(other.name) == family(path.name)
        and split_in(other.name) in wanted
        and (split_in(other.name), names_labels(other.name)) != (split, names_labels(path.name))
    ]


def read_numpy(paths: Sequence[Path], source: Path) -> Dataset:
    found: dict[tuple[str, bool], tuple[Path, Array]] = {}  # by split, and whether it is labels
    classes = None
    for path in paths:
        arrays = read_arrays(path, _is_wanted)
        classes = _exported_classes(arrays, path) or classes
        for role, array in _roles(arrays, path).items():
            if found.setdefault(role, (path, array))[0] != path:
                first = found[role][0].name
                raise InputError(f"{source} holds both {first} and {path.name}; name one of them")
    splits, assumptions = {}, []
    for split in dict.fromkeys(split for split, _ in found):
        if (split, False) not in found:
            raise InputError(f"{found[split, True][0]} holds labels, and no images go with them")
        path, array = found.pop((split, False))
        images, assumed = as_images(array, path)
        path, labels = found.get((split, True), (path, None))
        splits[split] = Split(
            images, None if labels is None else as_labels(labels, len(images), path)
        )
        assumptions += assumed
    return Dataset.of(source, "NumPy", splits, classes, assumptions)


def export(dataset: Dataset, path: Path) -> None:
    """Write ``data`` and ``labels``, or ``train_data``, ``train_labels``... for several splits."""
    arrays: dict[str, Any] = {_VERSION_KEY: EXPORT_VERSION}
    for name, split in dataset.splits.items():
        prefix = f"{name}_" if len(dataset.splits) > 1 else ""
        arrays[f"{prefix}data"] = split.images
        if split.labels is not None:
            arrays |= {f"{prefix}labels": split.labels, "classes": dataset.classes}
    with replacing(path) as stream:
        np.savez(stream, **arrays)


def read_arrays(path: Path, wanted: Callable[[str], bool]) -> dict[str, Array]:
    """The wanted arrays of an ``.npz``. An ``.npy`` is read as if it held ``arr_0``."""
    with opened(path) as stream:
        zipped = stream.read(len(_ZIP)) == _ZIP
        stream.seek(0)
        if not zipped:
            return {"arr_0": _read_array(stream, path)}
        try:
            with zipfile.ZipFile(stream) as archive:
                members = {name.removesuffix(".npy"): name for name in archive.namelist()}
                if not (keys := list(filter(wanted, members))):
                    held = ", ".join(map(repr, list(members)[:8])) or "nothing"
                    raise InputError(f"{path} has no array 'data' or 'arr_0'; it holds {held}")
                return {key: _read_array(archive.open(members[key]), path) for key in keys}
        except InputError:
            raise
        except (RuntimeError, ValueError) as error:  # encrypted, or packed in an unknown way
            raise InputError(f"can't read {path}: {error}") from error


def _read_array(stream: IO[bytes], path: Path) -> Array:
    try:
        old = npy_format.read_magic(stream) == (1, 0)
        read_header = npy_format.read_array_header_1_0 if old else npy_format.read_array_header_2_0
        shape, fortran, dtype = read_header(stream)
    except Exception as error:  # NumPy passes on whatever Python's parser makes of the header
        raise InputError(f"{path} is cut off or damaged: it has no valid NumPy header") from error
    if dtype.kind not in "biuf":
        raise InputError(f"{path} holds an array of {dtype.name}, not of numbers")
    if min(shape, default=1) < 1:
        raise InputError(f"{path} holds an empty array, of shape {shape}")
    content = read_promised(stream, math.prod(shape) * dtype.itemsize, path)
    expect_end(stream, path)
    return from_buffer(content, dtype, shape, fortran)


def _is_wanted(key: str) -> bool:
    return key in (*_OWN_KEYS, *_POSITIONAL) or not family(key)


def _roles(arrays: dict[str, Array], path: Path) -> dict[tuple[str, bool], Array]:
    """Which split each array belongs to, and whether it is labels, by its key or else its file."""
    if list(arrays) == ["arr_0"]:
        return {(split_in(path.name), names_labels(path.name)): arrays["arr_0"]}
    roles = {}
    for key, array in arrays.items():
        if key not in _OWN_KEYS:
            split = split_in(path.name) if split_in(key) == "all" else split_in(key)
            role = (split, names_labels(_POSITIONAL.get(key, key)))
            if role in roles:
                raise InputError(f"{path}: {key!r} and another array both look like the same part")
            roles[role] = array
    if not roles:
        raise InputError(f"{path} has no array 'data' or 'arr_0'")
    return roles


def _exported_classes(arrays: dict[str, Array], path: Path) -> int | None:
    if _VERSION_KEY not in arrays:
        return None
    if not arrays[_VERSION_KEY].max() <= EXPORT_VERSION:
        raise InputError(f"{path} was exported by a newer flopcount; upgrade to read it")
    if "classes" not in arrays:
        return None
    return int(within(f"{path}: classes", arrays["classes"].max().item(), 1, MAX_WIDTH))
