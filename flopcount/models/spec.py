"""The vocabulary in which architectures are described. Nothing here knows what anything costs.

Shapes leave out the batch. Images are (height, width, channels) and sequences (length, width).
"""

from dataclasses import dataclass
from typing import Literal

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Conv:
    features: int
    kernel: int
    stride: int = 1
    groups: int = 1
    bias: bool = False
    padded: bool = True  # by kernel // 2 on every side

    @property
    def padding(self) -> int:
        return self.kernel // 2 if self.padded else 0


@dataclass(frozen=True)
class ConvTranspose:
    """Enlarges an image ``stride`` times. Has a bias."""

    features: int
    kernel: int
    stride: int


@dataclass(frozen=True)
class Dense:
    features: int
    bias: bool = True


@dataclass(frozen=True)
class Norm:
    kind: Literal["batch", "layer", "rms"]


@dataclass(frozen=True)
class Activation:
    name: Literal["relu", "gelu", "silu"]


@dataclass(frozen=True)
class Pool:
    kind: Literal["max", "average"]
    window: int
    stride: int
    padding: int = 0


@dataclass(frozen=True)
class AdaptivePool:
    """Averages an image down, or repeats it up, to ``size`` pixels a side."""

    size: int


@dataclass(frozen=True)
class Reshape:
    shape: Shape  # one size may be -1


@dataclass(frozen=True)
class Residual:
    """body(x) + shortcut(x)"""

    body: "Chain"
    shortcut: "Chain" = ()


@dataclass(frozen=True)
class Concat:
    """x, with the channels of body(x) appended."""

    body: "Chain"


@dataclass(frozen=True)
class Gated:
    """gate(x) · value(x)"""

    gate: "Chain"
    value: "Chain"


@dataclass(frozen=True)
class Attention:
    """Self-attention with its query, key and value projections, but not the output's."""

    heads: int
    kv_heads: int
    head_dim: int
    bias: bool
    causal: bool = False
    rotary: bool = False


@dataclass(frozen=True)
class Embed:
    vocab: int
    width: int


@dataclass(frozen=True)
class TiedOutput:
    """Logits from the table of the Embed that opens the model."""

    vocab: int


@dataclass(frozen=True)
class Positions:
    """Adds the first rows of a learnt table."""

    length: int


@dataclass(frozen=True)
class ClassToken:
    """Puts a learnt token in front."""


@dataclass(frozen=True)
class FirstToken:
    """Keeps only the token in front."""


@dataclass(frozen=True)
class Latent:
    """Samples the Gaussian whose mean and scale are the two halves of the features."""


Node = (
    Conv
    | ConvTranspose
    | Dense
    | Norm
    | Activation
    | Pool
    | AdaptivePool
    | Reshape
    | Residual
    | Concat
    | Gated
    | Attention
    | Embed
    | TiedOutput
    | Positions
    | ClassToken
    | FirstToken
    | Latent
)
Chain = tuple[Node, ...]

BATCH_NORM = Norm("batch")
RELU = Activation("relu")
FLATTEN = Reshape((-1,))
GLOBAL_POOL = (AdaptivePool(1), FLATTEN)


@dataclass(frozen=True)
class Layer:
    """The unit that is named in reports, frozen, and recomputed."""

    name: str
    body: Chain


@dataclass(frozen=True)
class Model:
    name: str
    input_shape: Shape
    layers: tuple[Layer, ...]  # the last is the head
    task: Literal["classify", "language", "autoencode"] = "classify"
    optimizer: Literal["sgd", "adamw"] = "sgd"  # the usual one


def branches_in(model: Model) -> list[Residual]:
    return [node for layer in model.layers for node in layer.body if isinstance(node, Residual)]


def attentions_in(model: Model) -> list[Attention]:
    nodes = (node for branch in branches_in(model) for node in branch.body)
    return [node for node in nodes if isinstance(node, Attention)]
