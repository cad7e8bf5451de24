"""Recording and reading profiler traces: what ran on each device, and when."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jax

from flopcount.core.errors import FlopcountError, InputError
from flopcount.core.limits import MAX_TRACE_BYTES
from flopcount.data.streams import opened
from flopcount.timing.op_origins import Origin, read_origins
from flopcount.timing.subject import Subject
from flopcount.timing.timeline import DeviceOp, Timeline

_Origins = Mapping[tuple[str, str], Origin]
_DEVICE_PLANE = re.compile(r"/device:((?:GPU|TPU):\d+)")
_CONTROL_FLOW = ("while", "conditional", "call")
_END = "end: "


def record(subject: Subject, calls: int) -> list[Timeline]:
    """Profile so many calls."""
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with TemporaryDirectory(prefix="flopcount-") as folder:
        try:
            jax.profiler.start_trace(folder, profiler_options=options)
        except RuntimeError as error:
            raise FlopcountError(f"the profiler didn't start: {error}") from error
        try:
            subject.run(calls)
        finally:
            jax.profiler.stop_trace()
        return [line for path in trace_files(Path(folder)) for line in read_trace(path)]


def trace_files(path: Path) -> list[Path]:
    """The file itself, or those of a folder's latest run, which has one for each host."""
    if not path.is_dir():
        return [path]
    found = sorted(path.rglob("*.xplane.pb"))  # runs are in folders named by date and time
    if not found:
        raise InputError(f"there is no .xplane.pb file in {path}")
    return [file for file in found if file.parent == found[-1].parent]


def read_trace(path: Path) -> list[Timeline]:
    """The devices that ran anything. The host counts only in a trace without accelerators."""
    with opened(path) as stream:
        content = stream.read(MAX_TRACE_BYTES + 1)
    if len(content) > MAX_TRACE_BYTES:
        raise InputError(f"{path} is over {MAX_TRACE_BYTES:,} bytes, which no trace can be")
    try:
        origins = read_origins(content)
        planes = list(jax.profiler.ProfileData.from_serialized_xspace(content).planes)
        timelines = list(_accelerators(planes, origins)) or list(_cpus(planes, origins))
    except (ValueError, RuntimeError) as error:
        raise InputError(f"{path} is cut off, or is not an .xplane.pb trace") from error
    return sorted(timelines, key=lambda timeline: (len(timeline.device), timeline.device))


def _accelerators(planes: list[Any], origins: _Origins) -> Iterator[Timeline]:
    for plane in planes:
        if named := _DEVICE_PLANE.fullmatch(plane.name):
            read = _tpu_ops if named[1].startswith("TPU") else _gpu_ops
            stats = dict(plane.stats)
            kind = stats.get("device_type_string") or stats.get("gpu_device_name")
            if ops := list(read(plane, origins)):
                yield Timeline(named[1], kind or stats.get("device_vendor"), ops)


def _tpu_ops(plane: Any, origins: _Origins) -> Iterator[DeviceOp]:
    """Only one line holds the work. The others show it again, by module or as pending copies."""
    lines = {line.name: list(line.events) for line in plane.lines}
    modules = sorted((event.start_ns, event.name) for event in lines.get("XLA Modules", ()))
    starts = [start for start, _ in modules]
    for event in lines.get("XLA Ops", ()):
        index = bisect_right(starts, event.start_ns) - 1
        module = modules[index][1].partition("(")[0] if index >= 0 else ""
        name = event.name.partition(" = ")[0].removeprefix("%")  # the rest is its HLO text
        origin = origins.get(("", event.name), Origin())
        yield _op(event.start_ns, event.end_ns, name, module, origin)


def _gpu_ops(plane: Any, origins: _Origins) -> Iterator[DeviceOp]:
    for line in plane.lines:
        for event in line.events if line.name.startswith("Stream") else ():
            stats = dict(event.stats)
            name = str(stats.get("hlo_op") or event.name)
            origin = origins.get((_program(stats), name), Origin(str(stats.get("name", ""))))
            if name.startswith("command_buffer"):
                # In a CUDA graph only the kernel has a name, and layers that are alike share one.
                name, origin = re.sub(r"_(\d+)$", r".\1", event.name.removesuffix(".kd")), Origin()
            yield _op(event.start_ns, event.end_ns, name, stats.get("hlo_module", ""), origin)


def _cpus(planes: list[Any], origins: _Origins) -> Iterator[Timeline]:
    """An operation that is handed to the thread pool ends elsewhere, in an event of its own."""
    started, ends = [], {}
    for plane in planes:
        for line in plane.lines if plane.name == "/host:CPU" else ():
            for event in line.events:
                stats = dict(event.stats)
                if event.name.startswith(_END):
                    ends[event.name.removeprefix(_END), stats.get("_c")] = event.start_ns
                elif stats.get("hlo_op") == event.name:  # GPU launches carry hlo_op too
                    started.append((event, stats))
    ops = defaultdict(list)
    for event, stats in started:
        end = max(event.end_ns, ends.get((event.name, stats["_p"]), 0) if "_p" in stats else 0)
        origin = origins.get((_program(stats), event.name), Origin())
        op = _op(event.start_ns, end, event.name, stats.get("hlo_module", ""), origin)
        ops[f"CPU:{stats.get('device_ordinal', 0)}"].append(op)
    return (Timeline(device, None, own) for device, own in ops.items())


def _program(stats: Mapping[str, Any]) -> str:
    return f"{stats.get('hlo_module')}({stats.get('program_id')})"


def _op(start_ns: float, end_ns: float, name: str, module: object, origin: Origin) -> DeviceOp:
    encloses = (origin.opcode or name.partition(".")[0]) in _CONTROL_FLOW
    return DeviceOp(start_ns, max(start_ns, end_ns), name, str(module), origin.name_stack, encloses)
