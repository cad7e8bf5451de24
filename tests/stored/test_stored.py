"""What a release stored must open in every later one, so the files here are never made anew."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np

from flopcount.calibration import cache

HERE = Path(__file__).parent


def write_stripes(path):
    images = (np.arange(40 * 8 * 8 * 3) % 251).astype(np.uint8).reshape(40, 8, 8, 3)
    np.savez(path, data=images, labels=np.arange(40) % 4)


def test_a_calibration_in_format_1(monkeypatch, made_up_calibration):
    monkeypatch.setenv("XDG_CACHE_HOME", str(HERE / "cache"))
    expected = replace(made_up_calibration, device="Made-up device", jax_version="0.10.2")
    assert cache.load("Made-up device", "0.10.2") == expected


def test_a_calibration_in_format_2(monkeypatch, made_up_calibration):
    monkeypatch.setenv("XDG_CACHE_HOME", str(HERE / "cache"))
    expected = replace(
        made_up_calibration, device="Partial", jax_version="0.10.2", untimed={"sort", "fp16"}
    )
    assert cache.load("Partial", "0.10.2") == expected


def test_a_run_in_format_1_resumes_in_its_own_folder(rows, tmp_path):
    runs = shutil.copytree(HERE / "runs", tmp_path / "runs")
    (folder,) = runs.iterdir()
    logged = json.loads((folder / "log.jsonl").read_text())
    write_stripes(data := tmp_path / "stripes.npz")

    options = ("--data", data, "--epochs", 2, "--batch", 16, "--run-dir", runs)
    first, second = rows("train", "densenet-bc-10-2", *options)
    assert (first["train_loss"], first["epoch_s"]) == (logged["train_loss"], logged["epoch_s"])
    assert second["run_dir"] == str(folder)
    with np.load(folder / "checkpoint-1.npz") as one, np.load(folder / "checkpoint-2.npz") as two:
        assert two["step"] == 2 * one["step"] > 0
