"""What the partitioner's instructions cost: each its share of the equation that it came from."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from flopcount.compilers.hlo_text import COLLECTIVES, Instruction, Shape
from flopcount.compilers.placement import group_of
from flopcount.core.collective import Collective
from flopcount.core.cost import Credit, Gemm, Op
from flopcount.trace.arrays import elements
from flopcount.trace.graph import Body, Node
from flopcount.trace.registry import Fusion, Rule, Work
from flopcount.trace.rules.contractions import dot_gemm
from flopcount.trace.sites import Site

_VIEWS = ("tuple", "copy", "reshape", "bitcast", "bitcast-convert", "opt-barrier", "after-all")
_CONTRACTIONS = ("dot", "ragged-dot", "convolution")
_FUSIONS = {
    opcode: fusion
    for fusion, opcodes in {
        Fusion.TRANSPOSE: "transpose",
        Fusion.EXPAND: "broadcast iota partition-id replica-id",
        Fusion.SLICE: "slice dynamic-slice gather",
        Fusion.UPDATE: "dynamic-update-slice scatter",
        Fusion.REDUCE: "reduce reduce-window",
        Fusion.KERNEL: f"""{" ".join((*_CONTRACTIONS, *COLLECTIVES))} custom-call while conditional
            opt-barrier sort topk fft select-and-scatter cholesky triangular-solve rng
            rng-bit-generator""",
    }.items()
    for opcode in opcodes.split()
}

_Made = tuple[Node, Instruction, Sequence[Shape], Site | None]


def is_view(instruction: Instruction, given: Sequence[Shape], made_here: bool) -> bool:
    if instruction.opcode in ("broadcast", "slice", "dynamic-slice", "convert"):
        before, after = given[0], instruction.shapes[0]
        return (before.size, before.dtype) == (after.size, after.dtype)
    if instruction.opcode == "custom-call":
        return "annotate_device_placement" in instruction.attributes
    return instruction.opcode in _VIEWS or (instruction.opcode == "transpose" and made_here)


def rule_of(instruction: Instruction) -> Rule:
    """That of an instruction which does none of an equation's arithmetic."""
    fusion = _FUSIONS.get(instruction.opcode, Fusion.MAP)
    return Rule(
        lambda op: None, "collective" if instruction.opcode in COLLECTIVES else "movement", fusion
    )


def price_instructions(made: Iterable[_Made], mesh: Mapping[str, int]) -> dict[Node, Site]:
    """Gives every node its work. Returns the equations of those that do the work of one."""
    by_origin: dict[Site, list[_Made]] = defaultdict(list)
    for each in made:
        node, instruction, given, origin = each
        node.work = Work(dtype=(*instruction.shapes, *given)[0].dtype)
        if instruction.opcode in COLLECTIVES:
            node.work = _exchange(instruction, given, mesh, Site(node).source)
            if origin and origin.node.rule and origin.node.rule.kind == "collective":
                node.name = origin.node.name
        elif origin and not node.body and not (origin.node.body and origin.node.body.graphs):
            by_origin[origin].append(each)
    origins = {}
    for origin, parts in by_origin.items():
        if not (origin.node.rule and origin.node.rule.kind == "collective" and _is_plain(parts)):
            for node, instruction, given, _ in _principal(parts, origin.node):
                _take_share(node, instruction, given, origin.node)
                origins[node] = origin
    return origins


def _is_plain(parts: Sequence[_Made]) -> bool:
    return all(instruction.opcode != "custom-call" for _, instruction, _, _ in parts)


def _exchange(
    instruction: Instruction, given: Sequence[Shape], mesh: Mapping[str, int], source: str
) -> Work:
    kind, group = COLLECTIVES[instruction.opcode], group_of(instruction, mesh)
    if instruction.opcode == "ragged-all-to-all":  # the rest are where it goes
        given = given[:1]
    size = instruction.nbytes if kind == "all-gather" else sum(shape.nbytes for shape in given)
    collective = Collective(
        kind, group.axes, group.size, size, source=source, senders=group.senders
    )
    reduced = sum(shape.size for shape in given) if "reduce" in kind else 0
    return Work(
        reduced * (group.size - 1) // group.size,
        collective_bytes=collective.sent_bytes,
        dtype=given[0].dtype,
        collective=collective,
    )


def _principal(parts: Sequence[_Made], origin: Node) -> list[_Made]:
    """An equation may become many instructions. Its work goes to those that are most like it."""
    if contractions := [part for part in parts if part[1].opcode in _CONTRACTIONS]:
        return contractions

    def likeness(part: _Made) -> tuple[bool, int]:
        node, instruction, given, _ = part
        return node.fusion is origin.fusion, max(s.size for s in (*given, *instruction.shapes))

    return [max(reversed(parts), key=likeness)]


