"""Writing the counter's layer names into a program, so that the profiler sees them too.

NNX, Equinox and plain JAX name no scopes. The counter finds their layers from the weights, but
the compiled program knows nothing of that until the names are put on its equations.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from jax.extend.core import jaxpr_as_fun

from flopcount.trace import compat
from flopcount.trace.graph import Node, Scope
from flopcount.trace.tracing import labelled_graph
from flopcount.trace.walker import Context

_CALLS = ("jit", "closed_call", "remat2", "custom_jvp_call", "custom_vjp_call")
_CALLEES = ("jaxpr", "call_jaxpr")


def with_layer_names(
    fn: Callable[..., Any], args: Sequence[Any]
) -> tuple[Callable[..., Any], list[Any]] | None:
    """The same computation and its arguments, or None if it already says all that is known."""
    jaxpr, graph, walker, arrays = labelled_graph(fn, args)
    if arrays is None:
        return None
    nodes = list(graph.nodes)  # with the dead ones, so that they pair up with equations in order
    walker.price(graph, Context(), nested=False)
    if all(set(node.layer or ()) <= set(node.scope) for node in nodes):
        return None
    uses: dict[int, deque[Node]] = defaultdict(deque)
    for node in nodes:
        uses[id(node.eqn)].append(node)
    return jaxpr_as_fun(_named(jaxpr, uses)), arrays


def _named(jaxpr: compat.Jaxpr, uses: dict[int, deque[Node]]) -> compat.Jaxpr:
    bare = compat.opened(jaxpr)
    made_in: dict[int, Scope] = {}
    eqns = []
    for eqn in bare.eqns:
        own = uses.get(id(eqn))
        if not own and eqn.primitive.name in _CALLS:
            bodies = {key: _named(eqn.params[key], uses) for key in _CALLEES if key in eqn.params}
            eqns.append(eqn.replace(params=eqn.params | bodies))
            continue
        # A view has no node, yet XLA may name a product after the transpose that follows it.
        viewed = next((made_in.get(id(var)) for var in eqn.invars), None)
        layer = (own.popleft().layer if own else viewed) or ()
        made_in |= dict.fromkeys(map(id, eqn.outvars), layer)
        stack = reduce(lambda outer, name: outer.extend(name), layer, eqn.source_info.name_stack)
        eqns.append(eqn.replace(source_info=eqn.source_info.replace(name_stack=stack)))
    renamed = bare.replace(eqns=eqns)
    return renamed if bare is jaxpr else jaxpr.replace(jaxpr=renamed)
