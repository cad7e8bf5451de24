"""`flopcount setup`"""

from collections.abc import Iterator
from typing import Literal

from flopcount.compilers.result import SetupResult
from flopcount.compilers.toolchain import folder_of, install
from flopcount.core.fields import choice
from flopcount.core.options import Command, required
from flopcount.core.progress import Progress

_COMPILERS: tuple[Literal["gpu", "tpu"], ...] = ("gpu", "tpu")


class SetupCommand(Command):
    example = "flopcount setup gpu"
    compiler = required(
        choice(_COMPILERS, "compiler"), "which to download with pip, into flopcount's cache"
    )

    def run(self, progress: Progress) -> Iterator[SetupResult]:
        progress(f"Installing the {self.compiler.upper()} compiler", 0, 1)
        packages, folder = install(self.compiler), folder_of(self.compiler)
        yield SetupResult(compiler=self.compiler, packages=packages, folder=str(folder))
