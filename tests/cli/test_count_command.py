import subprocess
import sys

import pytest

SOURCE = """\
import jax
import jax.numpy as jnp

def dense(w, x):
    with jax.named_scope("[bold]first"):
        x = jnp.tanh(x @ w)
    with jax.named_scope("second"):
        return x @ w

def step():
    print("building")
    args = jax.ShapeDtypeStruct((8, 8), "float32"), jax.ShapeDtypeStruct((4, 8), "float32")
    return jax.grad(lambda w, x: jnp.sum(dense(w, x) ** 2)), args

def loop(x):
    return jax.lax.while_loop(lambda y: y.sum() > 1, lambda y: y @ y, x)

def host(x):
    return jax.pure_callback(abs, x, x @ x)

def broken():
    return 1 / 0

def leaves():
    raise SystemExit(3)

def half_built():
    return dense

size = 3
"""
PRODUCT = 2 * 4 * 8 * 8
SQUARE = ("--arg", "f32[8,8]")


@pytest.fixture(autouse=True)
def _users_folder(tmp_path, monkeypatch):
    (tmp_path / "net.py").write_text(SOURCE)
    (tmp_path / "typo.py").write_text("x = 1\ndef f(:\n")
    (tmp_path / "needy.py").write_text("\n\nimport not_installed_anywhere\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


def test_a_function_and_a_builder(rows):
    (row,) = rows("count", "net.py:dense", *SQUARE, "--arg", "f32[4,8]")
    assert (row["name"], row["params"]) == ("net.py:dense", None)
    assert (row["matmul_flops"], row["flops"]) == (2 * PRODUCT, 2 * PRODUCT + 32)
    assert rows("count", "net:step")[0]["matmul_flops"] == 5 * PRODUCT


@pytest.mark.parametrize("target", [["net.py:step"], ["resnet18", "--mode", "train"]])
@pytest.mark.parametrize("by", ["scope", "phase", "primitive", "dtype"])
def test_the_parts_add_up(rows, cli, target, by):
    (whole,), parts = rows("count", *target), rows("count", *target, "--by", by)
    for amount in ("matmul_flops", "flops", "bytes"):
        assert sum(part[amount] for part in parts) == whole[amount]
    assert "100.0%" in cli("count", *target, "--by", by).out


def test_layers_are_drawn_as_a_tree_in_the_users_words(cli):
    outcome = cli("count", "net.py:step", "--by", "scope")
    assert "├─ [bold]first" in outcome.out
    assert "building" not in outcome.out


def test_a_zoo_model(rows):
    # torchvision gives ResNet-50 25,557,032 parameters and 4.09 G multiply-accumulates.
    (row,) = rows("count", "ResNet50", "--batch", 2)
    assert row["params"] == 25_557_032
    assert row["matmul_flops"] == pytest.approx(2 * 2 * 4.09e9, rel=0.001)
    assert sum(part["params"] for part in rows("count", "resnet50", "--by", "scope")) == 25_557_032


def test_the_options_of_a_step_reach_it(rows):
    def step(*options):
        return rows("count", "vit_b_16", "--mode", "train", "--batch", 8, *options)[0]

    plain = step()
    assert step("--remat", "full")["matmul_flops"] > plain["matmul_flops"]
    assert step("--frozen", 5)["matmul_flops"] < plain["matmul_flops"]
    assert step("--precision", "bf16")["bytes"] < plain["bytes"]
    assert step("--optimizer", "sgd")["peak_memory_bytes"] < plain["peak_memory_bytes"]


def test_a_zoo_model_needs_no_jax():
    code = "import sys; from flopcount.cli.main import main; main(['count', 'resnet18']); "
    done = subprocess.run([sys.executable, "-c", code + "sys.exit('jax' in sys.modules)"])
    assert done.returncode == 0


def test_doubts_are_shown_and_strict_refuses_them(cli, rows, refusal):
    outcome = cli("count", "net.py:loop", *SQUARE)
    assert "warning: the while loop at" in outcome.err
    assert "net.py:16" in refusal("count", "net.py:loop", *SQUARE, "--strict")
    (row,) = rows("count", "net.py:loop", *SQUARE, "--while-trips", 5, "--strict")
    assert (row["matmul_flops"], len(row["assumptions"])) == (5 * 2 * 8**3, 1)
    assert "at least" in cli("count", "net.py:host", *SQUARE).out


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["net.py:broken"], "net.py:22: ZeroDivisionError: division by zero"),
        (["net.py:dense", *SQUARE, "--arg", "f32[4,5]"], "net.py:6: TypeError: dot_general"),
        (["net.py:leaves"], "net.py:25: the code called exit(3)"),
        (["typo.py:f"], "typo.py:2: SyntaxError"),
        (["needy.py:f"], "needy.py:3: ModuleNotFoundError"),
        (["absent.py:f"], "there is no file absent.py"),
        (["absent.module:f"], "No module named 'absent'"),
        (["net.py"], "write file.py:name"),
        (["net.py:dens"], "did you mean dense?"),
        (["net.py:size"], "not a function"),
        (["net.py:half_built"], "must return (fn, args)"),
        (["net.py:dense"], "--arg"),
        (["net.py:dense", *SQUARE], "can't take 1 --arg"),
        (["net.py:loop", "--arg", "f33[2]"], "did you mean f32"),
        (["net.py:loop", "--arg", "f32[-2]"], "must be from 0"),
        (["net.py:loop", "--arg", "f64[2]"], "JAX_ENABLE_X64"),
        (["net.py:loop", *SQUARE, "--while-trips", -1], "--while-trips must be from 0"),
        (["net.py:step", "--batch", 4], "--batch is for models"),
        (["resnet18", *SQUARE], "--arg is for functions"),
        (["resnet18", "--remat", "full"], "needs --mode train"),
        (["resnet18", "--batch", 0], "batch must be"),
        (["resnet51"], "did you mean"),
    ],
)
def test_refusals(refusal, argv, message):
    assert message in refusal("count", *argv)
