import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.data.samples import pixels, planes

IMAGES, LABELS = pixels(30, 32, 32, 3), [0, 1, 2] * 10


@pytest.fixture
def cifar(tmp_path):
    for name, part in {"data_batch_1": slice(20), "test_batch": slice(20, None)}.items():
        batch = {"data": planes(IMAGES[part]), "labels": LABELS[part]}
        (tmp_path / name).write_bytes(pickle.dumps(batch))
    return tmp_path


def test_a_row_for_each_stored_split(rows, cifar):
    train, test = rows("data", cifar)
    assert [train[key] for key in ("split", "samples", "shape")] == ["train", 20, [32, 32, 3]]
    assert (test["split"], test["classes"], test["class_counts"][:4]) == ("test", 10, [3, 3, 4, 0])
    assert test["mean"] == pytest.approx(IMAGES[20:].mean(axis=(0, 1, 2)) / 255)
    assert test["std"] == pytest.approx(IMAGES[20:].std(axis=(0, 1, 2)) / 255)


def test_the_table_opens_with_the_answer(cli, cifar):
    assert "(CIFAR-10): 30 images of 32×32×3 in 10 classes." in " ".join(
        cli("data", cifar).out.split()
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--split TEST", {"test": 10}),
        ("--split val", {"val": 4}),
        ("--split 75%", {"train": 15, "val": 5, "test": 10}),
        ("--split 0.75 --split train", {"train": 15}),
        ("--split 3", {"train": 17, "val": 3, "test": 10}),
        ("--subset 6", {"train": 6, "test": 6}),
        ("--subset 30%", {"train": 6, "test": 3}),
        ("--subset 0=3,2=1", {"train": 4, "test": 4}),
    ],
)
def test_splits_and_subsets(rows, cifar, options, expected):
    assert {r["split"]: r["samples"] for r in rows("data", cifar, *options.split())} == expected


def test_one_split_exports_as_data_and_labels(rows, cifar):
    rows("data", cifar, "--split", "test", "--export", cifar / "out.npz")
    with np.load(cifar / "out.npz") as exported:
        assert_array_equal(exported["data"], IMAGES[20:])
        assert exported["labels"].tolist() == LABELS[20:]


def test_an_export_reads_back_as_it_was(rows, cifar):
    before = rows("data", cifar, "--export", cifar / "out.npz")
    after = rows("data", cifar / "out.npz")
    for key in ("split", "samples", "classes", "class_counts", "mean"):
        assert [row[key] for row in after] == [row[key] for row in before]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--split tset", "did you mean test"),
        ("--split 100%", "both parts need at least one"),
        ("--split 5000", "can't hold out 5,000 of the 20"),
        ("--subset 0", "from 1 to 20 samples"),
        ("--subset 1=2,1=3", "each class once"),
        ("--subset many", "not a whole number"),
        ("--seed -1", "--seed must be"),
        ("--export out.csv", "writes an .npz"),
    ],
)
def test_bad_options(refusal, cifar, options, message):
    assert message in refusal("data", cifar, *options.split())


def test_bad_paths(refusal, tmp_path):
    assert "there is no file or folder" in refusal("data", tmp_path / "missing")
    assert "can't read" in refusal("data", "x" * 5000)
    np.savez(path := tmp_path / "a.npz", data=IMAGES)
    assert "overwrite the dataset itself" in refusal("data", path, "--export", path)
