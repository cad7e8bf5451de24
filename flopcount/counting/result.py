"""The result of `count`."""

from collections.abc import Mapping, Sequence

from flopcount.core.layer_counts import LayerCount
from flopcount.core.result import Result


class CountedTarget(Result):
    method: str | None = None
    # Of a model.
    mode: str | None = None
    batch: int | None = None
    precision: str | None = None
    optimizer: str | None = None
    remat: str | None = None
    frozen: int | None = None
    input_shape: Sequence[int] | None = None
    classes: int | None = None
    # Of a function.
    args: str | None = None
    unknown: Sequence[str] | None = None


class CountResult(CountedTarget):
    """Of a whole target or, with ``by``, of the part of it called ``name``."""

    name: str
    params: int | None = None
    matmul_flops: int
    flops: int
    bytes: int
    peak_memory_bytes: int | None = None
    transcendentals: int | None = None
    collective_bytes: int | None = None
    layer_counts: Mapping[str, LayerCount] | None = None
    by: str | None = None
    target: str | None = None
