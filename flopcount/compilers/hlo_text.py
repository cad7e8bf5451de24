"""XLA's HLO, read from the text that it prints."""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from math import prod
from typing import NamedTuple

from flopcount.core.collective import CollectiveKind

COLLECTIVES: dict[str, CollectiveKind] = {
    "all-reduce": "all-reduce",
    "all-gather": "all-gather",
    "reduce-scatter": "reduce-scatter",
    "all-to-all": "all-to-all",
    "ragged-all-to-all": "all-to-all",
    "collective-permute": "permute",
    "collective-broadcast": "permute",
}

_COMPUTATION = re.compile(r"(ENTRY )?%?([\w.\-]+) .*\{$")
# A shape has spaces only after commas and comments, and an opcode never follows those.
_INSTRUCTION = re.compile(
    r"\s+(ROOT )?%?([\w.\-]+) = (\(\)|.*?[\]})]) ([a-z][a-z0-9\-]*)\((.*?)\)(,.*|)$"
)
_SHAPE = re.compile(r"\b([a-z]\w*)\[([\d,<=]*)\]")
_NAME = re.compile(r"%([\w.\-]+(?:#\d+)?)")
_DTYPES = {"f": "float", "bf": "bfloat", "s": "int", "u": "uint", "c": "complex"}


class Shape(NamedTuple):
    dtype: str  # as NumPy names it
    bits: int
    sizes: tuple[int, ...]

    @property
    def size(self) -> int:
        return prod(self.sizes)

    @property
    def nbytes(self) -> int:
        return -(-self.size * self.bits // 8)


class Instruction(NamedTuple):
    name: str
    shapes: tuple[Shape, ...]  # one, or those of a tuple
    opcode: str
    operands: tuple[str, ...]
    attributes: str  # with a parameter's number among them
    is_root: bool

    @property
    def nbytes(self) -> int:
        return sum(shape.nbytes for shape in self.shapes)

    def attribute(self, name: str) -> str:
        """Its value, up to the next attribute, or nothing."""
        found = re.search(rf", {name}=(.*?)(, (?!device_ids)\w+=|$)", self.attributes)
        return found[1] if found else ""

    def numbers(self, name: str) -> list[int]:
        return [int(number) for number in re.findall(r"\d+", self.attribute(name))]

    def called(self, *names: str) -> list[str]:
        """The computations that these attributes name."""
        return [each for name in names for each in re.findall(r"[\w.\-]+", self.attribute(name))]

    @property
    def branches(self) -> list[str]:
        return self.called("true_computation", "false_computation", "branch_computations")


class Module(NamedTuple):
    computations: dict[str, list[Instruction]]  # in each, operands come before their users
    entry: str

    @property
    def parameters(self) -> list[Instruction]:
        found = (each for each in self.computations[self.entry] if each.opcode == "parameter")
        return sorted(found, key=lambda each: each.numbers("number"))


def parse(text: str) -> Module:
    computations: dict[str, dict[str, Instruction]] = defaultdict(dict)
    current = entry = ""
    for line in text.splitlines():
        if found := _INSTRUCTION.match(line):
            root, name, shapes, opcode, inside, attributes = found.groups()
            if opcode == "parameter":
                attributes = f", number={inside}{attributes}"
            body, operands = computations[current], tuple(_NAME.findall(inside))
            body |= {each: _element_of(each, body) for each in operands if "#" in each}
            body[name] = Instruction(
                name, _shapes(shapes), opcode, operands, attributes, bool(root)
            )
        elif header := _COMPUTATION.match(line):
            current = header[2]
            entry = current if header[1] else entry
    return Module({name: list(body.values()) for name, body in computations.items()}, entry)


def _element_of(name: str, body: Mapping[str, Instruction]) -> Instruction:
    """From JAX 0.12, one of a tuple is written in place, as tuple#1."""
    whole, _, index = name.partition("#")
    shapes = body[whole].shapes[int(index) : int(index) + 1]
    return Instruction(name, shapes, "get-tuple-element", (whole,), f", index={index}", False)


@cache
def _shapes(text: str) -> tuple[Shape, ...]:
    return tuple(
        Shape(*_element(element), tuple(map(int, re.findall(r"\d+", sizes))))
        for element, sizes in _SHAPE.findall(text)
    )


def _element(name: str) -> tuple[str, int]:
    if not (parts := re.fullmatch(r"(\D+)(\d+)(\w*)", name)):
        return ("bool", 8) if name == "pred" else (name, 0)
    family, bits, variant = parts.groups()
    return f"{_DTYPES[family]}{bits}{'_' * bool(variant)}{variant}", int(bits)
