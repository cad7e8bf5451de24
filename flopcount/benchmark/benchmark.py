"""What was asked of `bench`, and the jobs that it comes to."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from jax.sharding import Mesh

from flopcount.core.cost import Cost
from flopcount.core.rows import Row
from flopcount.data.dataset import Dataset
from flopcount.timing.compiling import Lowering
from flopcount.timing.subject import count_as_timed


@dataclass(frozen=True)
class Request:
    """The options. What is None or empty is left to each target."""

    batches: Sequence[int] = ()
    workload: Mapping[str, Any] = field(default_factory=dict)  # Workload's fields, but the batch
    sizes: Mapping[str, int] = field(default_factory=dict)  # image_size, seq_len and classes
    arg_specs: Sequence[str] = ()
    dataset: Dataset | None = None
    mesh: Mesh | None = None
    by_scope: bool = False
    max_time_s: float = 1.0  # for each row
    calibrate: bool = True  # if a prediction needs it

    @property
    def data_name(self) -> str | None:
        return self.dataset.name if self.dataset else None


@dataclass(frozen=True)
class Inputs:
    args: tuple[Any, ...]
    from_host: Any = None  # the arrays that a real run would send to the device for every call


@dataclass(frozen=True)
class Job:
    """One row's worth of work. Nothing is allocated until ``inputs`` is called."""

    name: str
    kind: Literal["kernel", "model", "function"]
    batch: int | None
    fn: Callable[..., Any]
    count: Callable[[], Cost]  # traced
    inputs: Callable[[], Inputs]
    settings: Row  # what tells this row from others of its name
    assumptions: Sequence[str] = ()
    donate_argnums: tuple[int, ...] = ()
    closed_form: tuple[int, int] | None = None  # FLOPs and bytes that stand in for the traced ones
    extras: Callable[[float], Row] = lambda max_time_s: {}  # further measurements of its own
    lower: Callable[[], Lowering] | None = None  # if it is slow to compile, and can be done ahead

    @property
    def label(self) -> str:
        return self.name if self.batch is None else f"{self.name} at batch {self.batch:,}"


def counted(fn: Callable[..., Any], *args: Any) -> Cost:
    """A row lists its count's doubts, so they need no warning of their own."""
    return count_as_timed(fn, args)[0]


def describe_arrays(arrays: Sequence[Any]) -> str:
    return " ".join(f"{x.dtype}[{','.join(map(str, x.shape))}]" for x in arrays)
