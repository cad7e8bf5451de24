"""Every kernel with its reference, its benchmark arguments and its cost in closed form.

A new kernel is its function, its reference and one entry here. Costs are for one item, as FLOPs
and bytes. A comparison or a transcendental is one FLOP; moving and converting values is none.
"""

import math

import numpy as np

from flopcount import kernels
from flopcount.data.arrays import channel_statistics
from flopcount.data.dataset import Array
from flopcount.data.fitting import fit_images
from flopcount.kernels import references
from flopcount.kernels.augmentation import AUGMENT_CHOICES, AUGMENT_PADDING
from flopcount.kernels.kernel import Kernel, KernelCall, Samples, bytes_in, values_in

_FLOAT = 4  # bytes
_LATENTS, _LEVELS, _PAIRS = 256, 32, 256
_STATISTICS_FROM = 256  # images


def _images(samples: Samples) -> dict[str, Array]:
    return {"images": samples.images}


def _statistics(samples: Samples) -> dict[str, Array]:
    mean, std = channel_statistics(samples.source[:_STATISTICS_FROM])
    values = {"mean": mean, "std": np.where(std > 0, std, 1), "max_value": samples.source.max_value}
    return {name: np.asarray(value, np.float32) for name, value in values.items()}


def _on_unit_scale(samples: Samples) -> Array:
    return samples.images / np.float32(samples.source.max_value)


def _noise(samples: Samples, width: int, seed: int = 0) -> Array:
    return np.random.default_rng(seed).standard_normal((samples.batch, width), np.float32)


def _planes(samples: Samples) -> KernelCall:
    images = fit_images(samples.images, (32, 32, 3))
    return KernelCall({"rows": images.transpose(0, 3, 1, 2).reshape(len(images), -1)})


def _labels(samples: Samples) -> KernelCall:
    labels = samples.source.labels
    labels = np.arange(samples.classes, dtype=np.int32) if labels is None else labels
    return KernelCall({"labels": samples.take(labels)}, static={"classes": samples.classes})


def _depths(samples: Samples) -> KernelCall:
    depths = fit_images(samples.images, (32, 32, 1))
    return KernelCall({"depths": depths / np.float32(samples.source.max_value)})


def _pairs(samples: Samples) -> KernelCall:
    images = _on_unit_scale(samples)
    return KernelCall({"images": images, "others": np.round(images * 15) / 15})  # against four bits


def _padding(samples: Samples) -> KernelCall:
    """To the first multiple that the images aren't already, or the kernel would be a copy."""
    sides = samples.source.images.shape[1:3]
    multiple = next(m for m in (16, 12, 10, max(sides) + 1) if any(side % m for side in sides))
    return KernelCall(_images(samples), static={"multiple": multiple})


