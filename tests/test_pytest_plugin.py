import json
import os
import subprocess
import sys

import pytest

from flopcount.results.reading import read_records

SUITE = """
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest

X = np.ones((32, 32), np.float32)
traces = []


def network(x, w):
    with jax.named_scope("wide"):
        x = x @ w @ w
    with jax.named_scope("narrow"):
        return x @ w[:, :2]


def test_counts(jax_benchmark):
    jax_benchmark.extra_info["mine"] = 1
    result = jax_benchmark(jnp.matmul, X, X, max_matmul_flops=2 * 32**3, max_bytes="1M")
    np.testing.assert_array_equal(result, 32 * X)


def test_waits_and_leaves_out_compiling(jax_benchmark):
    def slow(x):
        time.sleep(0.25)
        return jax.pure_callback(lambda x: (time.sleep(0.01), x)[1], x, x)

    with pytest.warns(UserWarning):
        jax_benchmark(slow, X)


@pytest.mark.parametrize("jitted", [False, True])
def test_donation(jax_benchmark, jitted):
    def step(state, x):
        return {"w": state["w"] + x}, "done" if not jitted else None

    state = {"w": jnp.zeros(4)}
    if jitted:
        new, _ = jax_benchmark(jax.jit(step, donate_argnums=0), state, jnp.ones(4))
    else:
        new, word = jax_benchmark(step, state, jnp.ones(4), donate_argnums=0)
        assert word == "done"
    assert (state["w"].tolist(), new["w"].tolist()) == ([0] * 4, [1] * 4)


def test_keywords_and_static_arguments(jax_benchmark):
    def scaled(x, how, *, by):
        return getattr(jnp, how)(x, by)

    assert jax_benchmark(scaled, X, "multiply", by=3 * X).sum() == 3 * 32 * 32


def test_a_static_number_of_trips(jax_benchmark):
    jax_benchmark(lambda x, n: jax.lax.fori_loop(0, n, lambda _, h: h @ h, x), X, 10)
    assert jax_benchmark.extra_info["matmul_flops"] == 10 * 2 * 32**3


def test_over_its_limit(jax_benchmark):
    jax_benchmark(network, X, X, max_matmul_flops=1e5)


def test_bad_limit(jax_benchmark):
    jax_benchmark(jnp.sin, X, max_flops=float("nan"))


def test_without_the_fixture(benchmark):
    benchmark(sum, range(10))
"""


def run_pytest(folder, *options):
    command = [sys.executable, "-m", "pytest", "-p", "no:hypothesispytest", *options]
    # pytest-benchmark times nothing in what it takes for one of xdist's workers.
    env = {name: value for name, value in os.environ.items() if "XDIST" not in name}
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("suite")
    (folder / "test_suite.py").write_text(SUITE)
    return folder


@pytest.fixture(scope="module")
def output(folder):
    saves = ["--benchmark-json=run.json", "--benchmark-save=kept", "--flopcount-save=run.jsonl"]
    return run_pytest(folder, "--benchmark-max-time=0.05", *saves).stdout


@pytest.fixture(scope="module")
def benchmarks(folder, output):
    return {one["name"]: one for one in json.loads((folder / "run.json").read_text())["benchmarks"]}


def test_the_suites_own_assertions_hold(output):
    assert "2 failed, 7 passed" in output


def test_counts_and_the_machine_are_added(benchmarks):
    info, stats = benchmarks["test_counts"]["extra_info"], benchmarks["test_counts"]["stats"]
    assert info["matmul_flops"] == 2 * 32**3
    assert info["bytes"] == info["peak_memory_bytes"] == 3 * 32 * 32 * 4
    assert info["flops_per_s"] == pytest.approx(2 * 32**3 / stats["median"])
    assert 0 < info["utilisation"] < 1
    assert info["device"].startswith("CPU")
    assert (info["jax"], info["mine"]) == (pytest.importorskip("jax").__version__, 1)


def test_a_time_is_of_the_whole_call_and_nothing_else(benchmarks):
    slow = benchmarks["test_waits_and_leaves_out_compiling"]
    assert 0.01 <= slow["stats"]["min"] <= slow["stats"]["median"] < 0.25
    assert slow["extra_info"]["compile_s"] >= 0.25


def test_a_limit_fails_the_test_and_names_the_layers(output, benchmarks):
    # Two 32×32×32 products and one of 32×32×2.
    assert "matmul_flops is 135,168, over max_matmul_flops=100,000" in output
    assert "the largest layers are wide (97%), narrow (3%)" in output
    assert "max_flops must be a number" in output
    assert "test_over_its_limit" in benchmarks


def test_both_tables_are_printed(output):
    assert "benchmark: 8 tests" in output
    assert "65.5 kFLOP" in output


def test_every_saved_form_can_be_compared_with_the_others(folder, output, rows):
    (kept,) = folder.glob(".benchmarks/*/*kept.json")
    assert len(read_records(folder / "run.jsonl")) == 7
    for base in (kept, folder / "run.jsonl"):
        found = rows("compare", base, folder / "run.json")
        assert {row["verdict"] for row in found if "without" not in row["name"]} == {"same"}


def test_limits_hold_with_timing_switched_off(folder, rows):
    options = ["--benchmark-disable", "--flopcount-save=counts.jsonl", "-k", "counts or over_its"]
    assert "1 failed, 1 passed" in run_pytest(folder, *options).stdout
    found = rows("compare", folder / "counts.jsonl", folder / "counts.jsonl")
    assert "median_s" not in {row["metric"] for row in found}


def test_loading_the_plugin_imports_no_jax(tmp_path):
    check = "import sys\ndef test(): assert {'flopcount.pytest_plugin', 'jax'} & set(sys.modules)"
    (tmp_path / "test_it.py").write_text(f"{check} == {{'flopcount.pytest_plugin'}}")
    assert "1 passed" in run_pytest(tmp_path, "-p", "no:benchmark", "-p", "no:jaxtyping").stdout
