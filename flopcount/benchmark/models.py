"""A zoo model's or a configuration's step as a job."""

import jax

from flopcount.benchmark.benchmark import Inputs, Job, Request, counted
from flopcount.core.errors import InputError
from flopcount.core.workload import Workload
from flopcount.models.arithmetic.model_cost import model_cost
from flopcount.models.spec import Model
from flopcount.networks.cluster import describe_mesh, mesh_assumptions
from flopcount.networks.steps import build_step
from flopcount.targets.batches import sample_batch
from flopcount.targets.capacity import (
    device_memory,
    largest_batch,
    require_step_room,
)
from flopcount.timing.compiling import lower

_LARGEST_DEFAULT_BATCH = 128
# Work for a step of about a second on a few cores, or of a few hundredths on an accelerator.
_DEFAULT_STEP_FLOPS = {"cpu": 10**11}
_DEFAULT_ACCELERATOR_STEP_FLOPS = 10**13


def default_batch(model: Model, request: Request) -> int:
    """The largest power of two that fits a device and keeps a step short, for each device."""
    most_flops = _DEFAULT_STEP_FLOPS.get(jax.default_backend(), _DEFAULT_ACCELERATOR_STEP_FLOPS)
    memory = device_memory()

    def acceptable(batch: int) -> bool:
        cost = model_cost(model, Workload(batch=batch, **request.workload))
        return cost.matmul_flops <= most_flops and memory.holds(cost.peak_memory_bytes)

    devices = request.mesh.size if request.mesh else 1
    return devices * (largest_batch(_LARGEST_DEFAULT_BATCH, acceptable) or 1)


def image_shape(model: Model) -> tuple[int, int, int] | None:
    match model.input_shape:
        case (height, width, channels):
            return height, width, channels
    return None


def model_job(model: Model, batch: int, request: Request) -> Job:
    workload = Workload(batch=batch, **request.workload)
    require_step_room(model, workload, request.mesh)
    shape, dataset = image_shape(model), request.dataset
    if dataset and not shape:
        raise InputError(f"--data holds images, and {model.name} takes tokens")
    step = build_step(model, workload, request.mesh)

    def inputs() -> Inputs:
        args = step.make_args(sample_batch(dataset.main, model, batch) if dataset else None)
        sent = args[2] if workload.training else args[1]
        return Inputs(args, None if request.mesh else jax.device_get(sent))

    training = {
        "optimizer": workload.optimizer or model.optimizer,
        "remat": workload.remat,
        "frozen": workload.frozen,
    }
    return Job(
        model.name,
        "model",
        batch,
        step.fn,
        lambda: counted(step.fn, *step.abstract_args),
        inputs,
        {
            "mode": workload.mode,
            "precision": workload.precision,
            **(training if workload.training else {}),
            "image_size" if shape else "seq_len": model.input_shape[0],
            "classes": request.sizes.get("classes"),
            "data": request.data_name,
            "mesh": describe_mesh(request.mesh),
        },
        mesh_assumptions(request.mesh),
        donate_argnums=step.donate_argnums,
        lower=lambda: lower(step.jitted(), step.abstract_args),
    )
