import os
import pickle
import sys

import pytest

from flopcount.compilers.toolchain import find_toolchain
from flopcount.core.errors import InputError


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """A "python" that notes what it was given, and answers that every program is too large."""
    script, seen = tmp_path / "python", tmp_path / "seen"
    script.write_text(
        f"#!{sys.executable}\nimport os, pickle, sys\n"
        "from flopcount.compilers.compiled import Compiled\n"
        "topology, programs = pickle.load(sys.stdin.buffer)\n"
        f"with open({str(seen)!r}, 'wb') as file: pickle.dump((topology, dict(os.environ)), file)\n"
        "for _ in programs: pickle.dump(Compiled(10**11), sys.stdout.buffer)\n"
    )
    script.chmod(0o755)
    for platform in ("GPU", "TPU"):
        monkeypatch.setenv(f"FLOPCOUNT_{platform}_PYTHON", str(script))
    return lambda: pickle.loads(seen.read_bytes())


def _installed(platform):
    """Looked for now, before the tests get a cache of their own."""
    try:
        toolchain = find_toolchain(platform)
    except InputError:
        toolchain = None

    @pytest.fixture(name=f"{platform}_compiler")
    def compiler(monkeypatch):
        if toolchain is None:
            pytest.skip(f"needs flopcount setup {platform}")
        monkeypatch.setenv(f"FLOPCOUNT_{platform.upper()}_PYTHON", toolchain.python)
        if toolchain.folder:
            monkeypatch.setenv("PYTHONPATH", str(toolchain.folder), prepend=os.pathsep)

    return compiler


_gpu, _tpu = _installed("gpu"), _installed("tpu")
