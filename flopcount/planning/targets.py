"""The targets of scenarios, each built or traced once."""

from collections.abc import Sequence
from typing import Any

from flopcount.core.errors import InputError
from flopcount.planning.scenario import Scenario, ShapeColumns
from flopcount.planning.target import MODEL_COLUMNS, Target, TracedTarget, zoo_target
from flopcount.targets.loading import is_function, load_function
from flopcount.targets.user_code import running

_WRITTEN_IN_THE_FUNCTION = ("precision", "optimizer", "remat", "attention", "layout")


class Targets:
    def __init__(self) -> None:
        self._known: dict[tuple[object, ...], Target] = {}

    def of(self, scenario: Scenario) -> Target:
        traced = is_function(scenario.model or "")
        if traced:
            _check_for_function(scenario)
        key = (*(str(getattr(scenario, name)) for name in MODEL_COLUMNS), traced and scenario.mode)
        if key not in self._known:
            self._known[key] = _traced(scenario) if traced else zoo_target(scenario)
        return self._known[key]


def _check_for_function(scenario: Scenario) -> None:
    for axis in ("fsdp", "tp", "pp", "cp"):
        if (getattr(scenario, axis) or 1) > 1:
            raise InputError(
                f"{axis} can't be modelled for a function, which can run on one device or as "
                "data-parallel replicas; for other layouts, plan a zoo model or a config.json"
            )
    columns = (*_WRITTEN_IN_THE_FUNCTION, "image_size", "classes", *ShapeColumns.declared)
    for column in scenario.given(*columns):
        raise InputError(f"{column} is for models; {scenario.model} is planned as it is written")
    if scenario.stack != "jax":
        raise InputError(f"a JAX function can't run on the stack {scenario.stack}")


def _traced(scenario: Scenario) -> TracedTarget:
    name, fn, args = load_function(scenario.model or "", scenario.arg)

    from flopcount.trace.counter import count_quietly

    with running(name):
        cost, warnings = count_quietly(fn, args, while_trips=None, strict=False)
    if cost.collective_bytes:
        raise InputError(f"{name} already spans several devices; plan the step of a single one")
    training = "backward" in cost.by_phase()
    if training and scenario.mode == "infer":
        raise InputError(f"{name} has a backward pass, so its mode can't be infer")
    if not training and scenario.mode == "train":
        warnings.append(
            f"{name} has no backward pass, so this is a plan for inference. To plan training, "
            "give the whole step, with its gradient; otherwise add --mode infer."
        )
    weights, data = _weights_and_data(args)
    params = sum(array.size for array in weights)
    weight_bytes = sum(array.size * array.dtype.itemsize for array in weights)
    if scenario.params:
        params, weight_bytes = scenario.params, 4 * scenario.params
    samples = data[-1].shape[0] if data else 1
    return TracedTarget(
        name, cost, params, weight_bytes, samples, scenario.seq_len, training, tuple(warnings)
    )


def _weights_and_data(args: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """By JAX's custom, weights are named ``params`` or come first, and the batch comes later."""
    import jax

    arrays = [
        (path[0].idx, jax.tree_util.keystr(path), leaf)
        for path, leaf in jax.tree.leaves_with_path(tuple(args))
        if getattr(leaf, "ndim", 0) and leaf.size and str(leaf.dtype) != "uint32"  # an old PRNG key
    ]
    real = [each for each in arrays if jax.numpy.issubdtype(each[2].dtype, jax.numpy.inexact)]
    first = [(path, leaf) for at, path, leaf in real if at == 0 and "opt" not in path]
    named = [leaf for path, leaf in first if "params" in path]
    weights = named or [leaf for _, leaf in first]
    later = [leaf for at, _, leaf in arrays if at > 0 or len(args) == 1]
    shapes = {array.shape for array in weights}  # which the optimiser's state shares
    return weights, [leaf for leaf in later if leaf.shape not in shapes] or later
