"""Checking that each side ran its own code. A gate that times the same code twice always passes."""

import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from flopcount.core.errors import InputError
from flopcount.gate.repository import Repository
from flopcount.gate.worker import LAUNCHER

Modules = Mapping[str, str]  # the file of each module that a worker has imported

_MOST_NAMED = 3


def versioned(modules: Modules, tree: Path, repository: Repository) -> set[Path]:
    """The imported files that lie in ``tree`` and under version control, relative to it."""
    ignored = set(repository.ignored)
    return {
        file.relative_to(tree)
        for file in _files(modules)
        if file.is_relative_to(tree)
        and ignored.isdisjoint((file, *file.parents))
        and not _is_installed(file.relative_to(tree))
    }


def refuse_leaks(base: Modules, repository: Repository, allowed: Collection[Path]) -> None:
    for file in sorted(versioned(base, repository.root, repository) - set(allowed)):
        raise InputError(
            f"the old revision loaded {file} from the working tree, by its absolute path; "
            "import it, or find it from __file__"
        )


def refuse_installed_copies(new: Modules, repository: Repository) -> None:
    for package in repository.packages:
        if not (origin := new.get(package.name)) or not _is_installed(Path(origin)):
            continue
        installed = Path(origin).parent
        files = [file for file in map(Path, new.values()) if file.is_relative_to(installed)]
        # A package that merely shares its name with a folder here has other files.
        if all((package / file.relative_to(installed)).exists() for file in files):
            raise InputError(
                f"both sides would import the copy of {package.name} in {installed.parent}; "
                "install it with pip install -e"
            )


def shared_code(new: Modules, repository: Repository) -> Iterator[str]:
    """Warns of code that is imported from the checkout but belongs to no revision."""
    root = repository.root
    inside = {file.relative_to(root) for file in _files(new) if file.is_relative_to(root)}
    unversioned = inside - versioned(new, root, repository)
    if names := sorted(str(file) for file in unversioned if not _is_installed(file)):
        listed = ", ".join(names[:_MOST_NAMED]) + (" and others" if names[_MOST_NAMED:] else "")
        yield f"both sides ran the working tree's {listed}, which git ignores"


def _files(modules: Modules) -> set[Path]:
    """All but the script that starts both workers, which is in the checkout if flopcount is."""
    return {Path(os.path.realpath(file)) for file in modules.values()} - {LAUNCHER}


def _is_installed(file: Path) -> bool:
    """In an environment's libraries, and environments are often kept inside a checkout."""
    return any(part.endswith("-packages") or part.startswith("python3.") for part in file.parts)
