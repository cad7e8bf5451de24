"""What ``flopcount count`` runs."""

from collections.abc import Callable
from typing import NamedTuple

from flopcount.core.cost import Cost
from flopcount.core.cost_tree import UNNAMED
from flopcount.core.fields import BATCH, choice, count
from flopcount.core.layer_counts import layer_counts
from flopcount.core.limits import MAX_SAMPLES
from flopcount.core.options import Command, option, required, switch
from flopcount.core.precisions import MODEL_PRECISIONS
from flopcount.core.rows import Progress, Row
from flopcount.core.workload import Workload
from flopcount.models.arithmetic.model_cost import layer_costs, model_cost
from flopcount.models.catalogue import load
from flopcount.targets.loading import is_function, traced
from flopcount.targets.options import MODE, TARGET, TARGET_HELP, Inputs, Sizes, Training

VIEWS: dict[str, Callable[[Cost], dict[str, Cost]]] = {
    "scope": Cost.by_scope,
    "phase": Cost.by_phase,
    "primitive": Cost.by_primitive,
    "dtype": Cost.by_dtype,
}


class _Counted(NamedTuple):
    cost: Cost
    about: Row
    params: dict[str, int] | None = None  # by layer


class CountCommand(Inputs, Training, Command):
    example = "flopcount count resnet50 --mode train --batch 64 --by scope"
    target = required(TARGET, TARGET_HELP)
    mode = option(MODE, "of a model", "infer")
    batch = option(BATCH, "samples in a model's step", "1")
    precision = option(choice(MODEL_PRECISIONS, "precision"), "of a model", "fp32")
    by = option(choice(VIEWS, "grouping"), "one row for each of these (one row in all)")
    strict = switch("fail if anything is unknown or has to be assumed")
    while_trips = option(
        count(MAX_SAMPLES, low=0),
        "trips of a loop whose length depends on the data (1, with a warning)",
    )

    def run(self, progress: Progress) -> list[Row]:
        cost, about, params = (_function if is_function(self.target) else _model)(self)
        if self.by is None:
            whole = _amounts(cost, params and sum(params.values()), cost.peak_memory_bytes)
            return [{"name": about["name"], **whole, **about, "layer_counts": layer_counts(cost)}]
        about["target"] = about.pop("name")
        by_layer = params if params and self.by == "scope" else {}
        return [
            {"name": name or UNNAMED, **_amounts(part, by_layer.get(name)), "by": self.by, **about}
            for name, part in (VIEWS[self.by](cost) or {"": cost}).items()
        ]


def _amounts(cost: Cost, params: object, peak_memory_bytes: int | None = None) -> Row:
    return {
        "params": params,
        "matmul_flops": cost.matmul_flops,
        "flops": cost.flops,
        "bytes": cost.bytes,
        "peak_memory_bytes": peak_memory_bytes,
        "transcendentals": cost.transcendentals,
        "collective_bytes": cost.collective_bytes,
    }


def _model(request: CountCommand) -> _Counted:
    model = load(str(request.target), **request.sizes)
    request.refuse(["arg", "while_trips"], f"is for functions, not {request.target}")
    workload = Workload(request.mode, **request.given("batch", "precision", *Training.declared))
    if not workload.training:
        request.refuse(Training.declared, "needs --mode train")
    costs = layer_costs(model, workload)
    about = {
        "name": model.name,
        "method": "analytic",
        **{
            key: getattr(workload, key)
            for key in ("mode", "batch", "precision", *Training.declared)
        },
        "optimizer": (workload.optimizer or model.optimizer) if workload.training else None,
        "input_shape": list(model.input_shape),
        "classes": request.sizes.get("classes"),
    }
    params = {layer.name: cost.params for layer, cost in zip(model.layers, costs, strict=True)}
    return _Counted(model_cost(model, workload), about, params)


def _function(request: CountCommand) -> _Counted:
    request.refuse(
        ["batch", "mode", "precision", *Training.declared, *Sizes.declared],
        f"is for models; {request.target} is counted as it is written, on its own inputs",
    )
    _, cost, doubts = traced(request.target, request.arg, request.while_trips, request.strict)
    about = {
        "name": str(request.target),
        "method": "traced",
        "args": " ".join(request.arg) or None,
        "unknown": list(cost.unknown),
        "assumptions": list(cost.assumptions),
        "warnings": doubts,
    }
    return _Counted(cost, about)
