"""The results of `densenet` and `freezeout`."""

from collections.abc import Callable, Iterator, Sequence

from flopcount.core import units
from flopcount.core.rows import Row
from flopcount.report.document import Column, Document, Table

_SCHEDULE = [Column("t₀", "t0", "{:.3g}".format), Column("scale", "scale")]


def document(rows: Sequence[Row]) -> Document:
    models = list({(row["name"], row["params"]): row for row in rows}.values())
    measured = [row for row in rows if "saving_measured" in row]
    predicted = [row for row in rows if "saved_s" in row]
    keys = [*_model_columns(rows, models), *_SCHEDULE]
    tables = [_networks(models), _counted(rows, keys)]
    tables += [_predicted(alike, keys) for alike in _by_run(predicted)]
    for row in {row["name"]: row for row in rows if "compiled_stages" in row}.values():
        tables.append(_compiled(row))
    if measured:
        tables += [_measured(measured, keys), *(_net(alike, keys) for alike in _by_run(measured))]
        for row in {(row["name"], row["device"]): row for row in measured}.values():
            tables.append(_stages(row))
    return Document(_headline(measured or predicted or rows), tables, list(_notes(rows, measured)))


def _headline(rows: Sequence[Row]) -> str:
    row = max((r for r in rows if r["name"] == rows[0]["name"]), key=lambda r: r["saving_flops"])
    counted = (
        f"FreezeOut ({row['scale']}, t₀ = {row['t0']:.3g}) saves "
        f"{units.percent(row['saving_flops'])} of the FLOPs of training {row['name']}, "
        f"which is the same as {units.times(row['speedup_flops'])} faster."
    )
    if "saving_measured" in row:
        return (
            f"{counted} Measured on {row['device']}, it saves "
            f"{units.percent(row['saving_measured'])} of the time "
            f"({units.percent_range(row['saving_measured_ci'])}), and "
            f"{units.percent(row['saving_net'])} after compiling every stage."
        )
    if "saved_s" in row:
        money = "" if row["saved_usd"] is None else f" and {units.usd(row['saved_usd'])}"
        return (
            f"{counted} On {row['device']} it is predicted to save "
            f"{units.duration(row['saved_s'])}{money}, before compilation."
        )
    return counted


def _model_columns(rows: Sequence[Row], models: Sequence[Row]) -> list[Column]:
    if len(models) == 1:
        return []
    if all(row["growth"] for row in rows):
        return [Column("growth", "growth", str), Column("depth", "depth", str)]
    return [Column("model", "name")]


def _networks(models: Sequence[Row]) -> Table:
    columns = [
        Column("model", "name"),
        Column("layers", lambda row: len(row["stage_flops"]), str),
        Column("parameters", "params", units.whole),
        Column("forward", "forward_flops", units.flops),
        Column("training", "train_flops", units.flops),
    ]
    return Table.of("Counted, for one sample", models, columns)


def _counted(rows: Sequence[Row], keys: list[Column]) -> Table:
    columns = [
        Column("published estimate", "saving_published", units.percent),
        Column("exact saving = speedup", _saving_and_speedup("flops"), str),
        Column("constant-time epochs", "constant_time_epochs", "{:,.1f}".format),
    ]
    return Table.of("Saving in FLOPs, counted", rows, [*keys, *columns], len(keys))


def _predicted(rows: Sequence[Row], keys: list[Column]) -> Table:
    columns = [
        Column("saving", "saving_predicted", units.percent),
        Column("of kernels", "saving_kernels", units.percent),
        Column("unfrozen run", "unfrozen_s", units.duration),
        Column("time saved", "saved_s", units.duration),
        Column("unfrozen cost", "unfrozen_usd", units.usd),
        Column("money saved", "saved_usd", units.usd),
    ]
    title = f"Predicted for {rows[0]['device']}, not measured: {_run(rows[0])}"
    return Table.of(title, rows, [*keys, *columns], len(keys))


def _measured(rows: Sequence[Row], keys: list[Column]) -> Table:
    columns = [
        Column("published", "saving_published", units.percent),
        Column("exact FLOPs", "saving_flops", units.percent),
        Column("predicted", "saving_predicted", units.percent),
        Column("measured = speedup", _saving_and_speedup("measured"), str),
        Column("95% interval", "saving_measured_ci", units.percent_range),
    ]
    title = f"Saving in time, measured on {rows[0]['device']}"
    return Table.of(title, rows, [*keys, *columns], len(keys))


