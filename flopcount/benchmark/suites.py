"""From TARGETs to jobs. Whatever is wrong with any of them shows before the first is timed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import jax

from flopcount.benchmark.benchmark import Job, Request
from flopcount.benchmark.functions import function_job, is_batched, with_batch
from flopcount.benchmark.kernels import DEFAULT_BATCH, Shape, kernel_job
from flopcount.benchmark.models import default_batch, image_shape, model_job
from flopcount.core.errors import InputError
from flopcount.core.limits import MAX_BATCH, MAX_SWEEP_ROWS, within
from flopcount.core.names import fold, suggestion
from flopcount.kernels.registry import KERNELS
from flopcount.models import catalogue
from flopcount.models.spec import Model
from flopcount.targets.loading import is_function, load_function

COLLECTIVES = "collectives"

_STEPS = ("mlp", "densenet-bc-40-12", "resnet18", "vit_s_16", "gpt2")
_CPU_SEQ_LEN = 128  # one sequence of GPT-2's own 1,024 tokens is ten seconds' work for a few cores
_DEFAULT_FUNCTION_BATCH = 32
_TRAINING_OPTIONS = ("optimizer", "remat", "frozen")


def _kernel_suite(request: Request) -> Iterator[Job]:
    for name in KERNELS:
        yield from _kernel_jobs(name, request, request.batches)


def _step_suite(request: Request) -> Iterator[Job]:
    if jax.default_backend() == "cpu":
        request = replace(request, sizes={"seq_len": _CPU_SEQ_LEN, **request.sizes})
    for name in _STEPS:
        model = _load(name, request)
        if image_shape(model) or not request.dataset:
            yield from _model_jobs(model, request)


SUITES: dict[str, Callable[[Request], Iterator[Job]]] = {
    "kernels": _kernel_suite,
    "steps": _step_suite,
    COLLECTIVES: lambda request: iter(()),  # which are no jobs: they have rows of their own
}


def plan(targets: Sequence[str], request: Request) -> tuple[list[Job], list[Job]]:
    """The jobs of the kernels that were named, which make a pipeline, and all the others."""
    for batch in request.batches:
        within("batch", batch, 1, MAX_BATCH)
    within("the number of rows", len(targets) * len(request.batches), 0, MAX_SWEEP_ROWS)
    within("--max-time", request.max_time_s, 0, 86_400)
    kinds = {target: _kind(target) for target in targets}
    _refuse_idle_options(kinds, request)

    others: list[Job] = []
    shapes: list[Shape | None] = []
    for target, kind in kinds.items():
        if kind == "suite":
            others += SUITES[fold(target)](request)
        elif kind == "function":
            others += _function_jobs(target, request)
        elif kind == "model":
            model = _load(target, request)
            others += _model_jobs(model, request)
            shapes.append(image_shape(model))

    # Kernels that feed one model prepare its batch, at its image size.
    shape = shapes[0] if len(set(shapes)) == 1 else None
    fed = dict.fromkeys(job.batch for job in others if job.batch and job.kind != "kernel")
    named = dict.fromkeys(fold(target) for target, kind in kinds.items() if kind == "kernel")
    batches = request.batches or list(fed)
    return [job for name in named for job in _kernel_jobs(name, request, batches, shape)], others


def _kind(target: str) -> str:
    if fold(target) in SUITES:
        return "suite"
    if fold(target) in KERNELS:
        return "kernel"
    if is_function(target):
        return "function"
    try:
        catalogue.options_of(target)
    except InputError as error:
        if not str(error).startswith("unknown model"):
            raise
        near = suggestion(target, [*SUITES, *KERNELS, *catalogue.MODELS])
        hint = near or "; see flopcount list kernels and flopcount list models"
        raise InputError(f"unknown kernel, suite or model {target!r}{hint}") from error
    return "model"


def _refuse_idle_options(kinds: dict[str, str], request: Request) -> None:
    """An option that no target takes would otherwise look as if it had been measured."""
    names = set(map(fold, kinds))
    for target, kind in kinds.items():
        if request.mesh and kind != "model" and fold(target) not in ("steps", COLLECTIVES):
            raise InputError(f"--mesh applies to models and collectives, and not to {target}")
    if request.mesh and request.by_scope:
        raise InputError("--by scope profiles one device, and can't be used with --mesh")
    models = [target for target, kind in kinds.items() if kind == "model"]
    models += _STEPS if "steps" in names else ()
    taken = {option for model in models for option in catalogue.options_of(model)}
    taken |= set(request.workload) if models else set()
    taken |= {"image_size", "classes"} if names & {"kernels", *KERNELS} else set()
    taken |= {"arg"} if "function" in kinds.values() else set()
    for option in (*request.workload, *request.sizes, *["arg"] * bool(request.arg_specs)):
        if option not in taken:
            raise InputError(f"--{option.replace('_', '-')} doesn't apply to {' or '.join(kinds)}")
        if option in _TRAINING_OPTIONS and request.workload.get("mode") == "infer":
            raise InputError(f"--{option} applies only to training, not to --mode infer")


def _load(target: str, request: Request) -> Model:
    takes = catalogue.options_of(target)
    return catalogue.load(target, **{key: n for key, n in request.sizes.items() if key in takes})


def _kernel_jobs(
    name: str, request: Request, batches: Sequence[int], shape: Shape | None = None
) -> list[Job]:
    return [
        kernel_job(KERNELS[name], batch, request, shape) for batch in batches or [DEFAULT_BATCH]
    ]


def _model_jobs(model: Model, request: Request) -> list[Job]:
    batches = request.batches or [default_batch(model, request)]
    return [model_job(model, batch, request) for batch in batches]


def _function_jobs(text: str, request: Request) -> list[Job]:
    target = load_function(text, [with_batch(spec, 1) for spec in request.arg_specs])
    default = _DEFAULT_FUNCTION_BATCH if any(map(is_batched, request.arg_specs)) else None
    batches: Sequence[int | None] = request.batches or [default]
    return [function_job(target, batch, request) for batch in batches]
