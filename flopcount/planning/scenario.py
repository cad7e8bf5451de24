"""A job to plan, as the user states it: in flags, or as a row of a scenario file."""

import os
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from flopcount.core import limits, quantities
from flopcount.core.errors import InputError
from flopcount.core.sheets.fields import TEXT, TRUTH, Field, choice, count, number
from flopcount.core.sheets.reader import read_records
from flopcount.core.workload import MODES, OPTIMIZERS, PRECISIONS, REMATS
from flopcount.hardware.constants import STACKS
from flopcount.hardware.entries import PRICE

ATTENTIONS = ("flash", "plain")
IMAGE_LAYOUTS = ("nhwc", "nchw")
SHAPE_COLUMNS = (
    *("layers", "hidden", "heads", "kv_heads", "head_dim", "ffn", "vocab"),
    *("gated_mlp", "tied_embeddings"),
)


@dataclass(frozen=True)
class Scenario:
    """None leaves the choice to the planner. docs/planning.md describes each column."""

    place: str = ""  # where it is written, for messages
    name: str | None = None

    model: str | None = None
    arg: tuple[str, ...] = ()
    params: int | None = None
    image_size: int | None = None
    classes: int | None = None
    seq_len: int | None = None
    layers: int | None = None
    hidden: int | None = None
    heads: int | None = None
    kv_heads: int | None = None
    head_dim: int | None = None
    ffn: int | None = None
    vocab: int | None = None
    gated_mlp: bool | None = None
    tied_embeddings: bool | None = None

    mode: str = "train"
    batch: int | None = None
    precision: str | None = None
    optimizer: str | None = None
    stack: str = "jax"
    attention: str | None = None
    layout: str | None = None

    device: str | None = None
    devices: int | None = None
    devices_per_host: int | None = None
    network_gb_s: float | None = None
    price: float | None = None

    fsdp: int | None = None
    tp: int | None = None
    pp: int | None = None
    cp: int | None = None
    micro_batch: int | None = None
    remat: str | None = None

    tokens: int | None = None
    samples: int | None = None
    epochs: float | None = None
    deadline: float | None = None
    budget: float | None = None

    verify: bool = False
    measured_step_s: float | None = None

    def given(self, *columns: str) -> list[str]:
        return [column for column in columns if getattr(self, column) not in (None, ())]

    def with_open_layout(self) -> "Scenario":
        return replace(self, fsdp=None, tp=None, pp=None, cp=None, micro_batch=None, remat=None)


def _deadline(text: str) -> float:
    if text.replace(".", "").isdigit():
        raise InputError(f"{text!r} needs its unit, like {text}h or {text}d")
    return quantities.parse_duration(text)


def _array_specs(text: str) -> tuple[str, ...]:
    """``f32[32, 128] i32[]``, however they are parted or quoted."""
    *specs, rest = text.split("]")
    pieces = (piece.strip(" ,;'\"") for piece in (*(f"{spec}]" for spec in specs), rest))
    return tuple(filter(None, pieces))


FIELDS: dict[str, Field] = {
    **dict.fromkeys(("name", "model", "device"), TEXT),
    "arg": Field(_array_specs),
    **dict.fromkeys(("image_size", "classes", "seq_len", *SHAPE_COLUMNS), count(limits.MAX_WIDTH)),
    **dict.fromkeys(("gated_mlp", "tied_embeddings", "verify"), TRUTH),
    "mode": choice(MODES, "mode"),
    "precision": choice(PRECISIONS, "precision"),
    "optimizer": choice(OPTIMIZERS, "optimizer"),
    "stack": choice(STACKS, "stack"),
    "attention": choice(ATTENTIONS, "attention"),
    "layout": choice(IMAGE_LAYOUTS, "layout"),
    "remat": choice(REMATS, "remat"),
    **dict.fromkeys(("batch", "micro_batch"), count(limits.MAX_BATCH)),
    **dict.fromkeys(
        ("devices", "devices_per_host", "fsdp", "tp", "pp", "cp"), count(limits.MAX_DEVICES)
    ),
    "network_gb_s": number(0.001, 10**6),
    "price": PRICE,
    **dict.fromkeys(("tokens", "samples"), count(limits.MAX_SAMPLES)),
    "params": count(limits.MAX_SAMPLES),
    "epochs": number(0.001, limits.MAX_EPOCHS),
    "deadline": number(0.001, 10**10, _deadline),
    "budget": number(0.01, 10**12),
    "measured_step_s": number(1e-9, 10**7, quantities.parse_duration),
    **dict.fromkeys(("suite", "derived", "notes", "source"), TEXT),  # labels, which go no further
}
_ATTRIBUTES = {field.name for field in fields(Scenario)}


def read_scenarios(path: Path, overrides: dict[str, Any] | None = None) -> list[Scenario]:
    """The jobs in a file, in order. ``overrides`` take the place of its cells."""
    scenarios = []
    for place, values, title in read_records(path, FIELDS):
        known = {name: value for name, value in values.items() if name in _ATTRIBUTES}
        if "model" in known:
            known["model"] = _beside(path, known["model"])
        scenarios.append(Scenario(place, **{"name": title, **known, **(overrides or {})}))
    return scenarios


def _beside(path: Path, model: str) -> str:
    """A file that a scenario names is looked for next to the scenario first."""
    file = model.rpartition(":")[0] if ".py:" in model else model
    there = os.path.exists(path.parent / file)  # noqa: PTH110 (never raises)
    return str(path.parent / model) if there else model
