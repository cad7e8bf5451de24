"""The image kernels in PyTorch."""

from functools import partial

import jax
import numpy as np
import torch
from torch.nn import functional

from flopcount.kernels.augmentation import draw
from flopcount.kernels.registry import KERNELS


def torch_normalize(images, mean, std, max_value):
    return images.to(torch.float32).mul_(1 / (max_value * std)).sub_(mean / std)


def torch_crop(draws, images, padding):
    batch, height, width, _ = images.shape
    padded = functional.pad(images, (0, 0, *[padding] * 4))
    patches = padded.unfold(1, height, 1).unfold(2, width, 1).permute(0, 1, 2, 4, 5, 3)
    return patches[torch.arange(batch, device=images.device), draws[0], draws[1]]


def torch_flip(draws, images):
    return torch.where(draws[0].bool()[:, None, None, None], images.flip(2), images)


def torch_pad(images, multiple):
    rows, columns = -images.shape[1] % multiple, -images.shape[2] % multiple
    widths = (columns // 2, columns - columns // 2, rows // 2, rows - rows // 2)
    return functional.pad(images.permute(0, 3, 1, 2), widths, "reflect").permute(0, 2, 3, 1)


def torch_crop_to(images, size):
    top, left = (images.shape[1] - size[0]) // 2, (images.shape[2] - size[1]) // 2
    return images[:, top : top + size[0], left : left + size[1]].contiguous()


def torch_depth(depths):
    nearest, furthest = depths.amin((1, 2), keepdim=True), depths.amax((1, 2), keepdim=True)
    extent = furthest - nearest
    scaled = (nearest - depths[:, 2:30, 2:30]).div_(extent.where(extent > 0, 1)).add_(1)
    return scaled.flatten(1), extent.flatten() > 0.01


def torch_psnr(images, others):
    mse = (images - others).square_().mean((1, 2, 3))
    return mse, -10 * mse.log10()


# Batched and eager, which is far quicker than transforming one image at a time in a DataLoader.
TORCH = {
    "cifar_decode": lambda rows: rows.view(-1, 3, 32, 32).permute(0, 2, 3, 1).contiguous(),
    "normalize": torch_normalize,
    "random_crop": torch_crop,
    "random_flip": torch_flip,
    "augment": lambda draws, images, **statistics: torch_normalize(
        torch_flip(draws[2:], torch_crop(draws, images, 4)), **statistics
    ),
    "flatten_cast": lambda images: images.flatten(1).to(torch.float32),
    "pad_to_multiple": torch_pad,
    "crop_to": torch_crop_to,
    "depth_minmax": torch_depth,
    "psnr": torch_psnr,
}


def checked_peer(name, call, device="cpu", transform=lambda fn: fn):
    """The peers get their random draws for nothing, and must give the reference's result."""
    tensor = partial(torch.tensor, device=device)
    arguments = {key: tensor(array) for key, array in {**call.batched, **call.shared}.items()}
    if call.choices:
        draws = draw(call.arrays["key"], call.batch, call.choices)
        arguments["draws"] = [tensor(np.asarray(values)).long() for values in draws]
    run = partial(transform(TORCH[name]), **arguments, **call.static)

    results = map(jax.tree.leaves, (run(), KERNELS[name].bound_reference(call)()))
    for result, expected in zip(*results, strict=True):
        np.testing.assert_allclose(result.cpu().numpy(), expected, rtol=1e-4, atol=1e-4)
    return run
