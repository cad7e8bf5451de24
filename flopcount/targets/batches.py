"""A dataset's samples as the batches that a zoo model takes."""

from typing import Any

import numpy as np

from flopcount.core.errors import InputError
from flopcount.core.workload import Workload
from flopcount.data.dataset import Split
from flopcount.data.fitting import fit_images
from flopcount.data.selection import first_batch
from flopcount.models.arithmetic.model_cost import layer_costs
from flopcount.models.spec import Model
from flopcount.networks.network import Batch


def sample_batch(split: Split, model: Model, size: int) -> Batch:
    """The first samples, to time a step on: labels that the model lacks are wrapped round."""
    if model.task == "language":
        raise InputError(f"{model.name} takes tokens, and the data is images")
    chosen = first_batch(split, size)
    height, width, channels = model.input_shape
    images: Any = fit_images(chosen.images, (height, width, channels)) / np.float32(split.max_value)
    if model.task == "autoencode":
        return Batch(images, images)
    (classes,) = layer_costs(model, Workload("infer"))[-1].output_shape
    labels: Any = np.zeros(size, np.int32) if chosen.labels is None else chosen.labels % classes
    return Batch(images, labels)