def _net(rows: Sequence[Row], keys: list[Column]) -> Table:
    columns = [
        Column("unfrozen run", "unfrozen_s", units.duration),
        Column("compiling", "compile_s", units.duration),
        Column("net saving", "saving_net", units.percent),
        Column("groups", lambda row: len(row["freeze_groups"]), str),
        Column("net, grouped", "saving_net_grouped", units.percent),
        Column("layers frozen by each", lambda row: ", ".join(map(str, row["freeze_groups"]))),
    ]
    title = f"Net of compilation, projected to {_run(rows[0])}"
    return Table.of(title, rows, [*keys, *columns], len(keys))


def _stages(row: Row) -> Table:
    columns = [
        Column("frozen", "frozen", str),
        Column("analytic FLOPs", "flops_analytic", units.whole),
        Column("traced FLOPs", "flops_traced", units.whole),
        Column("XLA's FLOPs", "flops_xla", units.whole),
        Column("step", "step_s", units.duration),
        Column("on device", "device_s", units.duration),
        Column("launches", "launches", units.whole),
        Column("predicted", "predicted_s", units.duration),
        Column("compile", "compile_s", units.duration),
    ]
    title = f"Stages of {row['name']}: FLOPs for one sample, times for a batch of {row['batch']}"
    return Table.of(title, row["stages"], columns)


def _compiled(row: Row) -> Table:
    columns = [
        Column("frozen", "frozen", str),
        Column("compiler's kernels", "compiler_kernels", units.whole),
        Column("ours", "kernels", units.whole),
        Column("predicted step", "predicted_s", units.duration),
        Column("for each kernel", _seconds_a_kernel, units.duration),
        Column("compiler's memory", "compiler_memory_bytes", units.size),
        Column("ours", "memory_bytes", units.size),
    ]
    title = (
        f"Stages of {row['name']} at batch {row['batch']}, compiled for {row['device']}, not run"
    )
    return Table.of(title, row["compiled_stages"], columns)


def _seconds_a_kernel(stage: Row) -> float | None:
    kernels: int | None = stage["compiler_kernels"]
    return stage["predicted_s"] / kernels if kernels else None


def _saving_and_speedup(source: str) -> Callable[[Row], str]:
    return lambda row: (
        f"{units.percent(row[f'saving_{source}'])} = {units.times(row[f'speedup_{source}'])}"
    )


def _by_run(rows: Sequence[Row]) -> list[list[Row]]:
    """A function brings its own batch and precision."""
    return [[row for row in rows if _run(row) == run] for run in dict.fromkeys(map(_run, rows))]


def _run(row: Row) -> str:
    return f"{row['steps']:,} steps of batch {row['batch']} in {row['precision']}"


def _notes(rows: Sequence[Row], measured: Sequence[Row]) -> Iterator[str]:
    yield (
        "FLOPs are those of convolutions and matrix products, 2 to a multiply-accumulate. A saving "
        f"s is a speedup of 1/(1 − s), and constant time stretches {rows[0]['epochs']:,} epochs by "
        "that. Accuracy is not modelled."
    )
    if any(row["saving_published"] is not None for row in rows):
        yield (
            "The published estimate is the FreezeOut authors': it prices the backward pass like "
            "the forward, though it costs double, and multiplies the linear saving by 1.3."
        )
    if any("saved_s" in row for row in rows):
        yield (
            "JAX compiles a step for each freeze stage, which on a fast device can cost more than "
            "freezing saves. Run --measure there to see the saving net of that."
        )
    if measured:
        yield (
            "Stages that weren't timed are interpolated by their FLOPs and memory traffic. Groups "
            "are the fewest freezes that keep 90% of the saving, for one compilation each."
        )
        yield _why_xla_differs(measured[0]["stages"][0])


def _why_xla_differs(stage: Row) -> str:
    xla, matmul, everything = stage["flops_xla"], stage["flops_traced"], stage["flops_traced_all"]
    if xla is None:
        return "XLA gives no FLOP count on this backend."
    return (
        f"XLA's figure is {units.times(xla / matmul)} ours. It adds elementwise arithmetic, which "
        f"makes the traced count {units.times(everything / matmul)}, counts again what fusion "
        "duplicates, and leaves out taps on zero padding and library calls that it can't see into."
    )
