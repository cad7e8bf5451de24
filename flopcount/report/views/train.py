"""The results of `train`."""

from collections.abc import Sequence

from flopcount.core import units
from flopcount.report.document import Cell, Document, Table, cell
from flopcount.runs.result import EpochResult

RESULT = EpochResult


def _epoch(row: EpochResult) -> list[Cell]:
    return [
        cell("epoch", row.epoch, str),
        cell("frozen layers", row.frozen or None, str),
        cell("training loss", row.train_loss, units.significant),
        cell("validation loss", row.val_loss, units.significant),
        cell("validation accuracy", row.val_accuracy, units.percent),
        cell("time", row.epoch_s, units.duration),
        cell("predicted time", row.predicted_s, units.duration),
    ]


def document(rows: Sequence[EpochResult]) -> Document:
    last = rows[-1]
    actual, predicted = sum(row.epoch_s for row in rows), _sum([row.predicted_s for row in rows])
    compiling = _sum([row.predicted_compile_s for row in rows]), sum(row.compile_s for row in rows)
    totals = [_total("the whole run", predicted, actual), _total("of which compiling", *compiling)]
    quality = f"a validation loss of {units.significant(last.val_loss)}"
    if last.val_accuracy is not None:
        quality = f"{units.percent(last.val_accuracy)} validation accuracy"
    against = f", against {units.duration(predicted)} predicted" if predicted else ""
    return Document(
        f"{last.name} reached {quality} in {last.epoch} of {last.epochs} epochs. It took "
        f"{units.duration(actual)} on {last.device}{against}.",
        [
            Table.of(f"The {last.schedule} schedule", map(_epoch, rows)),
            Table.of("Run time", totals),
        ],
        [
            "Times include compilation and validation, but not saving. The prediction comes from "
            "counts and this machine's calibration, and leaves out the host's work on each batch."
            if predicted
            else "Times include compilation and validation, but not saving.",
            f"The log and the checkpoints are in {last.run_dir}.",
        ],
    )


def _sum(predictions: Sequence[float | None]) -> float | None:
    return None if None in predictions else sum(filter(None, predictions))


def _total(part: str, predicted: float | None, actual: float) -> list[Cell]:
    return [
        cell("", part),
        cell("predicted", predicted, units.duration),
        cell("actual", actual, units.duration),
        cell("error", predicted / actual - 1 if predicted and actual else None, "{:+.0%}".format),
    ]
