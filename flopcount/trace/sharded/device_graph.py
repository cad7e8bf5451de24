"""The partitioner's program as a Graph. Its shapes are XLA's, and its names and trips are ours."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from flopcount.compilers.hlo_text import COLLECTIVES, Instruction, Module, Shape
from flopcount.compilers.placement import group_of
from flopcount.trace import compat
from flopcount.trace.dead_code import prune
from flopcount.trace.graph import Body, Graph, Node, Often, Value
from flopcount.trace.sharded.instructions import is_view, price_instructions, rule_of
from flopcount.trace.sharded.relayout import Relayouts
from flopcount.trace.sharded.tags import tag_in
from flopcount.trace.sites import Site


class Written(NamedTuple):
    """The program before partitioning, by tag."""

    equations: Sequence[tuple[compat.Equation, ...]]
    sites: Mapping[int, Site]  # which views and dead code lack


class DeviceGraphs:
    def __init__(self, module: Module, written: Written, mesh: Mapping[str, int]) -> None:
        self._module, self._written, self._mesh = module, written, mesh
        self._relayouts = Relayouts()
        self.origins: dict[Node, Site] = {}  # of the nodes that do an equation's work

    def entry(self, on_host: Sequence[bool]) -> Graph:
        shapes = [each.shapes[0] for each in self._module.parameters]
        inputs = [Value(s.nbytes, on_host=host) for s, host in zip(shapes, on_host, strict=True)]
        graph = self._graph(self._module.entry, [[value] for value in inputs], None)
        graph.outputs.pop()  # the call that keeps it from being loaded
        prune(graph)
        return graph

    def _graph(self, computation: str, args: list[list[Value]], tag: int | None) -> Graph:
        graph = Graph([], [value for arg in args for value in arg], [], [], set())
        graph.outputs = self._inline(graph, computation, args, tag)
        return graph

    def _inline(
        self, graph: Graph, computation: str, args: list[list[Value]], outer: int | None
    ) -> list[Value]:
        body = self._module.computations[computation]
        shapes = {each.name: each.shapes for each in body}
        own = {each.name: tag_in(each.attributes) for each in body}
        named = self._naming_tags(body, own, outer)
        values: dict[str, list[Value]] = {}
        made: list[tuple[Node, Instruction, list[Shape], Site | None]] = []
        for each in _in_program_order(body, named):
            inputs = [value for operand in each.operands for value in values[operand]]
            given = [shape for operand in each.operands for shape in shapes[operand]]
            if each.opcode == "parameter":
                values[each.name] = args[each.numbers("number")[0]]
            elif each.opcode == "constant":
                values[each.name] = [Value(each.nbytes if each.shapes[0].size > 1 else 0)]
                graph.constants += values[each.name]
            elif each.opcode == "get-tuple-element":
                values[each.name] = [inputs[each.numbers("index")[0]]]
            elif each.opcode == "call":
                operands = [values[operand] for operand in each.operands]
                callee = each.called("to_apply")[0]
                values[each.name] = self._inline(graph, callee, operands, named[each.name])
            elif self._changes_nothing(each, inputs, given, self._site(own[each.name])):
                values[each.name] = inputs[: len(each.shapes)] or [Value(0)]
                for value in inputs:
                    value.fenced |= each.opcode == "opt-barrier"
            else:
                node = self._node(each, inputs, own[each.name], named[each.name])
                origin = self._site(own[each.name])
                values[each.name] = self._results(node, each, origin, values, named[each.name])
                graph.nodes += [*self._relayouts.before(node, each), node]
                made.append((node, each, given, origin))
        self.origins |= price_instructions(made, self._mesh)
        return values[next(each.name for each in body if each.is_root)]

    def _changes_nothing(
        self, each: Instruction, inputs: list[Value], given: list[Shape], origin: Site | None
    ) -> bool:
        if _is_transfer(each, origin):
            return False
        if each.opcode in COLLECTIVES:
            return group_of(each, self._mesh).size == 1
        return is_view(each, given, made_here=bool(inputs and inputs[0].producer))

    def _node(
        self, instruction: Instruction, inputs: list[Value], own: int | None, named: int | None
    ) -> Node:
        """A constraint has no layer of its own, but its line is the one to point to."""
        site = self._site(named)
        pointed_to = named if own is None or self._is_plumbing(instruction, own) else own
        *callers, eqn = (None,) if pointed_to is None else self._written.equations[pointed_to]
        name, phase = instruction.opcode.replace("-", "_"), site.phase if site else "forward"
        node = Node(name, eqn, tuple(callers), rule_of(instruction), inputs, (), phase)
        node.layer = site.scope if site else ()
        return node

    def _results(
        self,
        node: Node,
        instruction: Instruction,
        origin: Site | None,
        values: Mapping[str, list[Value]],
        tag: int | None,
    ) -> list[Value]:
        written = origin and origin.node.body
        if instruction.opcode == "while" and written and written.graphs:
            return self._loop(node, instruction, written.runs[0], tag)
        node.outputs = [Value(shape.nbytes, node, shape=shape) for shape in instruction.shapes]
        if instruction.opcode == "conditional":
            operands = (values[operand] for operand in instruction.operands[1:])
            arms = [
                self._graph(branch, [_as_inputs(given)], tag)
                for branch, given in zip(instruction.branches, operands, strict=True)
            ]
            for arm in arms:
                prune(arm)
            node.body = Body(
                graphs=arms, names_layers=True, shares=written.shares if written else None
            )
        elif origin and _is_transfer(instruction, origin):
            for own, whole in zip(node.outputs, origin.node.outputs, strict=True):
                own.on_host = whole.on_host
        elif instruction.opcode in ("dynamic-slice", "dynamic-update-slice"):
            node.outputs[0].on_host = any(value.on_host for value in node.inputs)
        return node.outputs

    def _loop(self, node: Node, loop: Instruction, trips: Often, tag: int | None) -> list[Value]:
        """XLA carries everything. What comes back unchanged is made a constant of the loop."""
        step, test = (
            self._graph(name, [_as_inputs(node.inputs)], tag)
            for name in loop.called("body", "condition")
        )
        changes = [
            after is not before for before, after in zip(step.inputs, step.outputs, strict=True)
        ]
        results = list(node.inputs)
        for at in (at for at, changed in enumerate(changes) if changed):
            on_host = step.outputs[at].on_host
            results[at] = Value(
                loop.shapes[at].nbytes, node, on_host=on_host, shape=loop.shapes[at]
            )
            node.inputs[at].on_host |= on_host and bool(node.inputs[at].producer)
            node.outputs.append(results[at])
        step.outputs = [
            value for value, changed in zip(step.outputs, changes, strict=True) if changed
        ]
        step.carry([value for value, changed in zip(step.inputs, changes, strict=True) if changed])
        prune(step)
        prune(test)
        node.body = Body(graphs=(step, test), names_layers=True, runs=(trips, trips + 1))
        return results

    def _site(self, tag: int | None) -> Site | None:
        return None if tag is None else self._written.sites.get(tag)

    def _is_plumbing(self, instruction: Instruction, tag: int) -> bool:
        """Whether it merely feeds a loop or a call, as the slices of a scan's inputs do."""
        site = self._site(tag)
        holds_graphs = bool(site and site.node.body and site.node.body.graphs)
        return holds_graphs and instruction.opcode not in ("while", "conditional")

    def _naming_tags(
        self, body: list[Instruction], own: Mapping[str, int | None], outer: int | None
    ) -> dict[str, int | None]:
        """An instruction without an equation goes with its first user, or else its last operand."""
        named: dict[str, int] = {}
        wanted_by: dict[str, int] = {}
        for each in reversed(body):
            tag = own[each.name]
            if tag is None or not self._site(tag) or self._is_plumbing(each, tag):
                tag = wanted_by.get(each.name)
            if tag is not None:
                named[each.name] = tag
                for operand in each.operands:
                    wanted_by[operand] = min(tag, wanted_by.get(operand, tag))
        for each in body:
            given = [named[operand] for operand in each.operands if operand in named]
            if given:
                named.setdefault(each.name, max(given))
        return {each.name: named.get(each.name, outer) for each in body}


def _as_inputs(outer: Sequence[Value]) -> list[Value]:
    return [Value(value.nbytes, on_host=value.on_host) for value in outer]


def _is_transfer(instruction: Instruction, origin: Site | None) -> bool:
    """To or from the host, which lowering.py marks with a barrier."""
    return instruction.opcode == "opt-barrier" and bool(origin and origin.node.name == "device_put")


def _in_program_order(body: list[Instruction], tags: Mapping[str, int | None]) -> list[Instruction]:
    """XLA prints them depth first from the results. One that two equations share is due early."""
    due = {each.name: tags[each.name] or 0 for each in body}
    for each in reversed(body):
        for operand in each.operands:
            due[operand] = min(due[operand], due[each.name])
    return sorted(body, key=lambda each: due[each.name])
