"""What `flopcount data` runs: choosing part of a dataset, summarising it and exporting it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from flopcount.core.errors import InputError
from flopcount.core.files import check_writable
from flopcount.core.limits import within
from flopcount.core.names import suggestion
from flopcount.core.quantities import parse_count, parse_fraction
from flopcount.core.rows import Progress, Row, no_progress
from flopcount.data import selection
from flopcount.data.dataset import SPLIT_ORDER, Dataset, Split, split_named
from flopcount.data.load import load_dataset
from flopcount.data.npy import export
from flopcount.data.statistics import channel_statistics

_MOST_COUNTED_CLASSES = 100_000


def summarise(
    path: Path,
    splits: Sequence[str] = (),
    subset: str | None = None,
    seed: int = 0,
    image_size: int | None = None,
    export_to: Path | None = None,
    progress: Progress = no_progress,
) -> Iterator[Row]:
    """A row for each split that is left once ``splits`` and then ``subset`` have been applied."""
    within("the seed", seed, 0, 2**63)
    if export_to:
        _check_export(export_to, path)
    dataset = load_dataset(path, image_size)
    for rule in splits:
        dataset = _split(dataset, rule)
    if subset is not None:
        parts = {name: _subset(split, subset, seed) for name, split in dataset.splits.items()}
        dataset = replace(dataset, splits=parts)
    if export_to:
        export(dataset, export_to)
    for done, (name, split) in enumerate(dataset.splits.items()):
        progress(f"summarising {name}", done, len(dataset.splits))
        yield _row(dataset, name, split) | {"exported": export_to and str(export_to)}


def _check_export(export_to: Path, source: Path) -> None:
    if export_to.suffix.lower() != ".npz":
        raise InputError(f"--export writes an .npz file, not {export_to}")
    check_writable(export_to)
    if export_to.resolve() == source.resolve():
        raise InputError(f"--export would overwrite the dataset itself, {source}")


def _split(dataset: Dataset, rule: str) -> Dataset:
    """A name keeps that split, a share is the part to train on, and a count the part held out."""
    if not re.match(r"\s*[-+.\d]", rule):
        return _only(dataset, rule)
    if not _is_share(rule):
        return selection.hold_out(dataset, parse_count(rule))
    share = within("the share in --split", parse_fraction(rule), 0, 1)
    return selection.hold_out(dataset, len(dataset.main) - round(share * len(dataset.main)))


def _only(dataset: Dataset, word: str) -> Dataset:
    if (name := split_named(word)) is None:
        raise InputError(f"unknown split {word!r}{suggestion(word, SPLIT_ORDER)}")
    if name == "all" and name not in dataset.splits:
        return dataset
    if name == "val" and name not in dataset.splits:
        dataset = selection.with_validation(dataset)
    if name not in dataset.splits:
        raise InputError(
            f"{dataset.name} has no {name} split, only {' and '.join(dataset.splits)}; "
            "--split 80% divides the first into train and val"
        )
    return replace(dataset, splits={name: dataset.splits[name]})


def _subset(split: Split, rule: str, seed: int) -> Split:
    if _is_share(rule):
        share = within("the share in --subset", parse_fraction(rule), 0, 1)
        return selection.balanced_subset(split, round(share * len(split)), seed)
    if "=" not in rule:
        return selection.balanced_subset(split, parse_count(rule), seed)
    histogram: dict[int, int] = {}
    for entry in rule.strip(", ").split(","):
        label, equals, wanted = entry.partition("=")
        if not equals or parse_count(label) in histogram:
            raise InputError(f"--subset {rule!r} must give each class once, like 0=500,1=50")
        histogram[parse_count(label)] = parse_count(wanted)
    return selection.histogram_subset(split, histogram, seed)


def _is_share(text: str) -> bool:
    return bool(re.fullmatch(r".*%|0?\.\d+", text.strip()))


def _row(dataset: Dataset, name: str, split: Split) -> Row:
    mean, std = channel_statistics(split)
    counts = None
    if split.labels is not None and dataset.classes and dataset.classes <= _MOST_COUNTED_CLASSES:
        counts = np.bincount(split.labels, minlength=dataset.classes).tolist()
    return {
        "name": dataset.name,
        "format": dataset.format,
        "split": name,
        "samples": len(split),
        "shape": list(split.images.shape[1:]),
        "dtype": split.images.dtype.name,
        "classes": None if split.labels is None else dataset.classes,
        "class_counts": counts,
        "mean": mean.tolist(),
        "std": std.tolist(),
        "assumptions": list(dataset.assumptions),
    }
