"""Dropping what nothing reads, as XLA will."""

from collections.abc import Sequence

from jax.interpreters import partial_eval

from flopcount.trace import compat
from flopcount.trace.graph import Graph, Node, Value


def prune(graph: Graph, wanted: Sequence[bool] | None = None) -> None:
    """Keep the nodes that lead to a wanted output or have effects, and tell values their users."""
    for index, value in enumerate(graph.outputs):
        value.returned |= wanted is None or wanted[index]
    live = []
    for node in reversed(graph.nodes):
        for value in node.outputs:
            if value.users or value.returned:
                break
        else:
            if not (node.eqn and compat.has_effects(node.eqn)):
                continue
        if node.rule is None:
            _narrow(node)
        for value in node.inputs:
            value.users.append(node)
        live.append(node)
    graph.nodes = live[::-1]


def used_outputs(node: Node) -> list[bool]:
    return [bool(value.users or value.returned) for value in node.outputs]


def live_carry(eqn: compat.Equation, used: Sequence[bool]) -> list[bool]:
    """Which of a while loop's carried values reach its test, or a result that is used."""
    tested = _needed(eqn.params["cond_jaxpr"], [True])[eqn.params["cond_nconsts"] :]
    live, more = None, [a or b for a, b in zip(used, tested, strict=True)]
    while more != live:
        live = more
        read = _needed(eqn.params["body_jaxpr"], live)[eqn.params["body_nconsts"] :]
        more = [a or b for a, b in zip(live, read, strict=True)]
    return more


def _needed(jaxpr: compat.Jaxpr, wanted: Sequence[bool]) -> list[bool]:
    return list(partial_eval.dce_jaxpr(compat.opened(jaxpr), wanted)[1])


def _narrow(node: Node) -> None:
    """Cut a loop, a branch or a call down to the results that are used."""
    eqn = node.eqn
    if node.name == "while":  # for which JAX has no rule
        live = live_carry(eqn, used_outputs(node))
        constants = _needed(eqn.params["body_jaxpr"], live)[: eqn.params["body_nconsts"]]
        needed = [*[True] * eqn.params["cond_nconsts"], *constants, *live]
        _keep_inputs(node, needed)
    elif node.name == "jit":  # whose rule makes a copy, which would hide that the body is shared
        _keep_inputs(node, _needed(compat.callee(eqn), used_outputs(node)))
    elif (narrowed := compat.narrowed(eqn, used_outputs(node))) is not eqn:
        atoms, values = (*eqn.invars, *eqn.outvars), (*node.inputs, *node.outputs)
        by_atom = dict(zip(map(id, atoms), values, strict=True))
        node.eqn, node.name = narrowed, narrowed.primitive.name
        node.inputs = [by_atom[id(atom)] for atom in narrowed.invars]
        node.outputs = [by_atom.get(id(var)) or Value(0, node) for var in narrowed.outvars]


def _keep_inputs(node: Node, needed: Sequence[bool]) -> None:
    node.inputs = [v if need else Value(0) for v, need in zip(node.inputs, needed, strict=True)]
