"""The result of `setup`, and what ``--verify`` adds to the results of others."""

from collections.abc import Sequence
from typing import TypedDict

from flopcount.core.result import Result


class SetupResult(Result):
    compiler: str
    packages: Sequence[str]
    folder: str


class CompiledCollective(TypedDict):
    kind: str
    bytes: int  # of one device's array: the larger of its input and its result
    calls: int


class Verification(TypedDict):
    compiler_memory_bytes: int | None
    compiler_fits: bool
    memory_error: float | None  # ours, against the compiler's
    compiler_kernels: int | None
    compiler_collectives: Sequence[CompiledCollective] | None
