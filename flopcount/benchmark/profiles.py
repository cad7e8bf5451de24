"""What `flopcount profile` runs: busy time in a trace that was recorded elsewhere."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from flopcount.benchmark.result import ProfileResult
from flopcount.benchmark.scopes import untraced
from flopcount.core.errors import FlopcountWarning, InputError
from flopcount.core.fields import FILE, choice
from flopcount.core.options import Command, option, required
from flopcount.core.progress import Progress
from flopcount.core.result import Row
from flopcount.timing.name_stacks import read_place
from flopcount.timing.profile import read_trace, trace_files
from flopcount.timing.timeline import DeviceOp, Timeline

_Key = tuple[str | None, ...]

# The keys that each grouping adds to a row.
_GROUPS = {
    "module": ("module",),
    "op": ("module", "op"),
    "phase": ("phase",),
    "scope": ("scope", "phase"),
}


class ProfileCommand(Command):
    example = "flopcount profile /tmp/jax-trace --by op"
    file = required(FILE, "an .xplane.pb, or a folder that jax.profiler wrote")
    by = option(choice(("device", *_GROUPS), "grouping"), "one row for each of these", "device")

    def run(self, progress: Progress) -> Iterator[ProfileResult]:
        return _busy_times(self.file, self.by)


def _busy_times(path: Path, by: str) -> Iterator[ProfileResult]:
    """A row for each device that ran anything, or for each group of its operations."""
    files = trace_files(path)
    timelines = [(file, timeline) for file in files for timeline in read_trace(file)]
    if not timelines:
        raise InputError(f"{path} holds no operation that ran on a device")
    for file, timeline in timelines:
        host = f"{file.name.removesuffix('.xplane.pb')} " if len(files) > 1 else ""
        device = host + timeline.device
        result = partial(ProfileResult, device=device, device_kind=timeline.kind)
        if by == "device":
            yield result(busy_s=timeline.busy_s, span_s=timeline.span_s, events=len(timeline.ops))
            continue
        for doubt in untraced(timeline) if by in ("phase", "scope") else ():
            warnings.warn(f"{device}: {doubt}", FlopcountWarning, stacklevel=1)
        for key, (busy_s, events) in timeline.by(_grouping(timeline, by)).items():
            share = busy_s / timeline.busy_s if busy_s else 0.0
            group: Row = dict(zip(_GROUPS[by], key, strict=True))
            yield result(**group, busy_s=busy_s, share=share, events=events)


def _grouping(timeline: Timeline, by: str) -> Callable[[DeviceOp], _Key]:
    training = {op.module for op in timeline.ops if read_place(op.name_stack).phase == "backward"}

    def key(op: DeviceOp) -> _Key:
        scope, phase = read_place(op.name_stack)
        if phase is None and "/" in op.name_stack:
            phase = "other" if op.module in training else "forward"
        facts = {"module": op.module, "op": op.name, "phase": phase, "scope": "/".join(scope)}
        return tuple(facts[name] for name in _GROUPS[by])

    return key
