"""DenseNets (Huang, Liu, van der Maaten and Weinberger, arXiv 1608.06993)."""

from collections.abc import Sequence

from flopcount.core.errors import InputError
from flopcount.core.limits import MAX_LAYERS, MAX_WIDTH, within
from flopcount.models.spec import (
    BATCH_NORM,
    GLOBAL_POOL,
    RELU,
    Chain,
    Concat,
    Conv,
    Dense,
    Layer,
    Model,
    Pool,
)

# Growth rate and the layers in each block.
IMAGENET = {
    "densenet121": (32, (6, 12, 24, 16)),
    "densenet161": (48, (6, 12, 36, 24)),
    "densenet169": (32, (6, 12, 32, 32)),
    "densenet201": (32, (6, 12, 48, 32)),
}


def densenet_bc(
    depth: int, growth: int, image_size: int = 32, channels: int = 3, classes: int = 10
) -> Model:
    """The CIFAR network with bottlenecks and compression."""
    within("growth", growth, 1, MAX_WIDTH)
    blocks = [units_per_block(depth, 6)] * 3
    stem = (Conv(2 * growth, 3),)
    layers = _layers(stem, 2 * growth, _bottleneck(growth), growth, blocks, 2, classes)
    return Model(f"densenet-bc-{depth}-{growth}", (image_size, image_size, channels), layers)


def densenet_plain(
    depth: int, growth: int, image_size: int = 32, channels: int = 3, classes: int = 10
) -> Model:
    within("growth", growth, 1, MAX_WIDTH)
    blocks = [units_per_block(depth, 3)] * 3
    unit = (BATCH_NORM, RELU, Conv(growth, 3))
    layers = _layers((Conv(16, 3),), 16, unit, growth, blocks, 1, classes)
    return Model(f"densenet-{depth}-{growth}", (image_size, image_size, channels), layers)


def densenet_imagenet(
    name: str, image_size: int = 224, channels: int = 3, classes: int = 1000
) -> Model:
    growth, blocks = IMAGENET[name]
    stem = (Conv(2 * growth, 7, stride=2), BATCH_NORM, RELU, Pool("max", 3, 2, padding=1))
    layers = _layers(stem, 2 * growth, _bottleneck(growth), growth, blocks, 2, classes)
    return Model(name, (image_size, image_size, channels), layers)


def units_per_block(depth: int, step: int) -> int:
    """n, for a three-block CIFAR network whose depth is step·n + 4."""
    within("depth", depth, 1, MAX_LAYERS)
    n, rest = divmod(depth - 4, step)
    if n < 1 or rest:
        below = step * min(max(n, 1), (MAX_LAYERS - 4) // step - 1) + 4
        raise InputError(
            f"depth must be {step}n + 4, and {depth} isn't: "
            f"the nearest are {below} and {below + step}"
        )
    return n


def _bottleneck(growth: int) -> Chain:
    return (BATCH_NORM, RELU, Conv(4 * growth, 1), BATCH_NORM, RELU, Conv(growth, 3))


def _layers(
    stem: Chain,
    width: int,
    unit: Chain,
    growth: int,
    blocks: Sequence[int],
    compression: int,
    classes: int,
) -> tuple[Layer, ...]:
    layers = [Layer("stem", stem)]
    for block, units in enumerate(blocks, 1):
        layers += [Layer(f"block{block}.{i}", (Concat(unit),)) for i in range(units)]
        width += units * growth
        if block < len(blocks):
            width //= compression
            transition = (BATCH_NORM, RELU, Conv(width, 1), Pool("average", 2, 2))
            layers.append(Layer(f"transition{block}", transition))
    return (*layers, Layer("head", (BATCH_NORM, RELU, *GLOBAL_POOL, Dense(classes))))
