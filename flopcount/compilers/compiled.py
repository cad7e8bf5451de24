"""What a compiler is asked for, and what it answers."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import jax

    from flopcount.compilers.hlo import Launches

Program = Callable[[Sequence[Any]], "jax.stages.Lowered"]
"""Lowers a function for the devices given. It is pickled, so make it with ``partial``."""


class Compiled(NamedTuple):
    """For one device. All but ``memory_bytes`` are None if the program was refused as too large."""

    memory_bytes: int | None  # arguments, new results and temporaries
    temporary_bytes: int | None = None
    launches: "Launches | None" = None
    recomputes: bool | None = None  # whether the compiler chose to, for want of memory
    without_triton: bool | None = None  # which couldn't take one of its products untuned
    compile_s: float | None = None  # on this machine, and without autotuning


def needed_bytes(analysis: Any) -> int:
    """From ``memory_analysis()``. A result in a donated argument's place counts once."""
    new_results = analysis.output_size_in_bytes - analysis.alias_size_in_bytes
    return int(analysis.argument_size_in_bytes + new_results + analysis.temp_size_in_bytes)
