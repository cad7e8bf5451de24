"""What is planned: a zoo model, or a function that someone has traced."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from flopcount.core.cost import Cost
from flopcount.core.errors import InputError
from flopcount.core.names import fold
from flopcount.core.workload import Workload
from flopcount.hardware.footprint import (
    Footprint,
    attention_of,
    function_footprint,
    model_footprint,
)
from flopcount.hardware.layouts import Divisible
from flopcount.models.catalogue import load
from flopcount.models.spec import Model
from flopcount.models.zoo.decoder import DecoderShape, decoder
from flopcount.planning.scenario import Scenario, ShapeColumns

MODEL_COLUMNS = (
    "model",
    "arg",
    "params",
    "image_size",
    "classes",
    "seq_len",
    *ShapeColumns.declared,
)


class Setup(NamedTuple):
    """The choices, other than the layout, that shape a step."""

    mode: str
    precision: str
    optimizer: str | None
    flash: bool
    on_tpu: bool
    shared_optimizer: bool  # replicas of a model that is cut up share out its optimiser


@dataclass(eq=False)
class ZooTarget:
    model: Model
    _footprints: dict[tuple[Setup, str], Footprint] = field(default_factory=dict, init=False)

    @property
    def name(self) -> str:
        return self.model.name

    @property
    def domain(self) -> str:
        return "language" if self.model.task == "language" else "vision"

    @property
    def seq_len(self) -> int | None:
        return self.model.input_shape[0] if self.domain == "language" else None

    @cached_property
    def divisible(self) -> Divisible:
        if attention := attention_of(self.model):
            return Divisible(attention.heads, len(self.model.layers) - 2, self.seq_len or 1)
        return Divisible()

    def footprint(self, setup: Setup, remat: str) -> Footprint:
        if (setup, remat) not in self._footprints:
            workload = Workload(setup.mode, 1, setup.precision, setup.optimizer, remat)
            footprint = model_footprint(self.model, workload, setup.flash, setup.on_tpu)
            self._footprints[setup, remat] = replace(
                footprint, shared_optimizer=setup.shared_optimizer
            )
        return self._footprints[setup, remat]


@dataclass(eq=False)
class TracedTarget:
    """One call is all that one device does in a step."""

    name: str
    cost: Cost
    params: int
    weight_bytes: int
    samples: int  # in one call
    seq_len: int | None
    training: bool
    warnings: tuple[str, ...] = ()

    domain = "function"
    divisible = Divisible(weights=False)

    @cached_property
    def dtype(self) -> str:
        """That of most of its contractions."""
        by_dtype = self.cost.by_dtype()
        if not self.cost.matmul_flops:
            return "float32"
        return max(by_dtype, key=lambda dtype: by_dtype[dtype].matmul_flops)

    def footprint(self, setup: Setup, remat: str) -> Footprint:
        return self._footprint

    @cached_property
    def _footprint(self) -> Footprint:
        return function_footprint(self.cost, self.params, self.weight_bytes, self.training)


Target = ZooTarget | TracedTarget


def zoo_target(scenario: Scenario) -> ZooTarget:
    """The zoo model, configuration or decoder that a scenario describes."""
    shape_columns = scenario.given(*ShapeColumns.declared)
    for column in scenario.given("arg", "params"):
        raise InputError(f"{column} is for functions, not {scenario.model or 'a decoder'}")
    if fold(str(scenario.model or "decoder")) == "decoder":
        if not scenario.model and not shape_columns:
            raise InputError("the job needs a model; see flopcount list models")
        return ZooTarget(_decoder(scenario))
    if shape_columns:
        raise InputError(f"{next(iter(shape_columns))} applies only to the model `decoder`")
    sizes = (scenario.image_size, scenario.classes, scenario.seq_len)
    return ZooTarget(load(str(scenario.model), *sizes))


def _decoder(scenario: Scenario) -> Model:
    for column in scenario.given("image_size", "classes"):
        raise InputError(f"{column} doesn't apply to a decoder")
    needed = ("layers", "hidden", "heads", "vocab", "seq_len")
    if missing := [column for column in needed if not scenario.given(column)]:
        raise InputError(f"a decoder needs {', '.join(missing)}")
    given = scenario.given(*ShapeColumns.declared, "seq_len")
    usual = {"ffn": 4 * given["hidden"], "gated_mlp": False}
    return decoder("decoder", DecoderShape(**(usual | given)))
