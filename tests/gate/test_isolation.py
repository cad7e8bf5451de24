"""Each side must get its own revision's code, however the project was installed."""

import subprocess
import sys
from pathlib import Path

import pytest

from flopcount.core.errors import InputError
from flopcount.gate import launch, provenance
from flopcount.gate.repository import Repository

PROJECT = {
    "packages/lib/__init__.py": "",
    "packages/lib/part.py": "VALUE = 'old'",
    ".gitignore": "generated.py\n.venv/\n",
}
ON_THE_PATH = "sys.path.append(str(root / 'packages'))"
# As setuptools' editable installs do, which also answer for a package's modules.
BY_A_FINDER = """
from importlib.machinery import PathFinder
class Editable:
    def find_spec(self, name, path=None, target=None):
        return PathFinder.find_spec(name, [str(root.joinpath('packages', *name.split('.')[:-1]))])
sys.meta_path.append(Editable())
"""


def printed_at_head(checkout, install, code):
    with Repository(checkout.root).exported("HEAD") as tree:
        script = "\n".join(
            [
                "import runpy, sys; from pathlib import Path; root = Path.cwd()",
                install,
                f"runpy.run_path({launch.__file__!r})['enter'](root, Path({str(tree)!r}))",
                code,
            ]
        )
        done = subprocess.run([sys.executable, "-BP", "-c", script], capture_output=True, text=True)
    return done.stdout.strip() or done.stderr.splitlines()[-1]


@pytest.mark.parametrize("install", [ON_THE_PATH, BY_A_FINDER], ids=["path", "finder"])
def test_an_editable_install_is_redirected(checkout, install):
    checkout.commit(PROJECT)
    checkout.write({"packages/lib/part.py": "VALUE = 'new'", "packages/lib/young.py": ""})
    assert printed_at_head(checkout, install, "from lib.part import VALUE; print(VALUE)") == "old"
    assert "No module named 'lib.young'" in printed_at_head(checkout, install, "import lib.young")


def test_a_path_added_later_is_redirected(checkout):
    checkout.commit(PROJECT)
    checkout.write({"packages/lib/part.py": "VALUE = 'new'"})
    code = f"{ON_THE_PATH}; from lib.part import VALUE; print(VALUE)"
    assert printed_at_head(checkout, "", code) == "old"


def test_the_source_wins_over_an_installed_copy_and_the_environment_is_kept(checkout):
    libraries = ".venv/lib/site-packages"
    checkout.commit({**PROJECT, "src/own.py": "VALUE = 'old'"})
    checkout.write({f"{libraries}/own.py": "VALUE = 'copy'", f"{libraries}/other.py": ""})
    install = f"sys.path.append(str(root / {libraries!r}))"
    assert printed_at_head(checkout, install, "import own, other; print(own.VALUE)") == "old"


def test_an_export_has_the_commit_and_what_is_ignored_and_nothing_else(checkout):
    checkout.commit({**PROJECT, ".gitattributes": "packages export-ignore"})
    checkout.write({"packages/lib/generated.py": "built", "untracked.py": "", "staged.py": ""})
    checkout.git("add", "staged.py")
    before = checkout.contents()
    with Repository(checkout.root).exported("HEAD") as tree:
        assert {path.name for path in tree.rglob("*.py")} == {
            "__init__.py",
            "part.py",
            "generated.py",
        }
    assert not tree.exists()
    assert checkout.contents() == before


def test_a_submodule_is_exported_at_the_commit_that_was_pinned(checkout):
    inner = type(checkout)(checkout.root / "vendor")
    inner.commit({"code.py": "old"})
    checkout.commit(PROJECT)
    inner.commit({"code.py": "new"})
    with Repository(checkout.root).exported("HEAD") as tree:
        assert (tree / "vendor/code.py").read_text() == "old"


def test_a_shallow_clone_is_told_to_fetch(checkout, tmp_path):
    checkout.commit({"a": "1"})
    checkout.commit({"a": "2"})
    checkout.git("clone", "-q", "--depth=1", checkout.root.as_uri(), tmp_path / "clone")
    with pytest.raises(InputError, match="fetch-depth: 0"):
        Repository(tmp_path / "clone").commit("HEAD~1")


def test_an_installed_copy_is_refused_and_a_namesake_is_not(checkout):
    checkout.commit(PROJECT)
    repository, installed = Repository(checkout.root), Path("/env/site-packages/lib")
    copy = {"lib": f"{installed}/__init__.py", "lib.part": f"{installed}/part.py"}
    with pytest.raises(InputError, match="pip install -e"):
        provenance.refuse_installed_copies(copy, repository)
    provenance.refuse_installed_copies(copy | {"lib.x": f"{installed}/x.py"}, repository)


def test_a_file_loaded_from_the_working_tree_is_refused_unless_git_ignores_it(checkout):
    checkout.commit(PROJECT)
    checkout.write({"generated.py": ""})
    repository = Repository(checkout.root)
    with pytest.raises(InputError, match=r"loaded packages/lib/part\.py from the working tree"):
        provenance.refuse_leaks({"m": f"{checkout.root}/packages/lib/part.py"}, repository, [])
    generated = {"m": f"{checkout.root}/generated.py"}
    provenance.refuse_leaks(generated, repository, [])
    assert "generated.py, which git ignores" in next(provenance.shared_code(generated, repository))
