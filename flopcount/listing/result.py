"""The results of `list`."""

from collections.abc import Mapping, Sequence

from flopcount.core.result import Result


class ListResult(Result):
    name: str
    # Of a model.
    input_shape: Sequence[int] | None = None
    layers: int | None = None
    params: int | None = None
    forward_flops: int | None = None
    # Of a device.
    title: str | None = None
    memory_bytes: int | None = None
    peak_bytes_per_s: float | None = None
    peak_flops_per_s: Mapping[str, float] | None = None
    link_bytes_per_s: float | None = None
    usd_per_hour: float | None = None
    price_source: str | None = None
    source: str | None = None
    # Of a kernel.
    summary: str | None = None
