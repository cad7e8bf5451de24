"""How a model is run."""

from dataclasses import dataclass

from flopcount.core.errors import InputError

MESH_AXES = ("data", "fsdp")  # over which a step can be run
MODES = ("infer", "train")
OPTIMIZERS = ("sgd", "adamw")
# What the backward pass recomputes in each layer but the head: nothing, everything but the
# outputs of dense layers, or everything.
REMATS = ("none", "selective", "full")


@dataclass(frozen=True)
class Workload:
    mode: str = "train"
    batch: int = 1
    precision: str = "fp32"
    optimizer: str | None = None  # None is the model's usual one
    remat: str = "none"
    frozen: int = 0  # leading layers that don't train
    flash: bool = False  # attention is one fused kernel, whose scores never reach memory
    on_tpu: bool = False  # whose compiler fuses more, and so holds less
    stack: str = "jax"

    @property
    def training(self) -> bool:
        return self.mode == "train"

    def first_active(self, layers: int) -> int:
        """The index of the first layer that trains, in a model with that many."""
        if not self.training:
            return layers
        if self.frozen >= layers:
            raise InputError(
                f"can't freeze {self.frozen} of {layers} layers: at least the head must train"
            )
        return self.frozen
