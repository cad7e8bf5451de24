"""Equations that hold jaxprs: how often each body runs, and the memory that it needs."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from fractions import Fraction
from typing import TYPE_CHECKING

import numpy as np

from flopcount.core.cost import Op
from flopcount.trace import compat
from flopcount.trace.arrays import elements
from flopcount.trace.calls import CALLS, called
from flopcount.trace.dead_code import live_carry, used_outputs
from flopcount.trace.graph import Body, Node, Often, whole_if_it_is
from flopcount.trace.known.frames import Frame
from flopcount.trace.known.loops import WhileLoop, scan_body
from flopcount.trace.known.runs import Array, Runs, UnknownError
from flopcount.trace.known.shards import manual_sizes
from flopcount.trace.known.sources import BoundsReader, Reader
from flopcount.trace.references import COPIES, PRODUCTS
from flopcount.trace.replication import as_shard

if TYPE_CHECKING:
    from flopcount.trace.walker import Context, Walker

_Handler = Callable[["Walker", Node, Frame, "Context"], Body | None]
BODIES: dict[str, _Handler] = {}


def handles(*names: str) -> Callable[[_Handler], _Handler]:
    def register(handler: _Handler) -> _Handler:
        BODIES.update(dict.fromkeys(names, handler))
        return handler

    return register


def times(ops: Iterable[Op], runs: Often) -> list[Op]:
    return [op._replace(repeat=whole_if_it_is(op.repeat * runs)) for op in ops] if runs else []


def in_place_of(node: Node, body: Body, copies: int = 1) -> Body:
    """``body`` as a node whose results are the body's own, and so not held twice."""
    results = sum(value.held_bytes for value in node.outputs)
    return body._replace(working_bytes=max(copies * body.working_bytes - results, 0))


def trips_of(
    walker: "Walker", node: Node, context: "Context", what: str, read: Callable[[Reader], Array]
) -> Array:
    """Those that are known; or else stated, or within a kernel bounded; or else one."""
    try:
        return read(Reader())
    except UnknownError as error:
        why = error.why
    if context.in_kernel and _only_keeps_count(node.eqn):
        return 1
    caveats, advice = walker.caveats, "state its trips with while_trips or --while-trips"
    if (stated := walker.stated_trips.of(caveats.site(node))) is not None:
        often = "once" if stated == 1 else f"{stated:,} times"
        caveats.assume(node, what, f"{why}, and is taken to run {often}, as stated", stated=True)
        return stated
    trips, supposed = 1, f"{why}, and is taken to run once; {advice}"
    if context.in_kernel:
        with suppress(UnknownError):
            trips, supposed = read(BoundsReader()), f"{why}, and is taken at its longest"
    caveats.guess(node, what, supposed)
    return trips


def _only_keeps_count(eqn: compat.Equation) -> bool:
    """Whether it does nothing but work out indices, synchronise, and start copies early."""
    if inside := [each for body in compat.bodies(eqn) for each in compat.opened(body).eqns]:
        return all(map(_only_keeps_count, inside))
    works = eqn.primitive.name in (*PRODUCTS, *COPIES) and eqn.primitive.name != "dma_start"
    return not works and all(elements(var.aval) <= 1 for var in eqn.outvars)


def _note_uneven_devices(
    walker: "Walker", node: Node, what: str, runs: Runs, values: Array
) -> None:
    if runs.differ_by_device(values):
        supposed = "differs between devices, and each is taken to do the average"
        walker.caveats.assume(node, what, supposed)


@handles(*CALLS, "remat_opt", "run_state", "jaxpr_call", "pipeline_body")
def _call(walker: "Walker", node: Node, frame: Frame, context: "Context") -> Body:
    wanted = tuple(used_outputs(node)) if node.name in CALLS else None
    jaxpr, args = called(node.eqn, node.inputs)
    in_order = node.name in CALLS or node.name == "run_state"
    inside = frame.called_by(node.eqn) if in_order else Frame(jaxpr, (), frame.runs)
    return in_place_of(node, walker.walk(inside, args, context, wanted=wanted))


@handles("call_exported")
def _exported(walker: "Walker", node: Node, frame: Frame, context: "Context") -> Body | None:
    from flopcount.trace.exported import read_exported

    exported = node.eqn.params["exported"]
    jaxpr = read_exported(exported, used_outputs(node))
    if jaxpr is None:
        return None
    if exported.nr_devices > 1:
        supposed = f"is for {exported.nr_devices:,} devices, and its own sharding is not read"
        walker.caveats.assume(node, "the exported function", supposed)
    kept = exported.module_kept_var_idx
    kept = kept if len(kept) == len(jaxpr.in_avals) else ()
    inside = Frame(jaxpr, [frame.operands(node.eqn)[at] for at in kept], frame.runs)
    body = walker.walk(inside, [node.inputs[at] for at in kept], context)
    return in_place_of(node, body)._replace(graphs=())


@handles("scan")
def _scan(walker: "Walker", node: Node, frame: Frame, context: "Context") -> Body:
    length, operands = int(node.eqn.params["length"]), frame.operands(node.eqn)
    if not length:
        return Body()
    constants, carried = compat.scan_split(node.eqn)
    inside = scan_body(node.eqn, operands, frame.runs)
    facts = frame.runs, length, node.eqn.params["reverse"], *(each.fact() for each in operands)
    carry = slice(constants, constants + carried)
    body = walker.walk(inside, node.inputs, context, carry, known=facts)
    slices = sum(value.held_bytes for value in body.graphs[0].inputs[constants + carried :])
    working_bytes = body.working_bytes + slices
    return body._replace(ops=times(body.ops, length), working_bytes=working_bytes, runs=(length,))


