"""The equations that launch a kernel, over a grid or on each core of a mesh."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from operator import methodcaller
from typing import TYPE_CHECKING, Any

import numpy as np

from flopcount.trace import compat
from flopcount.trace.control import handles, times, trips_of
from flopcount.trace.flatten import own_name
from flopcount.trace.graph import Body, Node, Often
from flopcount.trace.known.elements import grid_axis
from flopcount.trace.known.frames import Frame
from flopcount.trace.known.runs import Runs
from flopcount.trace.known.sources import Constant, Source
from flopcount.trace.pallas.launch import as_declared, launch
from flopcount.trace.pallas.operands import Block, Operand, Statement, statements_in
from flopcount.trace.pallas.scores import attention_in
from flopcount.trace.pallas.traffic import traffic
from flopcount.trace.references import is_remote

if TYPE_CHECKING:
    from flopcount.trace.walker import Context, Walker

KERNELS = ("pallas_call", "emit_pipeline", "core_map", "mpmd_map")
_WHAT_IS_LAUNCHED = ("jaxpr", "jaxprs", "grid_mapping", "mesh", "meshes")
_PAGED = "paged_flash_attention_kernel"  # JAX's, for TPUs


@handles(*KERNELS)
def _kernel(walker: "Walker", node: Node, frame: Frame, context: "Context") -> Body:
    operands = frame.operands(node.eqn)
    if context.in_kernel:  # a pipeline, or a mesh of warps
        return _programs(walker, node, operands, frame.runs, context)
    programs = tuple(node.eqn.params.get(name) for name in _WHAT_IS_LAUNCHED)
    key = programs, frame.runs, context, node.copies, *(each.fact() for each in operands)
    if key in walker.walked:
        return walker.walked[key]
    with walker.caveats.held_back() as doubts:
        inside = context._replace(in_kernel=True, manual=())
        body = _programs(walker, node, _with_full_pages(walker, node, operands), frame.runs, inside)
        statements = statements_in(body)
        if any(is_remote(each.node.eqn) for each in statements):
            walker.caveats.leave_out(
                node, "what the kernel sends to other devices", "it has no rule"
            )
    given = (each for graph in body.graphs for each in graph.frame.given)
    arrays = [each for each in given if isinstance(each, Operand)]
    ops, moved = list(body.ops), traffic(arrays, statements, frame.runs, _is_for_gpu(node.eqn))
    if doubts.guessed and (estimate := node.eqn.params.get("cost_estimate")) and estimate.flops:
        ops, moved = as_declared(ops, estimate), int(estimate.bytes_accessed) or moved
        doubts.assumptions.clear()
        supposed = "depends on the data, and is taken to cost what its cost_estimate declares"
        doubts.assume(node, "the kernel", supposed)
    walker.caveats.take_up(doubts)
    depth = len(frame.runs.indices) if _has_plain_grid(node.eqn, statements) else None
    result = Body(launch(node, ops, moved, attention_in(body, statements, depth)))
    if not doubts.assumptions:  # which name each call's own line
        walker.walked[key] = result
    return result


def _has_plain_grid(eqn: compat.Equation, statements: Sequence[Statement]) -> bool:
    """Whether it comes to every tile of its work, if only to skip some."""
    mapping = eqn.params.get("grid_mapping")
    shortens = any(each.node.name in ("while", *KERNELS) for each in statements)
    return bool(mapping and not (mapping.num_index_operands or shortens or _is_for_gpu(eqn)))


def _is_for_gpu(eqn: compat.Equation) -> bool:
    settings = (
        eqn.params.get("compiler_params"),
        eqn.params.get("mesh"),
        *eqn.params.get("meshes", ()),
    )
    modules = {part for each in settings for part in type(each).__module__.split(".")}
    return bool(modules & {"triton", "mosaic_gpu"})


def _with_full_pages(walker: "Walker", node: Node, operands: Sequence[Source]) -> Sequence[Source]:
    """Nothing in the kernel bounds its lengths, but its table of pages does."""
    if not (own_name(node.eqn) or "").startswith(_PAGED):
        return operands
    loops = "inline_seq_dim" in (own_name(node.eqn) or "")
    lengths, table, _, _, _, pages, *_ = operands
    if lengths.fact() is not None or (loops and walker.stated_trips.of(walker.caveats.site(node))):
        return operands
    longest = table.aval.size // lengths.aval.size * pages.aval.shape[-2]
    supposed = (
        f"depends on the data: each sequence is taken to fill its page table, {longest:,} tokens"
    )
    walker.caveats.assume(node, "the kernel", supposed)
    return [Constant(lengths.aval, np.full(lengths.aval.shape, longest, np.int32)), *operands[1:]]


def _programs(
    walker: "Walker", node: Node, operands: Sequence[Source], around: Runs, context: "Context"
) -> Body:
    if "grid_mapping" in node.eqn.params:
        frames = [_on_grid(walker, node, operands, around, context)]
    else:
        frames = list(_on_meshes(node.eqn, operands, around, nested=grid_axis(0) in around.named))
    bodies = [(walker.walk(frame, [], context), often) for frame, often in frames]
    ops = [op for body, often in bodies for op in times(body.ops, often)]
    return Body(ops, 0, [body.graphs[0] for body, _ in bodies], runs=[n for _, n in bodies])


def _on_grid(
    walker: "Walker", node: Node, operands: Sequence[Source], runs: Runs, context: "Context"
) -> tuple[Frame, Often]:
    mapping, jaxpr = node.eqn.params["grid_mapping"], compat.callee(node.eqn)
    is_pipeline = node.name == "emit_pipeline"  # whose arguments have no settled order
    given = iter(() if is_pipeline else operands)
    names = mapping.grid_names if len(mapping.grid_names or ()) == len(mapping.grid) else ()
    points: Often = Fraction(1, _cores_sharing(node.eqn, runs))
    numbered = 0
    for axis, size in enumerate(mapping.grid):
        if not hasattr(size, "__index__"):
            bound = next(given, Source(None))
            size = trips_of(walker, node, context, "a grid axis", methodcaller("read", bound))
        points *= runs.mean(size)
        runs = runs.repeated(1).stopping_after(size).naming(*names[axis : axis + 1])
        if axis not in mapping.vmapped_dims:
            runs, numbered = runs.naming(grid_axis(numbered)), numbered + 1
    if is_pipeline:
        return Frame(jaxpr, (), runs), points
    arrays = _arrays(jaxpr, [*given, *(Source(var.aval) for var in node.eqn.outvars)])
    tables = [Operand(*pair) for pair in arrays[: mapping.num_index_operands]]
    blocks = zip(arrays[len(tables) :], mapping.block_mappings, strict=False)
    return Frame(jaxpr, [*tables, *(Block(*a, m, tables, runs) for a, m in blocks)], runs), points


def _cores_sharing(eqn: compat.Equation, runs: Runs) -> int:
    """A pipeline may divide its grid among the cores that run it."""
    name, axis = eqn.params.get("core_axis_name"), eqn.params.get("core_axis")
    index = runs.named.get(grid_axis(axis) if name is None else name)
    return index.size if index else 1


def _on_meshes(
    eqn: compat.Equation, operands: Sequence[Source], around: Runs, nested: bool
) -> Iterator[tuple[Frame, Often]]:
    params = eqn.params
    jaxprs = params.get("jaxprs") or [params["jaxpr"]]
    for jaxpr, mesh in zip(jaxprs, params.get("meshes") or [params["mesh"]], strict=True):
        runs, given = around, operands
        for axis, (name, size) in enumerate(mesh.shape.items()):
            runs = runs.repeated(size).naming(name, *([] if nested else [grid_axis(axis)]))
        if not nested:
            aliased = dict(params.get("input_output_aliases", {})).values()
            results = (Source(var.aval) for at, var in enumerate(eqn.outvars) if at not in aliased)
            given = [Operand(*pair) for pair in _arrays(jaxpr, [*operands, *results])]
        yield Frame(jaxpr, given, runs), math.prod(mesh.shape.values())


def _arrays(jaxpr: compat.Jaxpr, arrays: Sequence[Source]) -> list[tuple[Any, Source]]:
    """Each with the type of the reference to it. Nothing is known of one that is written to."""
    written = compat.written(jaxpr)
    return [
        (var.aval, Source(array.aval) if var in written else array)
        for var, array in zip(compat.variables(jaxpr)[1], arrays, strict=False)
    ]
