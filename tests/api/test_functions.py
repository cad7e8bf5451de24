import json
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import flopcount
from flopcount import FlopcountError, FlopcountWarning
from flopcount.planning.scenario import Scenario
from flopcount.timing import allocator

JOB = {"device": "h100", "devices": 8, "batch": 64}


def loss(params, x):
    for weights in params.values():
        x = jnp.tanh(x @ weights)
    return x.sum()


PARAMS = {name: jax.ShapeDtypeStruct((16, 16), "float32") for name in "abc"}
X = jax.ShapeDtypeStruct((4, 16), "float32")


@pytest.mark.parametrize(
    ("command", "keywords"),
    [
        ("plan gpt2 --device h100 --devices 8 --batch 64", JOB),
        (
            "plan gpt2 --tokens 3B --deadline 2h --price h100=2",
            {"tokens": 3e9, "deadline": 7200, "price": {"h100": 2}},
        ),
        (
            "plan gpt2 --device h100 --tokens 3B --price 2",
            {"device": "H100", "tokens": "3B", "price": np.float32(2)},
        ),
        (
            "freezeout mlp --t0 0.5 0.8 --scale cubic",
            {"t0": np.array([0.5, 0.8]), "scale": "cubic"},
        ),
        (
            "freezeout mlp --t0 0.5 0.8 --batch 8",
            {"t_0": "50% 80%", "batch_size": 8, "measure": False},
        ),
    ],
)
def test_a_function_gives_what_its_command_does(rows, command, keywords):
    name, target, *_ = words = command.split()
    results = getattr(flopcount, name)(target, **keywords)
    assert results.rows() == rows(*words)
    for result, row in zip(results, results.rows(), strict=True):
        assert {key: getattr(result, key) for key in row} == row


@pytest.mark.parametrize(
    ("command", "keywords"),
    [
        ("plan gpt2 --devices 0", {"devices": 0}),
        ("plan gpt2 --batch 1.5", {"batch": 1.5}),
        ("plan gpt2 --batch True", {"batch": True}),
        ("plan gpt2 --budget nan", {"budget": float("nan")}),
        ("plan gpt2 --devises 2", {"devises": 2}),
        ("plan gpt2 --device h1000", {"device": "h1000"}),
        ("plan gpt2 --output x.foo", {"output": "x.foo"}),
        ("freezeout mlp --scale quartic", {"scale": "quartic"}),
        ("freezeout mlp --stages 3", {"stages": 3}),
        ("bench mlp --mesh rows=2", {"mesh": {"rows": 2}}),
    ],
)
def test_a_bad_value_gets_the_commands_message(refusal, command, keywords):
    name, target, *_ = words = command.split()
    with pytest.raises(FlopcountError) as error:
        getattr(flopcount, name)(target, **keywords)
    assert refusal(*words) == f"flopcount: error: {error.value}"


@pytest.mark.parametrize("function", [flopcount.plan, flopcount.freezeout, flopcount.bench])
def test_a_function_needs_its_arguments(function):
    with pytest.raises(FlopcountError, match=r"\(fn, args\)"):
        function(loss)


def test_every_column_is_a_keyword_with_its_help():
    assert all(f"\n  {column}: " in flopcount.plan.__doc__ for column in Scenario.declared)


def test_a_function_is_planned():
    (plan,) = flopcount.plan((jax.grad(loss), (PARAMS, X)), device="h100", devices=2)
    # Three products forwards, three for the weights' gradients and two for the inputs'.
    assert (plan.name, plan.params, plan.batch) == ("loss", 3 * 16**2, 2 * 4)
    assert plan.matmul_flops == 2 * 8 * (2 * 4 * 16**2)
    with pytest.raises(FlopcountError, match=r"as file\.py:name"):
        flopcount.plan((jax.grad(loss), (PARAMS, X)), device="h100", verify=True)


def test_a_loss_is_frozen():
    (saving,) = flopcount.freezeout((loss, (PARAMS, X)), t0=0, scale="linear")
    assert saving.stage_flops == [products * 2 * 16**2 for products in (8, 6, 4)]
    assert saving.saving_flops == pytest.approx(1 - (6 + 4) / 2 / 8)
    assert saving.saving_measured is None


@pytest.mark.filterwarnings("ignore::flopcount.FlopcountWarning")
def test_functions_of_one_name_are_each_timed_and_the_process_is_left_alone(monkeypatch):
    monkeypatch.setattr(allocator, "keep_freed_memory", pytest.fail)
    targets = [(lambda x, n=n: x[:n] @ x.T, (X,)) for n in (1, 2)]
    timings = flopcount.bench(*targets, max_time=0)
    assert [timing.matmul_flops for timing in timings] == [2 * 16 * 4, 2 * 2 * 16 * 4]
    assert all(timing.median_s > 0 for timing in timings)


def test_a_results_warnings_are_pythons_and_point_at_the_caller():
    with pytest.warns(FlopcountWarning, match="doesn't fit") as caught:
        flopcount.plan("llama3-70b", device="h100", devices=1)
    assert caught[0].filename == __file__


def test_results_print_slice_and_show_in_a_notebook(cli):
    savings = flopcount.freezeout("mlp")
    assert f"{savings}\n" == cli("freezeout", "mlp").out
    assert [each["scale"] for each in savings[1:].rows()] == ["squared", "cubic"]
    page = flopcount.plan("gpt2", name="<b>$x$", **JOB)._repr_html_()
    assert "&lt;b&gt;$x$ on 8 × h100" in page
    assert "<table" in page


def test_results_save_to_any_format(cli, tmp_path):
    savings = flopcount.freezeout("mlp", save=tmp_path / "records.jsonl")
    for name in ("a.json", "a.html", "a.csv", "records.jsonl"):
        savings.save(tmp_path / name)
    savings.save(tmp_path / "no_suffix", "markdown")
    assert json.loads((tmp_path / "a.json").read_text())["rows"] == savings.rows()
    assert "<svg" in (tmp_path / "a.html").read_text()
    assert (tmp_path / "no_suffix").read_text() == cli("freezeout", "mlp", "--format=markdown").out
    assert len((tmp_path / "records.jsonl").read_text().splitlines()) == 2 * len(savings)


def test_arithmetic_needs_no_jax():
    code = "import sys, flopcount as f; print(f.plan('gpt2'), f.freezeout('mlp', device='h100'));"
    code += "sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


@pytest.mark.parametrize("part", [slice(1, 4), slice(None, None, -1)])
def test_a_slice_of_alternatives_is_not_added_up_as_jobs(part):
    assert str(flopcount.plan("mlp", samples="100M")[part]).startswith("The best of these: mlp on")


@pytest.mark.parametrize("value", [True, False, 3])
def test_only_a_path_names_a_file(value, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(FlopcountError, match="--save must be a path"):
        flopcount.freezeout("mlp", save=value)
    with pytest.raises(FlopcountError, match="must be a path"):
        flopcount.freezeout("mlp").save(value, "csv")
    assert not any(tmp_path.iterdir())


def test_the_gradients_to_sum_are_as_stated_or_else_missed_aloud():
    weights = {name: jnp.ones((16, 16)) for name in "ab"}
    closed_over = (lambda ids: jax.grad(loss)(weights, ids * 1.0), (np.ones((4, 16), np.int32),))
    with pytest.warns(FlopcountWarning, match="no weights among its arguments"):
        flopcount.plan(closed_over, device="h100", devices=2)
    (plan,) = flopcount.plan(closed_over, device="h100", devices=2, params="1B")
    assert plan.time_breakdown["communication"] > 4e9 / 450e9  # NVLink's rate, one way
