"""The targets of scenarios, each built or traced once."""

from collections.abc import Hashable
from dataclasses import replace

from flopcount.core.errors import InputError
from flopcount.core.names import fold
from flopcount.models.catalogue import load
from flopcount.models.spec import Model
from flopcount.models.zoo.decoder import DecoderShape, decoder
from flopcount.planning.scenario import Scenario, ShapeColumns
from flopcount.targets.loading import Function, is_function
from flopcount.targets.target import FunctionTarget, ModelTarget, Target

_WRITTEN_IN_THE_FUNCTION = ("precision", "optimizer", "remat", "attention", "layout")


class Targets:
    def __init__(self) -> None:
        self._models: dict[Hashable, ModelTarget] = {}
        self._functions: dict[Hashable, FunctionTarget] = {}

    def of(self, scenario: Scenario) -> tuple[Scenario, Target]:
        """The scenario comes back with the columns that its target settles."""
        if scenario.model and is_function(scenario.model):
            function = self._function(scenario.model, scenario)
            return _settled(scenario, function), function
        for column in scenario.given("arg", "params"):
            raise InputError(f"{column} is for functions, not {scenario.model or 'a decoder'}")
        key = (
            scenario.model,
            *scenario.given(*ShapeColumns.declared).items(),
            *scenario.sizes.items(),
        )
        if key not in self._models:
            self._models[key] = ModelTarget(_model(scenario))
        return scenario, self._models[key]

    def _function(self, source: str | Function, scenario: Scenario) -> FunctionTarget:
        for axis, size in scenario.given("fsdp", "tp", "pp", "cp").items():
            if size > 1:
                raise InputError(
                    f"{axis} can't be modelled for a function, which can run on one device or as "
                    "data-parallel replicas; for other layouts, plan a zoo model or a config.json"
                )
        columns = (*_WRITTEN_IN_THE_FUNCTION, "image_size", "classes", *ShapeColumns.declared)
        for column in scenario.given(*columns):
            raise InputError(f"{column} is for models; {source} is planned as it is written")
        if scenario.stack != "jax":
            raise InputError(f"a JAX function can't run on the stack {scenario.stack}")
        if (key := (str(source), scenario.arg)) not in self._functions:
            self._functions[key] = FunctionTarget.of(source, scenario.arg)
        return _as_stated(self._functions[key], scenario)


def _as_stated(function: FunctionTarget, scenario: Scenario) -> FunctionTarget:
    """With what the scenario says of the function in the place of what was guessed."""
    name, mode, warnings = function.name, function.as_written["mode"], list(function.warnings)
    if function.cost.collective_bytes:
        raise InputError(f"{name} already spans several devices; plan the step of a single one")
    if (mode, scenario.mode) == ("train", "infer"):
        raise InputError(f"{name} has a backward pass, so its mode can't be infer")
    if (mode, scenario.mode) == ("infer", "train"):
        warnings.append(
            f"{name} has no backward pass, so this is a plan for inference. To plan training, "
            "give the whole step, with its gradient; otherwise add --mode infer."
        )
    if mode == "train" and not (scenario.params or function.params):
        warnings.append(
            f"{name} has no weights among its arguments, so no gradients are summed between "
            "devices. Give their number with --params."
        )
    samples = scenario.micro_batch or function.samples
    source = "as given" if scenario.micro_batch else "going by its arguments' shapes"
    each = f"One call of {name} is one device's step, on {samples:,} samples ({source})."
    return replace(
        function,
        params=scenario.params or function.params,
        weight_bytes=4 * scenario.params if scenario.params else function.weight_bytes,
        samples=samples,
        seq_len=scenario.seq_len,
        assumptions=[*function.assumptions, each],
        warnings=warnings,
    )


def _settled(scenario: Scenario, function: FunctionTarget) -> Scenario:
    each, wanted, devices = function.samples, scenario.batch, scenario.devices
    devices = devices or (wanted and max(1, wanted // each))
    if wanted and devices and wanted != each * devices:
        raise InputError(
            f"each device runs one call of {function.name}, on {each:,} samples, so the "
            f"batch of {devices:,} is {each * devices:,}, not {wanted:,}; change the "
            "function's arguments, or give micro_batch if that number of samples is wrong"
        )
    return scenario.replace(devices=devices, **function.as_written)


def _model(scenario: Scenario) -> Model:
    """The zoo model, configuration or decoder that a scenario describes."""
    shape = scenario.given(*ShapeColumns.declared)
    if not (scenario.model or shape):
        raise InputError("the job needs a model; see flopcount list models")
    if fold(str(scenario.model or "decoder")) == "decoder":
        return _decoder(scenario)
    for column in shape:
        raise InputError(f"{column} applies only to the model `decoder`")
    return load(str(scenario.model), **scenario.sizes)


def _decoder(scenario: Scenario) -> Model:
    for column in scenario.given("image_size", "classes"):
        raise InputError(f"{column} doesn't apply to a decoder")
    needed = ("layers", "hidden", "heads", "vocab", "seq_len")
    if missing := [column for column in needed if not scenario.given(column)]:
        raise InputError(f"a decoder needs {', '.join(missing)}")
    given = scenario.given(*ShapeColumns.declared, "seq_len")
    usual = {"ffn": 4 * given["hidden"], "gated_mlp": False}
    return decoder("decoder", DecoderShape(**(usual | given)))
