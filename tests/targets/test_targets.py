import random
import sys

import jax
import numpy as np
import pytest

from flopcount import FlopcountError
from flopcount.targets.loading import is_function, load_function, materialise


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.mark.parametrize("text", ["a.py:f", "pkg.mod:Class.f", r"C:\code\a.py:f", "a.py"])
def test_functions(text):
    assert is_function(text)


@pytest.mark.parametrize("text", ["resnet50", r"C:\m\config.json", "runs/12:30/config.json", ""])
def test_models(text):
    assert not is_function(text)


def test_a_file_in_a_package_may_import_its_neighbours_and_read_flags(tmp_path):
    (tmp_path / "my_nets").mkdir()
    (tmp_path / "my_nets/__init__.py").write_text("")
    (tmp_path / "my_nets/sizes.py").write_text("WIDTH = 7")
    (tmp_path / "my_nets/random.py").write_text(
        "import argparse, random\nfrom .sizes import WIDTH\n"
        "argparse.ArgumentParser().parse_args()\n"
        "def build(): return random.seed, [WIDTH]\n"
    )
    for text in ("my_nets/random.py:build", "my_nets.random:build"):
        assert load_function(text) == (text, random.seed, (7,))


def test_an_edit_is_seen_at_once(tmp_path):
    for size in (1, 2):
        (tmp_path / "net.py").write_text(f"def build(): return abs, ({size},)")
        assert load_function("net.py:build").args == (size,)


def test_arguments_are_read_and_filled():
    specs = ["F32[1k, 4]", "bfloat16[3,]", "i32[]", "u8[500]", "bool[0]", "key[2]"]
    args = load_function("builtins:print", specs).args
    assert [arg.shape for arg in args] == [(1000, 4), (3,), (), (500,), (0,), (2,)]
    filled = materialise((*args, "text"))
    assert [(a.shape, a.dtype) for a in filled[:-1]] == [(a.shape, a.dtype) for a in args]
    assert np.std(filled[0]) == pytest.approx(1000**-0.5, rel=0.1)
    assert filled[3].max() > 200
    assert filled[-1] == "text"


def test_arguments_larger_than_the_machine_are_refused():
    with pytest.raises(FlopcountError, match="this machine has"):
        materialise((jax.ShapeDtypeStruct((10**8, 10**8), "float32"),))


def test_any_text_is_an_array_or_a_clear_refusal():
    draw = random.Random(0)
    pieces = ["f32", "i8", "key", "f64", "[", "]", ",", " ", "-", "3", "1e99", "2k", ".", "é", "\0"]
    outcomes = set()
    for _ in range(2000):
        inside = "".join(draw.choices(pieces, k=draw.randint(0, 4)))
        try:
            load_function("builtins:print", [f"{draw.choice(pieces)}[{inside}]"])
            outcomes.add("read")
        except FlopcountError as error:
            outcomes.add(f"{len(str(error).splitlines())} line")
    assert outcomes == {"read", "1 line"}