@handles("while")
def _while(walker: "Walker", node: Node, frame: Frame, context: "Context") -> Body:
    params, what = node.eqn.params, "the while loop"
    split, carry_at = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
    loop = WhileLoop(node.eqn, frame.operands(node.eqn), frame.runs)
    loop.settle(each := trips_of(walker, node, context, what, loop.trips))
    _note_uneven_devices(walker, node, what, frame.runs, each)
    trips, start = frame.runs.mean(each), node.inputs[carry_at:]
    test, step = (walker.flatten(inside, context) for inside in (loop.test, loop.body))
    for graph, constants in ((test, node.inputs[:split]), (step, node.inputs[split:carry_at])):
        for inner, outer in zip(graph.inputs, (*constants, *start), strict=True):
            inner.weight, inner.varies = outer.weight, frozenset(dict(context.manual))
        for inner, outer in zip(graph.inputs, constants, strict=False):
            inner.varies = outer.varies
    step.carry(step.inputs[params["body_nconsts"] :])
    tests = walker.price(test, context, nested=True)
    body = walker.price(step, context, True, live_carry(node.eqn, used_outputs(node)))
    return body._replace(
        ops=[*times(tests.ops, trips + 1), *times(body.ops, trips)],
        working_bytes=max(tests.working_bytes, body.working_bytes),
        graphs=(step, test),
        runs=(trips, trips + 1),
    )


@handles("cond")
def _cond(walker: "Walker", node: Node, frame: Frame, context: "Context") -> Body:
    branches, (index, *given) = node.eqn.params["branches"], frame.operands(node.eqn)

    def arm(number: int, runs: Runs) -> Body:
        return walker.walk(Frame(branches[number], given, runs), node.inputs[1:], context)

    try:
        chosen = np.clip(Reader().read(index), 0, len(branches) - 1)
        taken = np.bincount(frame.runs.seen(chosen)).tolist()
    except UnknownError as error:
        arms = [arm(number, frame.runs) for number in _possible_arms(node.eqn)]
        if not (context.in_kernel and _only_keeps_count(node.eqn)):
            _note_unequal_arms(walker, node, arms, error.why)
        return either(node, arms)
    _note_uneven_devices(walker, node, "the branch", frame.runs, chosen)
    shares = {number: Fraction(often, sum(taken)) for number, often in enumerate(taken) if often}
    arms = [
        arm(number, frame.runs if share == 1 else frame.runs.where(chosen == number))
        for number, share in shares.items()
    ]
    return either(node, arms, list(shares.values()))._replace(shares=shares)


def _possible_arms(eqn: compat.Equation) -> Sequence[int]:
    """Versions for use inside TPU kernels, or tuned for a CPU, aren't what an accelerator runs."""
    platforms = enumerate(eqn.params.get("branches_platforms") or ())
    ordinary = [number for number, on in platforms if on not in (("mosaic",), ("cpu",))]
    return ordinary or range(len(eqn.params["branches"]))


def _note_unequal_arms(walker: "Walker", node: Node, arms: Sequence[Body], why: str) -> None:
    prices = [price_of(arm.ops) for arm in arms]
    if len({price[:2] for price in prices}) > 1:
        multiplies = len({price[1] for price in prices}) > 1
        note = walker.caveats.guess if multiplies else walker.caveats.assume
        note(node, "the branch", f"{why}, and is priced as the dearest of its {len(arms)} arms")


def either(node: Node, arms: Sequence[Body], shares: Sequence[Often] = ()) -> Body:
    """Each arm for its share of the runs or, with none given, the dearest for all."""
    order = sorted(range(len(arms)), key=lambda at: price_of(arms[at].ops), reverse=True)
    runs = [shares[at] for at in order] if shares else [1, *[0] * (len(arms) - 1)]
    ops = [op for at, share in zip(order, runs, strict=True) for op in times(arms[at].ops, share)]
    memory, graphs = max(arm.working_bytes for arm in arms), [arms[at].graphs[0] for at in order]
    return in_place_of(node, Body(ops, memory, graphs, arms[order[0]].names_layers, runs))


def price_of(ops: Sequence[Op]) -> tuple[int, ...]:
    return tuple(
        sum(getattr(op, amount) * op.repeat for op in ops)
        for amount in ("flops", "matmul_flops", "bytes")
    )


@handles("shard_map")
def _shard_map(walker: "Walker", node: Node, frame: Frame, context: "Context") -> Body:
    """The body sees one shard, and every device runs it."""
    sizes, specs = node.eqn.params["mesh"].shape, node.eqn.params["in_specs"]
    manual = manual_sizes(node.eqn)
    inside = context._replace(
        axis_sizes=(*context.axis_sizes, *sizes.items()), manual=(*context.manual, *manual.items())
    )
    avals = (var.aval for var in compat.variables(compat.callee(node.eqn))[1])
    shards = list(map(as_shard, node.inputs, specs, avals))
    operands, devices = frame.operands(node.eqn), math.prod(manual.values())
    facts = frame.runs, specs, *(each.fact() for each in operands)
    body = walker.walk(frame.mapped_by(node.eqn)[1], shards, inside, known=facts)
    return in_place_of(node, body._replace(ops=times(body.ops, devices), runs=(devices,)), devices)
