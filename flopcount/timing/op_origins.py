"""Which part of the JAX program each compiled operation came from.

A trace stores this in its metadata, which ``jax.profiler.ProfileData`` doesn't show: as whole HLO
modules for CPU and GPU, and beside each operation for TPU. The field numbers are those of
``xplane.proto`` and ``hlo.proto`` in openxla/xla.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

_SPACE_PLANES = 1
_PLANE_EVENT_METADATA, _PLANE_STAT_METADATA = 4, 5
_MAP_KEY, _MAP_VALUE = 1, 2
_METADATA_NAME, _METADATA_STATS = 2, 5
_STAT_ID, _STAT_TEXT, _STAT_BYTES, _STAT_REFERENCE = 1, 5, 6, 7
_HLO_MODULE, _MODULE_COMPUTATIONS = 1, 3
_COMPUTATION_INSTRUCTIONS, _COMPUTATION_ID = 2, 5
_INSTRUCTION_NAME, _INSTRUCTION_OPCODE, _INSTRUCTION_METADATA, _INSTRUCTION_CALLS = 1, 2, 7, 38
_OP_NAME = 2

_CONTRACTIONS = ("dot", "convolution")


class Origin(NamedTuple):
    name_stack: str = ""  # as in jit(step)/transpose(jvp(layer1))/dot_general
    opcode: str = ""


class Message:
    """A Protocol Buffer's fields, by number. Nested ones are parsed only when asked for."""

    def __init__(self, content: memoryview) -> None:
        """Raises ValueError unless ``content`` is one whole message."""
        self._numbers: dict[int, int] = {}
        self._payloads: dict[int, list[memoryview]] = defaultdict(list)
        at = 0
        while at < len(content):
            tag, at = _varint(content, at)
            field, kind = tag >> 3, tag & 7
            if kind == 0:
                self._numbers[field], at = _varint(content, at)
                continue
            if not field or kind not in (1, 2, 5):
                raise ValueError("not a field")
            length, at = _varint(content, at) if kind == 2 else (8 if kind == 1 else 4, at)
            if at + length > len(content):
                raise ValueError("a field runs past the end")
            self._payloads[field].append(content[at : at + length])
            at += length

    def number(self, field: int) -> int:
        return self._numbers.get(field, 0)

    def text(self, field: int) -> str:
        return "".join(str(part, errors="replace") for part in self._payloads[field][-1:])

    def children(self, field: int) -> list["Message"]:
        return [Message(payload) for payload in self._payloads[field]]

    def child(self, field: int) -> "Message":
        return Message((self._payloads[field] or [memoryview(b"")])[-1])

    def numbers(self, field: int) -> list[int]:
        """A packed list of whole numbers."""
        values = []
        for payload in self._payloads[field]:
            at = 0
            while at < len(payload):
                value, at = _varint(payload, at)
                values.append(value)
        return values


def _varint(content: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(content[at : at + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, at + index + 1
    raise ValueError("a number runs past the end")


def read_origins(trace: bytes) -> dict[tuple[str, str], Origin]:
    """By (module, operation). A module reads ``jit_f(4)``; on a TPU, it is left empty."""
    origins = {}
    for plane in Message(memoryview(trace)).children(_SPACE_PLANES):
        stat_names = {
            entry.number(_MAP_KEY): entry.child(_MAP_VALUE).text(_METADATA_NAME)
            for entry in plane.children(_PLANE_STAT_METADATA)
        }
        for entry in plane.children(_PLANE_EVENT_METADATA):
            event = entry.child(_MAP_VALUE)
            name = event.text(_METADATA_NAME)
            for stat in event.children(_METADATA_STATS):
                kind = stat_names.get(stat.number(_STAT_ID))
                if kind == "tf_op":
                    text = stat.text(_STAT_TEXT) or stat_names.get(stat.number(_STAT_REFERENCE), "")
                    origins["", name] = Origin(text.removesuffix(":"))
                elif kind == "Hlo Proto":
                    module = stat.child(_STAT_BYTES).child(_HLO_MODULE)
                    origins |= {(name, op): origin for op, origin in _instructions(module)}
    return origins


def _instructions(module: Message) -> Iterator[tuple[str, Origin]]:
    computations = {
        computation.number(_COMPUTATION_ID): computation.children(_COMPUTATION_INSTRUCTIONS)
        for computation in module.children(_MODULE_COMPUTATIONS)
    }
    for instructions in computations.values():
        for instruction in instructions:
            own = _origin(instruction)
            if own.opcode == "fusion":
                # A fusion bears the name of its last step, but a contraction in it is the work.
                called = instruction.numbers(_INSTRUCTION_CALLS)
                inner = [_origin(step) for key in called for step in computations.get(key, ())]
                candidates = [*(o for o in inner if o.opcode in _CONTRACTIONS), own, *inner[::-1]]
                stack = next((o.name_stack for o in candidates if "/" in o.name_stack), "")
                own = own._replace(name_stack=stack)
            yield instruction.text(_INSTRUCTION_NAME), own


def _origin(instruction: Message) -> Origin:
    name_stack = instruction.child(_INSTRUCTION_METADATA).text(_OP_NAME)
    return Origin(name_stack, instruction.text(_INSTRUCTION_OPCODE))
