"""VGG (Simonyan and Zisserman, arXiv 1409.1556), as torchvision builds it, without dropout."""

from flopcount.models.spec import (
    BATCH_NORM,
    FLATTEN,
    RELU,
    AdaptivePool,
    Conv,
    Dense,
    Layer,
    Model,
    Pool,
)

_WIDTHS = (64, 128, 256, 512, 512)
_CONVOLUTIONS = {
    "vgg11": (1, 1, 2, 2, 2),
    "vgg13": (2, 2, 2, 2, 2),
    "vgg16": (2, 2, 3, 3, 3),
    "vgg19": (2, 2, 4, 4, 4),
}
NAMES = [name + suffix for name in _CONVOLUTIONS for suffix in ("", "_bn")]


def vgg(name: str, image_size: int = 224, channels: int = 3, classes: int = 1000) -> Model:
    norm = (BATCH_NORM,) if name.endswith("_bn") else ()
    layers = []
    for stage, count in enumerate(_CONVOLUTIONS[name.removesuffix("_bn")]):
        for index in range(1, count + 1):
            pool = (Pool("max", 2, 2),) if index == count else ()
            body = (Conv(_WIDTHS[stage], 3, bias=True), *norm, RELU, *pool)
            layers.append(Layer(f"conv{stage + 1}_{index}", body))
    layers += [
        Layer("fc6", (AdaptivePool(7), FLATTEN, Dense(4096), RELU)),
        Layer("fc7", (Dense(4096), RELU)),
        Layer("head", (Dense(classes),)),
    ]
    return Model(name, (image_size, image_size, channels), tuple(layers))
