"""The results of `densenet` and `freezeout`."""

from collections.abc import Callable, Iterator, Sequence

from flopcount.core import units
from flopcount.freezing.result import FreezeOutResult, TimedStage
from flopcount.report.document import Cell, Document, Table, cell

_Cells = Callable[[FreezeOutResult], list[Cell]]

RESULT = FreezeOutResult


def document(rows: Sequence[FreezeOutResult]) -> Document:
    models = list({(row.name, row.params): row for row in rows}.values())
    measured = [row for row in rows if row.stages]
    predicted = [row for row in rows if row.saved_s is not None]
    all_densenets = all(model.growth for model in models)

    def keys(row: FreezeOutResult) -> list[Cell]:
        model = [cell("model", row.name)]
        if all_densenets:
            model = [cell("growth", row.growth, str), cell("depth", row.depth, str)]
        schedule = [cell("t₀", row.t0, "{:.3g}".format), cell("scale", row.scale)]
        return model * (len(models) > 1) + schedule

    def table(title: str, some: Sequence[FreezeOutResult], cells: _Cells) -> Table:
        return Table.of(title, (keys(row) + cells(row) for row in some), len(keys(some[0])))

    tables = [
        Table.of("Counted, for one sample", map(_network, models)),
        table("Saving in FLOPs, counted", rows, _counted),
    ]
    for alike in _by_run(predicted):
        title = f"Predicted for {alike[0].device}, not measured: {_run(alike[0])}"
        tables.append(table(title, alike, _predicted))
    tables += map(_compiled, {row.name: row for row in rows if row.compiled_stages}.values())
    if measured:
        title = f"Saving in time, measured on {measured[0].device}"
        tables.append(table(title, measured, _measured))
    for alike in _by_run(measured):
        tables.append(table(f"Net of compilation, projected to {_run(alike[0])}", alike, _net))
    tables += map(_stages, {(row.name, row.device): row for row in measured}.values())
    return Document(_headline(measured or predicted or rows), tables, list(_notes(rows, measured)))


def _headline(rows: Sequence[FreezeOutResult]) -> str:
    row = max((r for r in rows if r.name == rows[0].name), key=lambda r: r.saving_flops)
    counted = (
        f"FreezeOut ({row.scale}, t₀ = {row.t0:.3g}) saves {units.percent(row.saving_flops)} of "
        f"the FLOPs of training {row.name}, which is the same as "
        f"{units.times(row.speedup_flops)} faster."
    )
    if row.saving_measured is not None and row.saving_measured_ci and row.saving_net is not None:
        return (
            f"{counted} Measured on {row.device}, it saves {units.percent(row.saving_measured)} of "
            f"the time ({units.percent_range(row.saving_measured_ci)}), and "
            f"{units.percent(row.saving_net)} after compiling every stage."
        )
    if row.saved_s is not None:
        money = "" if row.saved_usd is None else f" and {units.usd(row.saved_usd)}"
        return (
            f"{counted} On {row.device} it is predicted to save "
            f"{units.duration(row.saved_s)}{money}, before compilation."
        )
    return counted


def _network(row: FreezeOutResult) -> list[Cell]:
    return [
        cell("model", row.name),
        cell("layers", len(row.stage_flops), str),
        cell("parameters", row.params, units.whole),
        cell("forward", row.forward_flops, units.flops),
        cell("training", row.train_flops, units.flops),
    ]


def _counted(row: FreezeOutResult) -> list[Cell]:
    return [
        cell("published estimate", row.saving_published, units.percent),
        cell("exact saving = speedup", _with_speedup(row.saving_flops, row.speedup_flops), str),
        cell("constant-time epochs", row.constant_time_epochs, "{:,.1f}".format),
    ]


def _predicted(row: FreezeOutResult) -> list[Cell]:
    return [
        cell("saving", row.saving_predicted, units.percent),
        cell("of kernels", row.saving_kernels, units.percent),
        cell("unfrozen run", row.unfrozen_s, units.duration),
        cell("time saved", row.saved_s, units.duration),
        cell("unfrozen cost", row.unfrozen_usd, units.usd),
        cell("money saved", row.saved_usd, units.usd),
    ]


def _measured(row: FreezeOutResult) -> list[Cell]:
    return [
        cell("published", row.saving_published, units.percent),
        cell("exact FLOPs", row.saving_flops, units.percent),
        cell("predicted", row.saving_predicted, units.percent),
        cell("measured = speedup", _with_speedup(row.saving_measured, row.speedup_measured), str),
        cell("95% interval", row.saving_measured_ci, units.percent_range),
    ]


