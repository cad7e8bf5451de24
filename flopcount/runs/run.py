"""The training loop."""

from collections.abc import Iterator
from math import isfinite
from pathlib import Path
from time import perf_counter

import jax
import numpy as np
from jax.sharding import Mesh

from flopcount.calibration.measuring import local_calibration
from flopcount.core.errors import FlopcountError, InputError
from flopcount.core.machine import device_label
from flopcount.core.progress import Progress
from flopcount.core.result import Row, row_of
from flopcount.data.load import load_dataset
from flopcount.networks.cluster import describe_mesh, mesh_assumptions
from flopcount.networks.network import Network
from flopcount.networks.sharding import Placement
from flopcount.networks.update import State, Trainer
from flopcount.networks.variables import Weights
from flopcount.runs import checkpoints
from flopcount.runs.feed import Feed, model_for
from flopcount.runs.learner import Learner, Ledger
from flopcount.runs.result import EpochResult
from flopcount.runs.settings import USUAL_RATES, Settings, learning_rates
from flopcount.targets.capacity import require_step_room


def train(settings: Settings, mesh: Mesh | None, progress: Progress) -> Iterator[EpochResult]:
    """A result for each epoch, starting with those of an earlier attempt at the same run."""
    dataset = load_dataset(settings.data, settings.image_size)
    model, workload = model_for(settings, dataset), settings.workload
    workload.first_active(len(model.layers))
    feed = Feed.of(settings, model, dataset)
    network = Network(model, workload.precision, workload.remat, Placement(mesh))
    network.placement.as_batch((workload.batch,))
    require_step_room(model, workload, mesh)
    trainer = Trainer(network, workload.optimizer or model.optimizer)

    state = _first_state(trainer, settings)
    sources = [feed.train.images, feed.train.labels, feed.val.images, state.weights]
    folder = settings.run_dir / settings.folder_name(model.name, jax.tree.leaves(sources))
    state, rows = _resume(folder, trainer, state)
    yield from (EpochResult(**row, run_dir=str(folder)) for row in rows)
    if len(rows) == settings.epochs:
        return

    # One device's calibration says nothing of the links between several.
    calibration = local_calibration(progress) if mesh is None else None
    learner = Learner(trainer, feed, state, calibration)
    peak = settings.lr or USUAL_RATES[trainer.optimizer]
    while len(rows) < settings.epochs:
        result = _epoch(learner, feed, peak, [row["val_loss"] for row in rows], mesh, progress)
        rows.append(row_of(result))
        snapshot = learner.snapshot()
        if jax.process_index() == 0:
            checkpoints.save(folder, snapshot, rows)
        yield EpochResult(**rows[-1], run_dir=str(folder))


def _epoch(
    learner: Learner,
    feed: Feed,
    peak: float,
    val_losses: list[float],
    mesh: Mesh | None,
    progress: Progress,
) -> EpochResult:
    settings, epoch, steps = feed.settings, len(val_losses), feed.steps_an_epoch
    doing = f"Epoch {epoch + 1} of {settings.epochs}"
    if val_losses:
        doing += f" (validation loss {val_losses[-1]:.3g})"
    ledger = learner.ledger = Ledger()
    start, shown, losses = perf_counter(), 0.0, []
    for step, batch in enumerate(feed.training_batches(epoch)):
        if perf_counter() > shown + 0.5:
            progress(doing, epoch * steps + step, settings.epochs * steps)
            shown = perf_counter()
        now = epoch + step / steps
        rates = learning_rates(settings, peak, len(feed.model.layers), now, val_losses)
        losses.append(learner.step(batch, rates))
    train_loss = float(np.mean(jax.device_get(losses), dtype=float))
    val_loss, val_accuracy = learner.evaluate(feed.validation_batches())
    if not isfinite(train_loss + val_loss):
        raise FlopcountError(f"training diverged in epoch {epoch + 1}; try a rate below {peak:g}")
    return EpochResult(
        epoch=epoch + 1,
        train_loss=train_loss,
        val_loss=val_loss,
        val_accuracy=val_accuracy,
        frozen=learner.frozen,
        epoch_s=perf_counter() - start - ledger.predicting_s,
        compile_s=ledger.compile_s,
        predicted_s=None if mesh else ledger.predicted_s,
        predicted_compile_s=None if mesh else ledger.predicted_compile_s,
        name=feed.model.name,
        schedule=settings.schedule,
        epochs=settings.epochs,
        device=device_label(jax.local_devices()[0]),
        mesh=describe_mesh(mesh),
        assumptions=[
            f"It trains on {len(feed.train):,} samples and validates on {len(feed.val):,} others.",
            *mesh_assumptions(mesh),
        ],
    )


def _first_state(trainer: Trainer, settings: Settings) -> State:
    state = trainer.initial_state(settings.seed)
    if settings.init_from is None:
        return state
    head, encoder = state.weights.split({trainer.network.model.layers[-1].name})
    encoder = checkpoints.find(settings.init_from).restore(encoder, "weights/")
    return state._replace(weights=encoder.joined(head))


def _resume(folder: Path, trainer: Trainer, fresh: State) -> tuple[State, list[Row]]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"can't make the run's folder {folder}: {error.strerror}") from error
    found = checkpoints.latest(folder)
    if jax.process_count() > 1:
        _require_same_epoch(len(found.rows) if found else 0, folder)
    if found is None:
        return fresh, []
    if jax.process_index() == 0:
        checkpoints.write_log(folder, found.rows)
    active, _ = trainer.freeze(fresh, Weights({}, {}), found.rows[-1]["frozen"])
    return found.restore(fresh._replace(optimizer=active.optimizer)), found.rows


def _require_same_epoch(epoch: int, folder: Path) -> None:
    from jax.experimental.multihost_utils import process_allgather

    if len(set(process_allgather(epoch).tolist())) > 1:
        raise InputError(f"the hosts see different checkpoints in {folder}; they must share it")
