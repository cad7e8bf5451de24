"""ResNets and ResNeXts as torchvision builds them, and CIFAR wide ResNets (arXiv 1605.07146)."""

from typing import NamedTuple

from flopcount.core.limits import MAX_WIDTH, within
from flopcount.models.spec import (
    BATCH_NORM,
    GLOBAL_POOL,
    RELU,
    Chain,
    Conv,
    Dense,
    Layer,
    Model,
    Pool,
    Residual,
)
from flopcount.models.zoo.densenet import units_per_block


class _Design(NamedTuple):
    blocks: tuple[int, ...]
    bottleneck: int = 0  # its width in the first stage; 0 for basic blocks
    groups: int = 1


IMAGENET = {
    "resnet18": _Design((2, 2, 2, 2)),
    "resnet34": _Design((3, 4, 6, 3)),
    "resnet50": _Design((3, 4, 6, 3), 64),
    "resnet101": _Design((3, 4, 23, 3), 64),
    "resnet152": _Design((3, 8, 36, 3), 64),
    "resnext50_32x4d": _Design((3, 4, 6, 3), 32 * 4, groups=32),
    "resnext101_32x8d": _Design((3, 4, 23, 3), 32 * 8, groups=32),
    "resnext101_64x4d": _Design((3, 4, 23, 3), 64 * 4, groups=64),
    "wide_resnet50_2": _Design((3, 4, 6, 3), 128),
    "wide_resnet101_2": _Design((3, 4, 23, 3), 128),
}


def resnet(name: str, image_size: int = 224, channels: int = 3, classes: int = 1000) -> Model:
    design = IMAGENET[name]
    stem = (Conv(64, 7, stride=2), BATCH_NORM, RELU, Pool("max", 3, 2, padding=1))
    layers, width = [Layer("stem", stem)], 64
    for stage, blocks in enumerate(design.blocks):
        features = (256 if design.bottleneck else 64) << stage
        for index in range(blocks):
            stride = 2 if stage and not index else 1
            if design.bottleneck:
                body = _bottleneck(design.bottleneck << stage, features, stride, design.groups)
            else:
                body = (Conv(features, 3, stride), BATCH_NORM, RELU, Conv(features, 3), BATCH_NORM)
            shortcut = (Conv(features, 1, stride), BATCH_NORM) if width != features else ()
            layers.append(Layer(f"stage{stage + 1}.{index}", (Residual(body, shortcut), RELU)))
            width = features
    head = Layer("head", (*GLOBAL_POOL, Dense(classes)))
    return Model(name, (image_size, image_size, channels), (*layers, head))


def _bottleneck(inner: int, features: int, stride: int, groups: int) -> Chain:
    return (
        *(Conv(inner, 1), BATCH_NORM, RELU),
        *(Conv(inner, 3, stride, groups), BATCH_NORM, RELU),
        *(Conv(features, 1), BATCH_NORM),
    )


def wide_resnet(
    depth: int, widen: int, image_size: int = 32, channels: int = 3, classes: int = 10
) -> Model:
    within("the widening factor", widen, 1, MAX_WIDTH)
    layers, width = [Layer("stem", (Conv(16, 3),))], 16
    for stage in range(3):
        features = 16 * widen << stage
        for index in range(units_per_block(depth, 6)):
            stride = 2 if stage and not index else 1
            convs = (Conv(features, 3, stride), BATCH_NORM, RELU, Conv(features, 3))
            body: Chain = (Residual((BATCH_NORM, RELU, *convs)),)
            if width != features:  # the projection shares the first activation
                body = (BATCH_NORM, RELU, Residual(convs, (Conv(features, 1, stride),)))
            layers.append(Layer(f"stage{stage + 1}.{index}", body))
            width = features
    head = Layer("head", (BATCH_NORM, RELU, *GLOBAL_POOL, Dense(classes)))
    return Model(f"wrn-{depth}-{widen}", (image_size, image_size, channels), (*layers, head))
