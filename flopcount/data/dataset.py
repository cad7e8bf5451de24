"""What every reader returns, and what the words in a file's name say about its part in that."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flopcount.core.errors import InputError
from flopcount.core.names import fold

Array = NDArray[Any]

SPLIT_ORDER = ("train", "val", "test", "all")
_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing", "t10k"), "test"),
    "all": "all",
}
_IMAGE_WORDS = {"x", "data", "images", "image"}
_LABEL_WORDS = {"y", "labels", "label", "targets"}


def split_named(word: str) -> str | None:
    """The split that a word such as ``Validation`` or ``t10k`` stands for."""
    return _SPLIT_WORDS.get(fold(word))


@dataclass(frozen=True)
class Split:
    """Images as (samples, height, width, channels), in uint8 or float32, and int32 labels."""

    images: Array
    labels: Array | None = None

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, chosen: slice | Array) -> "Split":
        return Split(self.images[chosen], None if self.labels is None else self.labels[chosen])

    @property
    def max_value(self) -> float:
        """The value of white, which divides the images to bring them to 0..1."""
        return 255.0 if self.images.dtype == np.uint8 else 1.0


@dataclass(frozen=True)
class Dataset:
    name: str
    format: str
    splits: dict[str, Split]  # in SPLIT_ORDER; "all" where the files name no split
    classes: int | None  # None without labels
    assumptions: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        name: object,
        format: str,
        splits: dict[str, Split],
        classes: int | None = None,
        assumptions: Iterable[str] = (),
    ) -> "Dataset":
        """A dataset whose splits agree with each other, with at least ``classes`` classes."""
        ordered = {key: splits[key] for key in SPLIT_ORDER if key in splits}
        for key, split in ordered.items():
            if not split.images.size:
                raise InputError(f"{name}: the {key} split holds no images")
        shapes = {key: split.images.shape[1:] for key, split in ordered.items()}
        if len(set(shapes.values())) > 1:
            sizes = ", ".join(f"{key} {describe_shape(shape)}" for key, shape in shapes.items())
            raise InputError(f"{name}: the splits hold images of different shapes ({sizes})")
        seen = [int(s.labels.max()) + 1 for s in ordered.values() if s.labels is not None]
        classes = max(*seen, classes or 0) if seen else None
        return cls(str(name), format, ordered, classes, tuple(dict.fromkeys(assumptions)))

    @property
    def main(self) -> Split:
        """The training split, or else the first that is stored."""
        return next(iter(self.splits.values()))

    @property
    def image_shape(self) -> tuple[int, int, int]:
        _, height, width, channels = self.main.images.shape
        return height, width, channels


def describe_shape(shape: Iterable[int]) -> str:
    return "×".join(map(str, shape))


def split_in(name: str) -> str:
    return next(filter(None, map(split_named, _words(name))), "all")


def names_labels(name: str) -> bool:
    return not _LABEL_WORDS.isdisjoint(_words(name))


def family(name: str) -> tuple[str, ...]:
    """What ``mnist_x_train.npy`` has in common with ``mnist_y_test.npy``."""
    roles = _IMAGE_WORDS | _LABEL_WORDS
    return tuple(word for word in _words(name) if word not in roles and not split_named(word))


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.casefold())
