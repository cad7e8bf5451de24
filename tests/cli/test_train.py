import json
import socket
import subprocess
import sys

import numpy as np
import pytest

from flopcount.runs.settings import Settings, learning_rates

FLOPCOUNT = [sys.executable, "-m", "flopcount"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Noisy 8×8 images, whose class says which row is bright."""
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=200)
    images = rng.integers(128, size=(200, 8, 8, 1), dtype=np.uint8)
    images[np.arange(200), 2 * labels] += 30
    path = tmp_path_factory.mktemp("data") / "=rows <1>.npz"
    np.savez(path, data=images, labels=labels)
    return path


@pytest.fixture
def command(data, tmp_path):
    def words(model, *options, runs="runs"):
        fixed = ["--data", data, "--batch", 16, "--run-dir", tmp_path / runs]
        return [str(word) for word in ("train", model, *fixed, *options)]

    return words


def stored(row):
    with np.load(f"{row['run_dir']}/checkpoint-{row['epoch']}.npz") as arrays:
        return {name: arrays[name] for name in arrays if name != "about"}


def test_mnist_reaches_90_percent(rows, reference_data, tmp_path):
    mnist = reference_data / "mnist"
    epochs = rows("train", "mlp", "--data", mnist, "--epochs", 5, "--run-dir", tmp_path)
    assert [row["epoch"] for row in epochs] == [1, 2, 3, 4, 5]
    assert epochs[-1]["val_accuracy"] >= 0.9


def test_a_killed_run_resumes_to_the_same_result(rows, cli, command, tmp_path):
    options = ("mlp", "--epochs", 40, "--schedule", "freezeout", "--t0", 0.55, "--augment")
    unbroken = rows(*command(*options, runs="unbroken"))
    assert [unbroken[index]["frozen"] for index in (0, 9, -1)] == [0, 1, 2]

    with subprocess.Popen([*FLOPCOUNT, *command(*options)], stderr=subprocess.PIPE) as process:
        assert any(line.startswith(b"Epoch 11 ") for line in process.stderr)
        process.kill()
    (folder,) = (tmp_path / "runs").iterdir()
    logged = [json.loads(line) for line in (folder / "log.jsonl").read_text().splitlines()]
    assert 10 <= len(logged) < 40

    resumed = rows(*command(*options))
    assert [row["epoch_s"] for row in resumed[: len(logged)]] == [row["epoch_s"] for row in logged]
    assert [row["train_loss"] for row in resumed] == [row["train_loss"] for row in unbroken]
    np.testing.assert_equal(stored(resumed[-1]), stored(unbroken[-1]))
    assert len((folder / "log.jsonl").read_text().splitlines()) == 40
    assert folder.name.startswith("mlp-rows-1-npz-freezeout-e40-b16-")
    assert " predicted" in cli(*command(*options)).out


def test_damaged_and_newer_checkpoints(rows, cli, refusal, command, tmp_path):
    words = command("mlp", "--epochs", 2, "--schedule", "plateau")
    expected = stored(rows(*words)[-1])
    (last,) = tmp_path.glob("runs/*/checkpoint-2.npz")
    last.write_bytes(last.read_bytes()[:1000])
    outcome = cli(*words, "--format", "json")
    assert "damaged" in outcome.err
    np.testing.assert_equal(stored(json.loads(outcome.out)["rows"][-1]), expected)

    np.savez(last, about=np.frombuffer(b'{"version": 2}', np.uint8))
    assert "format 2; upgrade flopcount" in refusal(*words)


def test_a_frozen_encoder_under_a_new_head(rows, refusal, command, tmp_path):
    first, *_, last = rows(*command("vae", "--epochs", 3))
    assert last["val_loss"] < first["val_loss"]
    assert last["val_accuracy"] is None
    options = ("--epochs", 1, "--init-from", tmp_path / "runs")
    (tuned,) = rows(*command("vae_classifier", *options, "--frozen", 3, runs="tuned"))
    before, after = stored(last), stored(tuned)
    encoder = [name for name in after if name.startswith("weights/params/encode")]
    assert len(encoder) == 6
    assert all(np.array_equal(before[name], after[name]) for name in encoder)
    assert after["weights/params/head/dense1.kernel"].shape == (256, 4)
    assert "of another model" in refusal(*command("mlp", *options, runs="other"))


def test_plateau_warms_up_and_halves():
    settings = Settings(target="mlp", data="unread", frozen=1, epochs=10, schedule="plateau")
    assert learning_rates(settings, 1, 2, 0.5, []) == pytest.approx([0, 0.55])
    assert learning_rates(settings, 1, 2, 3, [3, 2, 2.5]) == [0, 1]
    assert learning_rates(settings, 1, 2, 4, [3, 2, 2.5, 2.1]) == [0, 0.5]


def run_on_two_processes(words):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        coordinator = f"127.0.0.1:{probe.getsockname()[1]}"
    words = [*FLOPCOUNT, *words, "--format=json", f"--coordinator={coordinator}", "--processes=2"]
    processes = [
        subprocess.Popen([*words, f"--process-id={index}"], stdout=subprocess.PIPE)
        for index in range(2)
    ]
    try:
        first, second = (process.communicate(timeout=240)[0] for process in processes)
    finally:
        for process in processes:
            process.kill()
    assert second == b""
    return json.loads(first)["rows"]


def test_sharded_runs_give_the_single_devices_loss(rows, command):
    model = ("wrn-10-1", "--epochs", 1, "--lr", 0.01)  # BatchNorm must see the whole batch
    (alone,) = rows(*command(*model))
    virtual = [*FLOPCOUNT, *command(*model, "--mesh", "data=2", "--format=json", runs="virtual")]
    (data,) = json.loads(subprocess.check_output(virtual))["rows"]
    (fsdp,) = run_on_two_processes(command(*model, "--mesh", "fsdp=2", runs="hosts"))
    assert (data["mesh"], fsdp["mesh"]) == ("data=2", "fsdp=2")
    assert any("share its" in text for text in data["assumptions"])
    for sharded in (data, fsdp):
        assert sharded["train_loss"] == pytest.approx(alone["train_loss"], rel=1e-3)
        assert sharded["val_loss"] == pytest.approx(alone["val_loss"], rel=1e-3)


def test_two_hosts_time_a_step_and_collectives_in_lockstep():
    words = ["bench", "collectives", "mlp", "--mesh=data=2", "--batch=8", "--max-time=0.1"]
    *collectives, step = run_on_two_processes(words)
    assert [row["name"] for row in collectives] == ["all_reduce", "all_gather", "reduce_scatter"]
    # On two devices a ring sends half the message a lap, and an all-reduce takes two.
    sent = [row["bytes_per_s"] * row["median_s"] / row["bytes"] for row in collectives]
    assert sent == pytest.approx([1, 0.5, 0.5])
    assert (step["mesh"], step["roofline_fraction"]) == ("data=2", None)
    assert step["matmul_flops"] == 2 * 8 * (2 * 784 * 512 + 3 * 512 * 256 + 3 * 256 * 10)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("gpt2",), "takes tokens"),
        (("mlp", "--batch", 1000), "larger than the 160 samples"),
        (("mlp", "--frozen", 3), "at least the head must train"),
        (("mlp", "--t0", 0.5), "belong to --schedule freezeout"),
        (("mlp", "--mesh", "model=2"), "unknown mesh axis"),
        (("mlp", "--mesh", "data=2", "--processes", 2), "all four"),
        (("mlp", "--init-from", "nowhere"), "no checkpoint in nowhere"),
        (("resnet152", "--image-size", 4000), "has room for"),
    ],
)
def test_refusals(refusal, command, words, message):
    assert message in refusal(*command(*words))
