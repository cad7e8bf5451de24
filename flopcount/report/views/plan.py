"""Plans: one in full, the options for one job, or a file of jobs with their totals."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from statistics import median, quantiles
from typing import Any

from flopcount.core import units
from flopcount.core.rows import Row
from flopcount.report.document import Column, Document, Table

_PREDICTED = "Every figure is predicted, not measured. The range is meant to hold 4 runs in 5."
_BOUNDS = {
    "compute": "arithmetic",
    "memory": "memory traffic",
    "launch": "kernel launches",
    "communication": "communication",
    "pipeline": "pipeline bubble",
    "stragglers": "waiting for hosts",
}


def document(rows: Sequence[Row]) -> Document:
    if len(rows) == 1:
        headline = _choice(rows) if "meets" in rows[0] else _sentence(rows[0])
        return Document(headline, _in_full(rows[0]), [_PREDICTED, *_compiler_notes(rows)])
    notes = [_PREDICTED, *_compiler_notes(rows)]
    if [row.get("rank") for row in rows] == list(range(1, len(rows) + 1)):
        keys = [Column("device", "device"), Column("count", "devices", units.whole)]
        return Document(_choice(rows), _compared(rows, keys), [_ranking(rows[0]), *notes])
    keys = [Column("job", "name"), Column("hardware", _hardware)]
    return Document(_totals(rows), _compared(rows, keys), notes)


def _sentence(row: Row) -> str:
    text = f"{row['name']} on {_hardware(row)}: a predicted {units.duration(row['step_s'])} a step"
    text += f" ({units.duration_range(_step_range(row))})"
    if row["total_s"] is not None:
        cost = f" and {units.usd(row['usd'])}" if row["usd"] is not None else ""
        text += f", {units.duration(row['total_s'])}{cost} in all"
    verdict = "fits in" if row["fits"] else "doesn't fit: it needs"
    capacity = units.size(row["device_memory_bytes"])
    memory = f"It {verdict} {units.size(row['memory_bytes'])} of each device's {capacity}."
    return " ".join([f"{text}.", memory, *_risks(row)])


def _risks(row: Row) -> Iterator[str]:
    """What someone who reads only the answer has to know."""
    if not row["published_runs"]:
        yield "No published run is on this device."
    if not row.get("meets"):
        return
    bounds = {"deadline": ("total_s", "deadline_s"), "budget": ("usd", "budget_usd")}
    for name, (total, bound) in bounds.items():
        if row[bound] and max(_scaled_range(row, total) or [0]) > row[bound]:
            yield f"At the slow end of its range it misses the {name}."


def _choice(rows: Sequence[Row]) -> str:
    best = rows[0]
    if "meets" not in best:
        return f"Least device time of {len(rows)} devices: {_sentence(best)}"
    bounds = [
        *([units.duration(best["deadline_s"])] if best["deadline_s"] else []),
        *([units.usd(best["budget_usd"])] if best["budget_usd"] else []),
    ]
    within = f"within {' and '.join(bounds)}"
    if not best["meets"]:
        return f"No plan finishes {within}. The nearest is {_sentence(best)}"
    if not best["deadline_s"]:
        return f"Fastest {within}, at the prices below: {_sentence(best)}"
    merit = "Least device time" if best["usd"] is None else "Cheapest, at the prices below,"
    return f"{merit} {within}: {_sentence(best)}"


def _ranking(best: Row) -> str:
    if "meets" not in best:
        return "Prices play no part in the order of the devices."
    return (
        "Options on the frontier have none that is both faster and cheaper. The catalogue's prices "
        "come from different providers and dates, so give yours with --price before you choose."
    )


def _totals(rows: Sequence[Row]) -> str:
    text = f"{len(rows):,} jobs"
    if timed := [row for row in rows if row["total_s"] is not None]:
        hours = units.significant(sum(row["device_hours"] for row in timed))
        some = "" if len(timed) == len(rows) else f", of which the {len(timed):,} with data"
        end_to_end = units.duration(sum(row["total_s"] for row in timed))
        text += f"{some} take {hours} device-hours ({end_to_end} end to end)"
        if priced := [row["usd"] for row in timed if row["usd"] is not None]:
            unpriced = len(timed) - len(priced)
            text += f" and cost {units.usd(sum(priced))}"
            text += f", not counting {unpriced:,} without a price" if unpriced else ""
    misfits = sum(not row["fits"] for row in rows)
    text += f". Too large to fit: {misfits:,}." if misfits else ". All fit."
    errors = [abs(row["error"]) for row in rows if row.get("error") is not None]
    if len(errors) > 1:
        worst_tenth = quantiles(errors, n=10, method="inclusive")[-1]
        text += (
            f" Against {len(errors):,} measured steps, the median error is "
            f"{units.percent(median(errors))} and the 90th percentile {units.percent(worst_tenth)}."
        )
    return text


def _compared(rows: Sequence[Row], keys: list[Column]) -> list[Table]:
    run = [
        Column("total", "total_s", units.duration),
        Column("80% range", lambda row: _scaled_range(row, "total_s"), units.duration_range),
        Column("device-hours", "device_hours", units.significant),
        Column("cost", "usd", units.usd),
        Column("frontier", lambda row: _yes_or_no(row.get("frontier"))),
        Column("meets", lambda row: "no" if row.get("meets") is False else None),
    ]
    step = [
        Column("step", "step_s", units.duration),
        Column("80% range", _step_range, units.duration_range),
        Column("measured", "measured_step_s", units.duration),
        Column("error", "error", _signed),
        Column("MFU", "mfu", units.percent),
        Column("bound by", lambda row: _BOUNDS[row["bound"]]),
        Column(
            "published runs", lambda row: row.get("rank") and row["published_runs"], units.whole
        ),
    ]
    layout = [
        Column("batch", "batch", units.whole),
        Column("layout", _layout),
        Column("memory", "memory_bytes", units.size),
        Column("compiler's", "compiler_memory_bytes", units.size),
        Column("fits", lambda row: _yes_or_no(row["fits"])),
    ]
    parts = {"The whole run": run, "One step": step, "On each device": layout}
    tables = [Table.of(title, rows, [*keys, *more], len(keys)) for title, more in parts.items()]
    return [table for table in tables if len(table.headers) > len(keys)]


def _in_full(row: Row) -> list[Table]:
    facts: list[tuple[str, Any, Callable[[Any], str]]] = [
        ("model", row["params"], lambda n: f"{row['model']}, {units.count(n)} parameters"),
        ("step", row, _workload),
        ("layout", row, _layout),
        ("network", row["network_bytes_per_s"], lambda n: f"{units.bytes_per_s(n)} a device"),
        ("MFU", row["mfu"], units.percent),
        ("bound by", row["bound"], _BOUNDS.__getitem__),
        ("measured step", row.get("measured_step_s"), units.duration),
        ("error", row.get("error"), _signed),
        ("steps", row["steps"], units.whole),
        ("wall time", row["total_s"], _with_range(row, "total_s", units.duration)),
        ("device-hours", row["device_hours"], _with_range(row, "device_hours", units.significant)),
        ("cost", row["usd"], _with_range(row, "usd", units.usd)),
        ("checkpoint", row["checkpoint_bytes"], units.size),
        ("compiler's memory", row.get("compiler_memory_bytes"), units.size),
        ("ours against it", row.get("memory_error"), _signed),
        ("compiler's kernels", row.get("compiler_kernels"), units.whole),
        ("its collectives", row.get("compiler_collectives") or None, _collectives),
    ]
    lines = [{"of": what, "is": show(value)} for what, value, show in facts if value is not None]
    time = {_BOUNDS[part]: seconds for part, seconds in row["time_breakdown"].items()}
    return [
        Table.of("", lines, [Column("plan", "of"), Column("predicted", "is")]),
        _breakdown("time", time, units.duration, "a step"),
        _breakdown("memory", row["memory_breakdown"], units.size, "a device"),
    ]


def _breakdown(
    title: str, parts: dict[str, float], show: Callable[[float], str], per: str
) -> Table:
    whole = sum(parts.values())
    lines = [{"of": part, "is": n, "share": n / whole} for part, n in parts.items() if n]
    columns = [
        Column(title, "of"),
        Column(per, "is", show),
        Column("share", "share", units.percent),
    ]
    return Table.of("", lines, columns)


def _compiler_notes(rows: Sequence[Row]) -> list[str]:
    compiled = any(row.get("topology") for row in rows)
    return ["The compiler's figures come from compiling alone: nothing ran."] if compiled else []


def _collectives(collectives: Sequence[Row]) -> str:
    calls: Counter[str] = Counter()
    sent: Counter[str] = Counter()
    for each in collectives:
        calls[each["kind"]] += each["calls"]
        sent[each["kind"]] += each["calls"] * each["bytes"]
    return ", ".join(f"{calls[kind]:,} {kind} ({units.size(sent[kind])})" for kind in calls)


def _hardware(row: Row) -> str:
    return f"{row['devices']:,} × {row['device']}"


def _workload(row: Row) -> str:
    samples = f"{row['batch']:,} × {row['seq_len']:,} tokens" if row["seq_len"] else None
    batch = samples or f"batch {row['batch']:,}"
    return f"{row['mode']}, {batch}, {row['precision']}, {row['stack']}"


def _layout(row: Row) -> str:
    axes = [f"{axis} {row[axis]:,}" for axis in ("fsdp", "tp", "pp", "cp") if row[axis] > 1]
    replicas = [f"{row['replicas']:,} replicas"] if row["replicas"] > 1 else []
    remat = [f"{row['remat']} remat"] if row["remat"] not in (None, "none") else []
    return ", ".join([*replicas, *axes, f"micro-batch {row['micro_batch']:,}", *remat])


def _step_range(row: Row) -> tuple[float, float]:
    return row["step_s_low"], row["step_s_high"]


def _scaled_range(row: Row, key: str) -> list[float] | None:
    """The 80% range of a total that is proportional to the step time."""
    return [row[key] * bound / row["step_s"] for bound in _step_range(row)] if row[key] else None


def _with_range(row: Row, key: str, show: Callable[[float], str]) -> Callable[[float], str]:
    bounds = " to ".join(map(show, _scaled_range(row, key) or ()))
    return lambda value: f"{show(value)} ({bounds})" if bounds else show(value)


def _signed(error: float) -> str:
    return f"{error:+.1%}"


def _yes_or_no(truth: bool | None) -> str | None:
    return None if truth is None else "yes" if truth else "no"
