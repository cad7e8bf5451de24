"""The result of `train`."""

from flopcount.core.result import Result


class EpochResult(Result):
    epoch: int
    train_loss: float
    val_loss: float
    val_accuracy: float | None
    frozen: int
    epoch_s: float
    compile_s: float
    predicted_s: float | None
    predicted_compile_s: float | None
    name: str
    schedule: str
    epochs: int
    device: str
    mesh: str | None
    run_dir: str | None = None  # which a checkpoint leaves out, as its folder may move
