"""What FreezeOut needs to know of the thing that is trained."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from flopcount.compilers.compiled import Program

if TYPE_CHECKING:
    from flopcount.core.step import Step
    from flopcount.data.dataset import Split
    from flopcount.networks.steps import Runnable


class Counts(NamedTuple):
    """FLOPs are ``matmul_flops`` for one sample."""

    name: str
    domain: str  # vision, language or function
    batch: int
    precision: str
    params: int
    forward_flops: dict[str, int]  # by layer, in the order in which they freeze
    stage_flops: list[int]  # of a training step, with 0, 1, 2, … layers frozen
    assumptions: Sequence[str] = ()
    warnings: Sequence[str] = ()


class Trainee(Protocol):
    """A zoo model or a user's loss function. A stage is named by how many layers are frozen."""

    counts: Counts

    def stage_totals(self, amount: Callable[["Step"], float]) -> list[float]:
        """For every stage, an ``amount`` that adds up over the operations of its step."""

    def step(self, frozen: int, on_tpu: bool = False) -> "Step": ...

    def runnable(self, frozen: int) -> "Runnable": ...

    def arguments(self, step: "Runnable", data: "Split | None") -> tuple[Any, ...]: ...

    def program(self, frozen: int) -> Program: ...

    def require_room(self, stages: int) -> None:
        """Refuse unless this machine can hold so many stages at once."""
