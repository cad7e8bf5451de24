import json
import subprocess
import sys
from pathlib import Path

STEPS = Path(__file__).parents[1] / "planning" / "sharded_steps.py"
BATCH, WIDTH = 4098, 8192
VERIFY = ("--device", "h100", "--verify")


def test_one_replica_is_compiled(rows, stand_in):
    (row,) = rows("plan", f"{STEPS}:fixed", *VERIFY, "--devices", 32)
    assert stand_in()[0].name == "1x1x8"
    assert any("one replica" in note for note in row["assumptions"])


def test_the_best_mesh_is_compiled_with_its_donation(cli, gpu_compiler, tmp_path):
    job = ("plan", f"{STEPS}:with_default", *VERIFY, "--devices", 3, "--save", tmp_path / "r.jsonl")
    (row,) = json.loads(cli(*job, "--format", "json").out)["rows"]
    weights = 4 * WIDTH**2  # whole, since they don't divide by 3
    summed = {"kind": "all-reduce", "bytes": weights, "calls": 1}
    assert (row["mesh"], row["compiler_collectives"]) == ({"rows": 3, "columns": 1}, [summed])
    # They and their gradient, and a third of the batch a few times over; no third copy.
    assert 2 * weights < row["compiler_memory_bytes"] < 3 * weights
    shown = " ".join(cli("report", tmp_path / "r.jsonl").out.split())
    assert "all-reduce 1 1 256 MiB 256 MiB" in shown


def check_placed_inside(row):
    x, weights, y = 4 * BATCH * WIDTH // 2, 4 * WIDTH**2 // 4, 4 * BATCH * WIDTH // 8
    assert row["compiler_collectives"] == [{"kind": "all-reduce", "bytes": y, "calls": 1}]
    assert x + weights + y <= row["compiler_memory_bytes"] < 2 * (x + weights + y)


def test_shardings_inside_a_function_on_an_abstract_mesh(rows, gpu_compiler):
    check_placed_inside(*rows("plan", f"{STEPS}:placed_inside", *VERIFY))


def test_the_same_on_a_mesh_of_cpu_devices(gpu_compiler):
    words = ["plan", f"{STEPS}:on_cpu_devices", *VERIFY, "--format", "json"]
    done = subprocess.run(
        [sys.executable, "-m", "flopcount", *words], capture_output=True, check=True
    )
    check_placed_inside(*json.loads(done.stdout)["rows"])
