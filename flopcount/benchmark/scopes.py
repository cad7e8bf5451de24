"""Measured time for each layer and phase, beside the work that was counted there."""

from flopcount.benchmark.result import ScopeTime
from flopcount.core import units
from flopcount.core.cost import Cost
from flopcount.timing.name_stacks import read_place
from flopcount.timing.timeline import DeviceOp, Timeline

_NOTHING = Cost()
_MOST_UNTRACED = 0.25
_IN_CUDA_GRAPHS = (
    "; that happens inside CUDA graphs, which XLA_FLAGS=--xla_gpu_enable_command_buffer= turns off"
)


def scope_rows(timeline: Timeline, calls: int, cost: Cost) -> list[ScopeTime]:
    """In the program's order, adding up to the device's time for one call.

    Copies and the like that the compiler adds belong to no layer, and have no phase.
    """
    counted = {
        (scope, phase): part
        for scope, whole in cost.by_scope().items()
        for phase, part in whole.by_phase().items()
    }
    known = {op.scope[:end] for op in cost.ops for end in range(1, len(op.scope) + 1)}
    trains = "backward" in cost.by_phase()

    def place(op: DeviceOp) -> tuple[str, str | None]:
        if not _has_origin(op):
            return "", None
        names, phase = read_place(op.name_stack)
        path: tuple[str, ...] = ()
        for name in names:  # a backward pass repeats parts of a stack, which the counter drops
            path = (*path, name) if (*path, name) in known else path
        scope = "/".join(path)
        if phase is None:  # the optimiser, or else a frozen layer or plain inference
            updates = (scope, "other") in counted or (trains and (scope, "forward") not in counted)
            phase = "other" if updates else "forward"
        return scope, phase

    measured = timeline.by(place)
    keys: list[tuple[str, str | None]] = [*counted]
    rows: list[ScopeTime] = []
    for key in dict.fromkeys([*keys, *measured]):
        seconds = measured[key].busy_s / calls if key in measured else 0.0
        part = counted.get((key[0], key[1] or ""), _NOTHING)
        rows.append(
            ScopeTime(
                scope=key[0],
                phase=key[1],
                time_s=seconds,
                matmul_flops=part.matmul_flops,
                flops=part.flops,
                bytes=part.bytes,
            )
        )
    return rows


def untraced(timeline: Timeline) -> list[str]:
    """A warning, if so much time has no origin that the layers' order is in doubt."""
    shares = timeline.by(lambda op: None if _has_origin(op) else op.name.partition(".")[0])
    longest = [name for name in shares if name is not None]
    share = sum(shares[name].busy_s for name in longest) / (timeline.busy_s or 1)
    if share <= _MOST_UNTRACED:
        return []
    remedy = _IN_CUDA_GRAPHS if timeline.device.startswith("GPU") else ""
    return [
        f"{units.percent(share)} of its time is in operations that XLA doesn't trace to a layer, "
        f"above all {' and '.join(longest[:2])}{remedy}"
    ]


def _has_origin(op: DeviceOp) -> bool:
    return "/" in op.name_stack
