"""Source files: telling a user's own from the libraries', and naming them briefly."""

import os
import re
import sys
import sysconfig
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

_INSTALLED = {"site-packages", "dist-packages"}


@cache
def is_library(file: str) -> bool:
    """Whether ``file`` belongs to Python, to an installed package, to JAX or to flopcount."""
    installed = _INSTALLED & set(Path(file).parts)
    return bool(installed) or file.startswith(("<frozen", *_library_folders()))


def shortened(text: str) -> str:
    """With each path in it starting from its installed package, or from the working directory."""
    folders = [entry for entry in sys.path if str(entry).endswith(tuple(_INSTALLED))]
    with suppress(OSError):  # it has been deleted
        folders.append(str(Path.cwd()))
    for folder in folders:
        text = re.sub(rf"(?<!\S){re.escape(f'{folder}{os.sep}')}", "", text)
    return text


@cache
def _library_folders() -> tuple[str, ...]:
    """JAX and flopcount may run from checkouts."""
    jax = find_spec("jax")
    folders = [sysconfig.get_path("stdlib"), Path(__file__).parents[1]]
    folders += (jax and jax.submodule_search_locations) or []
    return tuple(f"{folder}{os.sep}" for folder in folders)
