"""A gather joins whole blocks of memory. If a loop gathers the columns of an argument, such as a
stack of weights, XLA first makes a transposed copy of it, which lasts through both passes."""

import math
from collections.abc import Iterator

from flopcount.compilers.hlo_text import Instruction
from flopcount.trace.graph import Node, Value
from flopcount.trace.registry import Fusion, Rule, Work

_ON_THE_WAY = ("dynamic_slice", "convert", "convert_element_type")
_COPYING = Rule(lambda op: None, "movement", Fusion.KERNEL)


class Relayouts:
    def __init__(self) -> None:
        self._gathering_columns: set[Node] = set()
        self._copies: dict[Value, Value] = {}

    def before(self, node: Node, instruction: Instruction) -> Iterator[Node]:
        """The copies that a node needs, if it has seen all those inside that node."""
        if instruction.opcode == "all-gather":
            leading = instruction.shapes[0].sizes[: instruction.numbers("dimensions")[0]]
            if math.prod(leading) > 1:
                self._gathering_columns.add(node)
        elif instruction.opcode == "while" and node.body:
            for at, inner in enumerate(node.body.graphs[0].inputs):
                given = node.inputs[at]
                if not (given.producer or given.on_host) and self._has_columns_gathered(inner):
                    if given not in self._copies:
                        yield self._copy(given, node, instruction.shapes[at].dtype)
                    node.inputs[at] = self._copies[given]

    def _has_columns_gathered(self, value: Value) -> bool:
        return any(
            user in self._gathering_columns
            or (user.name in _ON_THE_WAY and self._has_columns_gathered(user.outputs[0]))
            for user in value.users
        )

    def _copy(self, given: Value, loop: Node, dtype: str) -> Node:
        copy = Node("transpose", loop.eqn, loop.callers, _COPYING, [given], (), loop.phase)
        copy.layer, copy.work = loop.layer, Work(dtype=dtype)
        copy.outputs = [self._copies.setdefault(given, Value(given.nbytes, copy))]
        return copy