def _net(row: FreezeOutResult) -> list[Cell]:
    groups = row.freeze_groups or ()
    return [
        cell("unfrozen run", row.unfrozen_s, units.duration),
        cell("compiling", row.compile_s, units.duration),
        cell("net saving", row.saving_net, units.percent),
        cell("groups", len(groups), str),
        cell("net, grouped", row.saving_net_grouped, units.percent),
        cell("layers frozen by each", ", ".join(map(str, groups))),
    ]


def _stages(row: FreezeOutResult) -> Table:
    cells = (
        [
            cell("frozen", stage["frozen"], str),
            cell("analytic FLOPs", stage["flops_analytic"], units.whole),
            cell("traced FLOPs", stage["flops_traced"], units.whole),
            cell("XLA's FLOPs", stage["flops_xla"], units.whole),
            cell("step", stage["step_s"], units.duration),
            cell("on device", stage.get("device_s"), units.duration),
            cell("launches", stage.get("launches"), units.whole),
            cell("predicted", stage["predicted_s"], units.duration),
            cell("compile", stage["compile_s"], units.duration),
        ]
        for stage in row.stages or ()
    )
    title = f"Stages of {row.name}: FLOPs for one sample, times for a batch of {row.batch}"
    return Table.of(title, cells)


def _compiled(row: FreezeOutResult) -> Table:
    cells = (
        [
            cell("frozen", stage["frozen"], str),
            cell("compiler's kernels", kernels := stage["compiler_kernels"], units.whole),
            cell("ours", stage["kernels"], units.whole),
            cell("predicted step", stage["predicted_s"], units.duration),
            cell("for each kernel", kernels and stage["predicted_s"] / kernels, units.duration),
            cell("compiler's memory", stage["compiler_memory_bytes"], units.size),
            cell("ours", stage["memory_bytes"], units.size),
        ]
        for stage in row.compiled_stages or ()
    )
    title = f"Stages of {row.name} at batch {row.batch}, compiled for {row.device}, not run"
    return Table.of(title, cells)


def _with_speedup(saving: float | None, speedup: float | None) -> str | None:
    return f"{units.percent(saving or 0)} = {units.times(speedup)}" if speedup else None


def _by_run(rows: Sequence[FreezeOutResult]) -> list[list[FreezeOutResult]]:
    """A function brings its own batch and precision."""
    return [[row for row in rows if _run(row) == run] for run in dict.fromkeys(map(_run, rows))]


def _run(row: FreezeOutResult) -> str:
    return f"{row.steps:,} steps of batch {row.batch} in {row.precision}"


def _notes(rows: Sequence[FreezeOutResult], measured: Sequence[FreezeOutResult]) -> Iterator[str]:
    yield (
        "FLOPs are those of convolutions and matrix products, 2 to a multiply-accumulate. A saving "
        f"s is a speedup of 1/(1 − s), and constant time stretches {rows[0].epochs:,} epochs by "
        "that. Accuracy is not modelled."
    )
    if any(row.saving_published is not None for row in rows):
        yield (
            "The published estimate is the FreezeOut authors': it prices the backward pass like "
            "the forward, though it costs double, and multiplies the linear saving by 1.3."
        )
    if any(row.saved_s is not None for row in rows):
        yield (
            "JAX compiles a step for each freeze stage, which on a fast device can cost more than "
            "freezing saves. Run --measure there to see the saving net of that."
        )
    if measured and measured[0].stages:
        yield (
            "Stages that weren't timed are interpolated by their FLOPs and memory traffic. Groups "
            "are the fewest freezes that keep 90% of the saving, for one compilation each."
        )
        yield _why_xla_differs(measured[0].stages[0])


def _why_xla_differs(stage: TimedStage) -> str:
    xla, matmul, everything = stage["flops_xla"], stage["flops_traced"], stage["flops_traced_all"]
    if not (xla and matmul):
        return "XLA gives no FLOP count on this backend."
    return (
        f"XLA's figure is {units.times(xla / matmul)} ours. It adds elementwise arithmetic, which "
        f"makes the traced count {units.times(everything / matmul)}, counts again what fusion "
        "duplicates, and leaves out taps on zero padding and library calls that it can't see into."
    )
