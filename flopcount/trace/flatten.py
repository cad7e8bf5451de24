"""From a jaxpr to a Graph. Calls are inlined, as XLA inlines them, and views disappear."""

from collections.abc import Sequence
from typing import Any

from jax.extend.core import Literal

from flopcount.trace import compat
from flopcount.trace.arrays import Aval, nbytes, on_host
from flopcount.trace.calls import CALLS, called
from flopcount.trace.graph import Graph, Node, Value
from flopcount.trace.known.frames import Frame
from flopcount.trace.registry import BUILT_IN, USERS, Fusion, Rule, Work
from flopcount.trace.scopes import Place, Scopes

# Inlining every use of a large function would take exponential time where such calls nest.
_MOST_NODES_INLINED_AGAIN = 2_000
_TRANSFER = Rule(lambda op: Work(), "movement", Fusion.KERNEL)  # to or from the host


def own_name(eqn: compat.Equation) -> str | None:
    """The name of the FFI target or the kernel that an equation calls."""
    if eqn.primitive.name == "pallas_call":
        name: str = eqn.params.get("name") or eqn.params["jaxpr"].debug_info.func_name
        return name
    target: str | None = eqn.params.get("target_name")
    return target


def rule_for(eqn: compat.Equation) -> Rule | None:
    name = eqn.primitive.name
    if USERS and (users := USERS.get(own_name(eqn) or name) or USERS.get(name)):
        return users
    return BUILT_IN.get(name)


class Flattener:
    def __init__(self, scopes: Scopes) -> None:
        self._scopes = scopes
        self._inlined_nodes: dict[compat.Jaxpr, int] = {}
        self._sizes: dict[Aval, tuple[int, bool]] = {}

    def flatten(self, frame: Frame, backward: bool = False, in_kernel: bool = False) -> Graph:
        """``backward`` says whether the jaxpr is the body of an equation in a backward pass."""
        inputs = [self._value(var.aval) for var in compat.variables(frame.jaxpr)[1]]
        self._graph = Graph([], inputs, [], [], set())
        self._graph.frame = frame
        self._backward, self._in_kernel = backward, in_kernel
        self._callers: tuple[compat.Equation, ...] = ()
        self._held: dict[int, Value] = {}
        self._graph.outputs = self._inline(frame.jaxpr, inputs, Place())
        return self._graph

    def held_value(self, array: object) -> Value | None:
        """The Value of an array that the last jaxpr closed over."""
        return self._held.get(id(array))

    def _inline(self, jaxpr: compat.Jaxpr, args: Sequence[Value], outer: Place) -> list[Value]:
        held, given = compat.variables(jaxpr)
        values = dict(zip(given, args, strict=False))
        values.update((var, Value(nbytes(var.aval))) for var in given[len(args) :])  # scratch
        for var, array in zip(held, getattr(jaxpr, "consts", ()), strict=True):
            values[var] = self._constant(var.aval, array)

        def read(atoms: Sequence[Any]) -> list[Value]:
            return [Value(0) if type(atom) is Literal else values[atom] for atom in atoms]

        bare = compat.opened(jaxpr)
        for eqn in bare.eqns:
            outputs = self._equation(eqn, read(eqn.invars), outer)
            values.update(zip(eqn.outvars, outputs, strict=False))
        return read(bare.outvars)

    def _constant(self, aval: Aval, array: Any) -> Value:
        if id(array) not in self._held:
            self._held[id(array)] = Value(nbytes(aval))
            self._graph.constants.append(self._held[id(array)])
        return self._held[id(array)]

    def _equation(self, eqn: compat.Equation, inputs: list[Value], outer: Place) -> list[Value]:
        name, rule = eqn.primitive.name, rule_for(eqn)
        if name == "device_put" and _changes_memory(eqn, inputs):
            rule = _TRANSFER
        if rule and _is_view(rule, eqn, inputs):
            return inputs or [Value(0) for _ in eqn.outvars]
        place = self._scopes.place(eqn, outer, self._backward)
        if not rule and name in CALLS and (outputs := self._call(eqn, inputs, place)) is not None:
            return outputs
        updates = name == "run_state" and self._in_kernel and all(eqn.params["is_initialized"])
        if updates and self._call(eqn, inputs, place) is not None:
            return inputs
        if rule and rule.fusion is Fusion.SLICE and len(eqn.outvars) > 1:
            # The parts of a split go their own ways.
            parts = (eqn.replace(outvars=[var]) for var in eqn.outvars)
            return [self._node(part, rule, inputs, place)[0] for part in parts]
        return self._node(eqn, rule, inputs, place)

    def _node(
        self, eqn: compat.Equation, rule: Rule | None, inputs: list[Value], place: Place
    ) -> list[Value]:
        node = Node(eqn.primitive.name, eqn, self._callers, rule, inputs, *place)
        node.outputs = [self._value(var.aval, node) for var in eqn.outvars]
        self._graph.nodes.append(node)
        return node.outputs

    def _value(self, aval: Aval, producer: Node | None = None) -> Value:
        if (known := self._sizes.get(aval)) is None:
            known = self._sizes[aval] = nbytes(aval), on_host(aval)
        return Value(known[0], producer, on_host=known[1], shape=aval)

    def _call(self, eqn: compat.Equation, inputs: list[Value], place: Place) -> list[Value] | None:
        body, args = called(eqn, inputs)
        if self._inlined_nodes.get(body, 0) > _MOST_NODES_INLINED_AGAIN:
            return None
        if any(donations := eqn.params.get("donated_invars", ())):
            self._graph.donated.update(arg for arg, d in zip(args, donations, strict=True) if d)
        _keep_on_host(args, eqn.params.get("in_shardings", ()))
        before = len(self._graph.nodes)
        self._callers += (eqn,)
        outputs = self._inline(body, args, place)
        self._callers = self._callers[:-1]
        _keep_on_host(outputs, eqn.params.get("out_shardings", ()))
        if eqn.params.get("differentiated") and eqn.params.get("prevent_cse"):
            for arg in args:
                arg.fenced = True
        self._inlined_nodes[body] = len(self._graph.nodes) - before
        return outputs


def _changes_memory(eqn: compat.Equation, inputs: list[Value]) -> bool:
    return any(v.on_host != on_host(var.aval) for v, var in zip(inputs, eqn.outvars, strict=True))


def _keep_on_host(values: Sequence[Value], shardings: Sequence[Any]) -> None:
    """A jit may place its arguments and results there, which their types don't show."""
    for value, sharding in zip(values, shardings, strict=False):
        value.on_host |= "host" in (getattr(sharding, "memory_kind", None) or "")


def _is_view(rule: Rule, eqn: compat.Equation, inputs: list[Value]) -> bool:
    if rule.fusion is Fusion.VIEW:
        return True
    if rule.fusion is Fusion.TRANSPOSE:  # whatever makes the array can write it in this layout
        return inputs[0].producer is not None
    if eqn.primitive.name == "broadcast_in_dim":
        return bool(eqn.invars[0].aval.size == eqn.outvars[0].aval.size)
    if eqn.primitive.name == "convert_element_type":
        return bool(eqn.invars[0].aval.dtype == eqn.outvars[0].aval.dtype)
    return False
