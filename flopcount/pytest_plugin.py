"""The ``jax_benchmark`` fixture, on top of pytest-benchmark.

Every run of pytest loads this module, so JAX is imported only once the fixture is called.
"""

import io
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest
from pytest_benchmark.fixture import BenchmarkFixture

from flopcount.core.errors import InputError
from flopcount.core.keywords import passes_keywords_on
from flopcount.gate.budgets import breaches, checked_limits
from flopcount.results import pytest_json, store
from flopcount.results.environment import describe_environment
from flopcount.results.pytest_json import PytestResult
from flopcount.results.record import SCHEMA, Record


class _Session:
    """The benchmarks that have finished."""

    def __init__(self, save: Path | None) -> None:
        self.rows: list[PytestResult] = []
        self._save = save

    @cached_property
    def environment(self) -> dict[str, Any]:
        return describe_environment()

    def add(self, row: PytestResult) -> None:
        self.rows.append(row)
        if self._save:
            store.append(self._save, Record(pytest_json.COMMAND, self.environment, [row]))


_SESSION = pytest.StashKey[_Session]()


class JaxBenchmark:
    def __init__(self, benchmark: BenchmarkFixture, session: _Session) -> None:
        self._benchmark = benchmark
        self._session = session

    @property
    def extra_info(self) -> dict[str, Any]:
        """pytest-benchmark's, which has the counts once the fixture has been called."""
        return self._benchmark.extra_info

    @passes_keywords_on("jax_benchmark", "fn")
    def __call__(
        self,
        fn: Callable[..., Any],
        /,
        *args: Any,
        donate_argnums: int | Sequence[int] = (),
        while_trips: int | Mapping[str, int] | None = None,
        max_matmul_flops: float | str | None = None,
        max_flops: float | str | None = None,
        max_bytes: float | str | None = None,
        max_peak_memory_bytes: float | str | None = None,
        max_device_matmul_flops: float | str | None = None,
        max_collective_bytes: float | str | None = None,
        **kwargs: Any,
    ) -> Any:
        """Count and time ``fn(*args, **kwargs)`` under ``jax.jit``, and return its result."""
        from flopcount.benchmark.fixture import FixtureCall

        __tracebackhide__ = True
        limits = checked_limits(
            matmul_flops=max_matmul_flops,
            flops=max_flops,
            bytes=max_bytes,
            peak_memory_bytes=max_peak_memory_bytes,
            device_matmul_flops=max_device_matmul_flops,
            collective_bytes=max_collective_bytes,
        )
        call = FixtureCall(fn, args, kwargs, donate_argnums, while_trips, self._benchmark.enabled)
        result = call.result()
        self._benchmark(call)
        self.extra_info.update(call.facts())
        median_s = None
        if timed := self._benchmark.stats:  # not under --benchmark-disable
            median_s = timed["median"]
            self.extra_info.update(call.rates(median_s, timed["data"]))
        row = pytest_json.row_with(self._benchmark.fullname, median_s, self.extra_info)
        self._session.add(PytestResult(**row))
        if problems := list(breaches(call.cost, limits)):
            pytest.fail("\n".join(problems))
        return result


@pytest.fixture
def jax_benchmark(benchmark: BenchmarkFixture, pytestconfig: pytest.Config) -> JaxBenchmark:
    """``jax_benchmark(fn, *args)`` jits, counts and times a call, and returns its result.

    It takes ``donate_argnums`` and ``while_trips``, and fails the test past ``max_flops``,
    ``max_matmul_flops``, ``max_bytes``, ``max_peak_memory_bytes``, ``max_device_matmul_flops`` or
    ``max_collective_bytes``.
    """
    return JaxBenchmark(benchmark, pytestconfig.stash[_SESSION])


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("flopcount").addoption(
        "--flopcount-save",
        type=Path,
        metavar="FILE.jsonl",
        help="append a record as each jax_benchmark ends, for flopcount compare and report",
    )


def pytest_configure(config: pytest.Config) -> None:
    if save := config.getoption("flopcount_save"):
        save = config.invocation_params.dir / save  # tests may change the working folder
        try:
            store.check_appendable(save)
        except InputError as error:
            raise pytest.UsageError(str(error)) from error
    config.stash[_SESSION] = _Session(save)


@pytest.hookimpl(optionalhook=True)
def pytest_benchmark_update_json(config: pytest.Config, output_json: dict[str, Any]) -> None:
    if (session := config.stash[_SESSION]).rows:
        output_json["flopcount"] = {"schema": SCHEMA, "environment": session.environment}


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    rows = config.stash[_SESSION].rows
    if any(row.median_s for row in rows) and not config.getoption("benchmark_quiet"):
        from flopcount.report.terminal import print_document
        from flopcount.report.views import document_of

        text = io.StringIO()
        print_document(document_of(Record(pytest_json.COMMAND, {}, [*rows])), text)
        terminalreporter.section("flopcount", "-")
        terminalreporter.write(text.getvalue())