def _cropping(samples: Samples) -> KernelCall:
    size = tuple(side - side // 8 for side in samples.source.images.shape[1:3])
    return KernelCall(_images(samples), static={"size": size})


def _moved(call: KernelCall) -> tuple[int, int]:
    return 0, 2 * bytes_in(call.first)


def _scaled(call: KernelCall) -> tuple[int, int]:
    return 2 * values_in(call.first), bytes_in(call.first) + _FLOAT * values_in(call.first)


def _pixel_bytes(call: KernelCall) -> int:
    return int(call.first.shape[3] * call.first.dtype.itemsize)


def _padded(call: KernelCall) -> tuple[int, int]:
    multiple = call.static["multiple"]
    pixels = math.prod(side + -side % multiple for side in call.first.shape[1:3])
    return 0, bytes_in(call.first) + pixels * _pixel_bytes(call)


_ENTRIES = (
    Kernel(
        kernels.cifar_decode,
        references.cifar_decode,
        "rows of 3,072 bytes, one colour plane after another, to NHWC",
        _planes,
        _moved,
    ),
    Kernel(
        kernels.normalize,
        references.normalize,
        "(x/max − mean)/std per channel",
        lambda samples: KernelCall(_images(samples), _statistics(samples)),
        _scaled,
    ),
    Kernel(
        kernels.random_crop,
        references.random_crop,
        "a patch at a random offset, after zero padding",
        lambda samples: KernelCall(
            _images(samples), static={"padding": AUGMENT_PADDING}, choices=AUGMENT_CHOICES[:2]
        ),
        _moved,
    ),
    Kernel(
        kernels.random_flip,
        references.random_flip,
        "left to right, with probability ½",
        lambda samples: KernelCall(_images(samples), choices=(2,)),
        _moved,
    ),
    Kernel(
        kernels.augment,
        references.augment,
        "pad by 4, crop, flip and normalise, fused",
        lambda samples: KernelCall(_images(samples), _statistics(samples), choices=AUGMENT_CHOICES),
        _scaled,
    ),
    Kernel(
        kernels.one_hot,
        references.one_hot,
        "labels to rows, for a stated number of classes",
        _labels,
        lambda call: (call.static["classes"], 4 + _FLOAT * call.static["classes"]),
    ),
    Kernel(
        kernels.flatten_cast,
        references.flatten_cast,
        "images to float32 vectors",
        lambda samples: KernelCall(_images(samples)),
        lambda call: (0, _scaled(call)[1]),
    ),
    Kernel(
        kernels.pad_to_multiple,
        references.pad_to_multiple,
        "reflect-pad height and width to a multiple",
        _padding,
        _padded,
    ),
    Kernel(
        kernels.crop_to,
        references.crop_to,
        "the central crop that undoes pad_to_multiple",
        _cropping,
        lambda call: (0, 2 * math.prod(call.static["size"]) * _pixel_bytes(call)),
    ),
    Kernel(
        kernels.depth_minmax,
        references.depth_minmax,
        "Dex-Net's depth images scaled, cropped, inverted and flattened",
        _depths,
        # The least and the greatest of 32×32, then subtract, divide and invert 28×28.
        lambda _: (2 * 32**2 + 3 * 28**2, _FLOAT * (32**2 + 28**2) + 1),
    ),
    Kernel(
        kernels.psnr,
        references.psnr,
        "MSE and PSNR of image pairs",
        _pairs,
        lambda call: (3 * values_in(call.first), 2 * bytes_in(call.first) + 2 * _FLOAT),
    ),
    Kernel(
        kernels.gaussian_head,
        references.gaussian_head,
        "features to a mean and a softplus scale",
        lambda samples: KernelCall({"features": _noise(samples, 2 * _LATENTS)}),
        # The shift, and softplus as max(s, 0) + log1p(exp(−|s|)).
        lambda call: (7 * values_in(call.first) // 2, 2 * bytes_in(call.first)),
        reads_data=False,
    ),
    Kernel(
        kernels.gaussian_rate_distortion,
        references.gaussian_rate_distortion,
        "reverse water-filling at a range of levels",
        lambda samples: KernelCall(
            {"variances": np.exp(_noise(samples, _LATENTS))},
            {"levels": np.geomspace(0.01, 1, _LEVELS, dtype=np.float32)},
        ),
        # A logarithm of each variance; then at each level subtract, max, add, min and add.
        lambda _: (_LATENTS * (1 + 5 * _LEVELS), _FLOAT * (_LATENTS + 2 * _LEVELS)),
        reads_data=False,
    ),
    Kernel(
        kernels.xi_samples,
        references.xi_samples,
        "samples of a rate-distortion lower bound",
        lambda samples: KernelCall(
            {"u": _noise(samples, 2 * _PAIRS), "c": _noise(samples, 2 * _PAIRS, 1)}
        ),
        # Max, subtract, exp and add over the first M; exp and four subtractions over the last.
        # The first half of u is never read.
        lambda _: (9 * _PAIRS, _FLOAT * 4 * _PAIRS),
        reads_data=False,
    ),
)

KERNELS = {kernel.name: kernel for kernel in _ENTRIES}
