"""Which axes of a mesh HLO's device lists stand for. Devices are numbered in the mesh's order."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from flopcount.compilers.hlo_text import Instruction
from flopcount.core.op_table import Array

Axes = tuple[str, ...]

_IOTA = re.compile(r"\[([\d,]+)\](?:T\(([\d,]+)\))?")
_TILES = re.compile(r"devices=\[([\d,]+)\](<=\S+|[\d,]+)")
_BY_AXES = re.compile(r"mesh\[.*\[(\{.*?\})\]")  # from JAX 0.12
_NAMED = re.compile(r"mesh\[(.*?)\](?:, device_ids=\((.*)\))? \{(.*)\}")
_AXIS = re.compile(r"'([^']*)'(?::\((\d+)\)(\d+))?")


class Group(NamedTuple):
    """Of devices that take part in one collective."""

    axes: Axes
    size: int
    senders: float = 1  # the share of the devices that send anything


def group_of(collective: Instruction, mesh: Mapping[str, int]) -> Group:
    if pairs := collective.attribute("source_target_pairs"):
        return _permutation(pairs, tuple(mesh.items()))
    return _group(collective.attribute("replica_groups"), tuple(mesh.items()))


def split_of(parameter: Instruction, mesh: Mapping[str, int]) -> list[Axes]:
    """For each dimension of an array, the axes that it is split over."""
    rank = len(parameter.shapes[0].sizes)
    if named := _BY_AXES.search(parameter.attribute("sharding")):
        parts = (_AXIS.findall(part) for part in named[1].split("}")[:rank])
        return [tuple(axis for axis, *_ in part if mesh.get(axis) != 1) for part in parts]
    if not (found := _TILES.search(parameter.attribute("sharding"))):
        return [()] * rank
    tiles = _devices(found[2]).reshape(_numbers(found[1]))
    lines = (np.moveaxis(tiles, at, -1).reshape(-1, tiles.shape[at])[0] for at in range(rank))
    return [_slowest_first(line, mesh) for line in lines]


@lru_cache(maxsize=256)
def _group(text: str, mesh: tuple[tuple[str, int], ...]) -> Group:
    """XLA writes groups in full, as a reshaped range, or as axes of a mesh of its own."""
    if named := _NAMED.fullmatch(text):
        members = _first_along(*named.groups())
    elif "<=" in text:
        shape, _, order = text.partition("<=")
        members = _devices(order).reshape(_numbers(shape))[0]
    else:
        members = np.array(_numbers(text.partition("}")[0]) or range(_count(mesh)))
    return Group(_varying(members[:1], members, dict(mesh)), len(members))


@lru_cache(maxsize=256)
def _permutation(text: str, mesh: tuple[tuple[str, int], ...]) -> Group:
    sources, targets = np.reshape(_numbers(text), (-1, 2)).T.astype(int)
    axes = _varying(sources, targets, dict(mesh))
    size = _count(tuple(each for each in mesh if each[0] in axes))
    return Group(axes, size, int(np.count_nonzero(sources != targets)) / _count(mesh))


def _first_along(declared: str, order: str | None, chosen: str) -> Array:
    sizes = {name: int(size) for name, size in re.findall(r"'([^']*)'=(\d+)", declared)}
    devices = _devices(order) if order else np.arange(_count(tuple(sizes.items())))
    along = [np.array([0]) for _ in sizes]
    for name, before, size in _AXIS.findall(chosen):  # it may be a part of an axis
        length, at = int(size or sizes[name]), list(sizes).index(name)
        stride = sizes[name] // (int(before or 1) * length)
        along[at] = np.add.outer(along[at], np.arange(length) * stride).ravel()
    return np.ravel(devices.reshape(list(sizes.values()))[np.ix_(*along)])


def _devices(text: str) -> Array:
    if not (iota := _IOTA.search(text)):
        return np.array(_numbers(text))
    shape = _numbers(iota[1])
    order = _numbers(iota[2]) if iota[2] else range(len(shape))
    return np.arange(np.prod(shape)).reshape(shape).transpose(order).ravel()


def _varying(one: Array, other: Array, mesh: Mapping[str, int]) -> Axes:
    places = (np.unravel_index(devices, tuple(mesh.values())) for devices in (one, other))
    return tuple(axis for axis, a, b in zip(mesh, *places, strict=True) if (a != b).any())


def _slowest_first(line: Array, mesh: Mapping[str, int]) -> Axes:
    places = zip(mesh, np.unravel_index(line, tuple(mesh.values())), strict=True)
    first_change = {axis: int(np.argmax(place != place[0])) for axis, place in places}
    return tuple(sorted(filter(first_change.get, mesh), key=lambda axis: -first_change[axis]))


def _count(mesh: tuple[tuple[str, int], ...]) -> int:
    return int(np.prod([size for _, size in mesh]))


def _numbers(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", text)]
