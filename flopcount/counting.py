"""What ``flopcount count`` runs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from flopcount.core.cost import Cost
from flopcount.core.cost_tree import UNNAMED
from flopcount.core.errors import InputError
from flopcount.core.layer_counts import layer_counts
from flopcount.core.rows import Row
from flopcount.core.workload import Workload
from flopcount.models.arithmetic.model_cost import layer_costs, model_cost
from flopcount.models.catalogue import load
from flopcount.targets.loading import is_function, load_function
from flopcount.targets.user_code import running

VIEWS: dict[str, Callable[[Cost], dict[str, Cost]]] = {
    "scope": Cost.by_scope,
    "phase": Cost.by_phase,
    "primitive": Cost.by_primitive,
    "dtype": Cost.by_dtype,
}
_TRAINING_ONLY = ("optimizer", "remat", "frozen")


class Request(NamedTuple):
    """``workload`` and ``sizes`` hold only the options that were given."""

    workload: Mapping[str, Any]
    sizes: Mapping[str, int]
    arg_specs: Sequence[str] = ()
    while_trips: int | None = None
    strict: bool = False


class _Counted(NamedTuple):
    cost: Cost
    about: Row
    params: dict[str, int] | None = None  # by layer


def count_target(target: str, request: Request, by: str | None = None) -> list[Row]:
    """One row for the target, or with ``by`` one for each part of it."""
    cost, about, params = (_function if is_function(target) else _model)(target, request)
    if by is None:
        whole = _amounts(cost, params and sum(params.values()), cost.peak_memory_bytes)
        return [{"name": about["name"], **whole, **about, "layer_counts": layer_counts(cost)}]
    about["target"] = about.pop("name")
    by_layer = params if params and by == "scope" else {}
    return [
        {"name": name or UNNAMED, **_amounts(part, by_layer.get(name)), "by": by, **about}
        for name, part in (VIEWS[by](cost) or {"": cost}).items()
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


def _model(target: str, request: Request) -> _Counted:
    model = load(target, **request.sizes)
    if request.arg_specs or request.while_trips is not None:
        _refuse("arg" if request.arg_specs else "while_trips", f"is for functions, not {target}")
    workload = Workload(**{"mode": "infer", **request.workload})
    for option in _TRAINING_ONLY:
        if option in request.workload and not workload.training:
            _refuse(option, "needs --mode train")
    costs = layer_costs(model, workload)
    about = {
        "name": model.name,
        "method": "analytic",
        **asdict(workload),
        "optimizer": (workload.optimizer or model.optimizer) if workload.training else None,
        "input_shape": list(model.input_shape),
        "classes": request.sizes.get("classes"),
    }
    params = {layer.name: cost.params for layer, cost in zip(model.layers, costs, strict=True)}
    return _Counted(model_cost(model, workload), about, params)


def _function(target: str, request: Request) -> _Counted:
    for option in (*request.workload, *request.sizes):
        _refuse(option, f"is for models; {target} is counted as it is written, on its own inputs")
    name, fn, args = load_function(target, request.arg_specs)

    from flopcount.trace.counter import count_quietly

    with running(name):
        cost, doubts = count_quietly(fn, args, request.while_trips, request.strict)
    about = {
        "name": name,
        "method": "traced",
        "args": " ".join(request.arg_specs) or None,
        "unknown": list(cost.unknown),
        "assumptions": list(cost.assumptions),
        "warnings": doubts,
    }
    return _Counted(cost, about)


def _refuse(option: str, why: str) -> None:
    raise InputError(f"--{option.replace('_', '-')} {why}")