def _take_share(node: Node, instruction: Instruction, given: Sequence[Shape], origin: Node) -> None:
    sizes = [elements(var.aval) for var in (*origin.eqn.invars, *origin.eqn.outvars)]
    own = [shape.size for shape in (*given, *instruction.shapes)]
    if node.fusion is origin.fusion is Fusion.UPDATE:
        at = 2 if instruction.opcode == "scatter" else 1
        sizes, own = sizes[at : at + 1], own[at : at + 1]
    part, whole = min(max(own), max(sizes)), max(*sizes, 1)
    node.name = origin.name
    if origin.body:  # a kernel
        node.body = Body([_scaled_op(op, part, whole) for op in origin.body.ops])
        node.scope = node.layer or ()
    elif origin.rule and (work := origin.work):
        gemm = work.gemm and _local_gemm(instruction, given, origin, work.gemm, part / whole)
        scratch_bytes = work.scratch_bytes * part // whole
        if gemm and work.gemm:
            part, whole = math.prod(gemm), math.prod(work.gemm) or 1
        dtype = work.dtype or (node.work and node.work.dtype)
        node.work = _scaled(work, part, whole)._replace(
            gemm=gemm, dtype=dtype, scratch_bytes=scratch_bytes
        )
        node.rule = origin.rule
        if origin.fusion is Fusion.KERNEL:
            node.fusion = Fusion.KERNEL


def _scaled(work: Work, part: int, whole: int) -> Work:
    again = work.recomputed and _scaled(work.recomputed, part, whole)
    amounts = (work.flops, work.matmul_flops, work.transcendentals)
    flops, matmul_flops, transcendentals = (amount * part // whole for amount in amounts)
    return Work(flops, matmul_flops, transcendentals, gemm=work.gemm, recomputed=again)._replace(
        precision=work.precision,
        groups=work.groups,
        credit=_scaled_credit(work.credit, part, whole),
    )


def _scaled_op(op: Op, part: int, whole: int) -> Op:
    """A kernel that is split runs fewer of its blocks."""
    amounts = ("matmul_flops", "flops", "transcendentals", "bytes", "unfused_bytes")
    scaled = {name: getattr(op, name) * part // whole for name in amounts}
    return op._replace(**scaled, credit=_scaled_credit(op.credit, part, whole), copies=1)


def _scaled_credit(credit: Credit | None, part: int, whole: int) -> Credit | None:
    return credit and Credit(*(flops * part // whole for flops in credit))


def _local_gemm(
    instruction: Instruction, given: Sequence[Shape], origin: Node, whole: Gemm, share: float
) -> Gemm:
    if instruction.opcode == "convolution":
        return _convolution_gemm(instruction, given[1], origin, whole)
    if instruction.opcode not in _CONTRACTIONS:
        return whole._replace(batch=max(round(whole.batch * share), 1))
    lhs, rhs = (
        [instruction.numbers(f"{side}_{role}_dims") for role in ("contracting", "batch")]
        for side in ("lhs", "rhs")
    )
    numbers = tuple(zip(lhs, rhs, strict=True))
    return dot_gemm(given[0].sizes, given[1].sizes, numbers, instruction.numbers("rhs_group_dims"))


def _convolution_gemm(instruction: Instruction, rhs: Shape, origin: Node, whole: Gemm) -> Gemm:
    """Its taps shrink as those of a convolution without holes would."""
    _, rhs_labels, out_labels = re.split("_|->", instruction.attribute("dim_labels"))
    out, written = instruction.shapes[0], origin.eqn
    _, rhs_spec, out_spec = written.params["dimension_numbers"]
    written_rhs, written_out = written.invars[1].aval, written.outvars[0].aval
    groups = math.prod(
        instruction.numbers(f"{kind}_group_count")[0]
        if instruction.attribute(f"{kind}_group_count")
        else 1
        for kind in ("feature", "batch")
    )
    features, written_features = out.sizes[out_labels.index("f")], written_out.shape[out_spec[1]]
    k = whole.k * rhs.sizes[rhs_labels.index("i")] // written_rhs.shape[rhs_spec[1]]
    products = math.prod(whole) * (out.size * rhs.size * written_features)
    products //= written_out.size * written_rhs.size * features
    return Gemm(groups, max(products // (k * features), 1), k, features // groups)
