"""The script that starts a worker: ``python launch.py CHECKOUT TREE``.

It makes every import of the checkout's code come from TREE, however that code was installed. It
runs before flopcount is imported, since flopcount may be the very code under test.
"""

import json
import os
import sys
import sysconfig
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

_INSTALLED = {"site-packages", "dist-packages"}


class Redirect:
    """An import finder that takes what the others find in the checkout from the tree instead.

    Changing ``sys.path`` is not enough: an editable install may be a finder of its own.
    """

    def __init__(self, checkout: Path, tree: Path) -> None:
        self._checkout = checkout
        self._tree = tree
        self._elsewhere = (tree, Path(sysconfig.get_path("stdlib")).resolve())

    def moved(self, path: str) -> str:
        real = Path(path).resolve()
        if not real.is_relative_to(self._checkout) or any(
            map(real.is_relative_to, self._elsewhere)
        ):
            return path
        within = real.relative_to(self._checkout)
        return path if _INSTALLED & set(within.parts) else str(self._tree / within)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        others = (one for one in sys.meta_path if one is not self and hasattr(one, "find_spec"))
        spec = next(filter(None, (one.find_spec(name, path, target) for one in others)), None)
        if not (spec and spec.has_location and spec.origin):
            return spec
        origin = self.moved(spec.origin)
        if origin == spec.origin:
            return spec
        if not Path(origin).exists():
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        return spec_from_file_location(name, origin)


def enter(checkout: Path, tree: Path) -> None:
    redirect = Redirect(checkout, tree)
    # The last entry finds a flopcount that is run from its source without being installed.
    search = [redirect.moved(entry) for entry in (*sys.path, str(Path(__file__).parents[2]))]
    # After `pip install .`, both sides would otherwise import the one installed copy.
    installed = next((i for i, entry in enumerate(search) if Path(entry).name in _INSTALLED), -1)
    search[installed:installed] = [str(tree), str(tree / "src")]
    sys.path[:] = search
    if tree != checkout:
        sys.meta_path.insert(0, redirect)
    folder = tree / Path.cwd().relative_to(checkout)
    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(folder)


if __name__ == "__main__":
    # The pipes are kept for the parent, out of reach of whatever the code under test prints.
    requests, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    enter(*map(Path, sys.argv[1:]))

    try:
        # Where flopcount is the code under test, an old revision has its server in the old place.
        home = "benchmark" if find_spec("flopcount.benchmark") else "experiments.revisions"
        serve = import_module(f"flopcount.{home}.server").serve
    except Exception as error:
        print(json.dumps({"error": f"its flopcount can't be a worker: {error}"}), file=replies)
        replies.flush()
    else:
        serve(requests, replies)
