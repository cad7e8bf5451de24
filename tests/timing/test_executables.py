import jax
import jax.numpy as jnp
import numpy as np
import pytest

from flopcount.timing import compiling, executables
from flopcount.timing.compiling import compile_together, lower
from flopcount.timing.executables import compile_or_load

X = np.arange(4, dtype=np.float32)


@pytest.fixture
def compilations(tmp_path, monkeypatch):
    """The real ones, with an empty cache to begin with."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    made = []

    def compile_now(lowering):
        made.append(compiling.compile_now(lowering))
        return made[-1]

    monkeypatch.setattr(executables, "compile_now", compile_now)
    return made


def scaling(factor):
    return lower(jax.jit(lambda x: {"scaled": factor * x}), [X])


def kept(folder):
    return list((folder / "flopcount" / "executables").iterdir())


def test_a_loaded_program_runs_and_keeps_the_time_of_its_real_compilation(compilations):
    first, again = compile_or_load(scaling(3)), compile_or_load(scaling(3))
    assert len(compilations) == 1
    assert again.compile_s == first.compile_s
    assert again.compiled(X)["scaled"].tolist() == [0, 3, 6, 9]


def test_another_constant_or_compiler_setting_is_another_program(compilations, monkeypatch):
    compile_or_load(scaling(3))
    assert compile_or_load(scaling(4)).compiled(X)["scaled"].tolist() == [0, 4, 8, 12]
    monkeypatch.setenv("XLA_FLAGS", "--xla_cpu_enable_fast_math=true")
    compile_or_load(scaling(3))
    assert len(compilations) == 3


def test_a_damaged_program_is_compiled_again(compilations, tmp_path):
    compile_or_load(scaling(3))
    (file,) = kept(tmp_path)
    file.write_bytes(file.read_bytes()[:-1])
    assert compile_or_load(scaling(3)).compiled(X)["scaled"].tolist() == [0, 3, 6, 9]
    assert len(compilations) == 2


def test_a_program_that_calls_python_is_never_kept(compilations):
    def calls_back(x):
        return jax.pure_callback(np.negative, x, x)

    for _ in range(2):
        compile_or_load(lower(jax.jit(calls_back), [X]))
    assert len(compilations) == 2


def test_the_least_used_program_makes_room(compilations, tmp_path, monkeypatch):
    compile_or_load(scaling(3))
    (oldest,) = kept(tmp_path)
    monkeypatch.setattr(executables, "_MOST_BYTES", 1.5 * oldest.stat().st_size)
    compile_or_load(scaling(4))
    (newest,) = kept(tmp_path)
    assert newest != oldest


def test_programs_compiled_together_come_back_in_order(monkeypatch):
    monkeypatch.setattr(compiling, "cpu_cores", lambda: 4)
    lowerings = (lower(jax.jit(lambda x, n=n: jnp.sum(x) + n), [X]) for n in range(7))
    sums = [future.result().compiled(X) for future in compile_together(lowerings)]
    assert sums == [6 + n for n in range(7)]
