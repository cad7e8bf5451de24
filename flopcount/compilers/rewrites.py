"""What the GPU and TPU compilers do to collectives just after partitioning, and a CPU's doesn't."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from flopcount.compilers.hlo_text import Instruction, Module
from flopcount.compilers.placement import group_of

_RELABELLING = ("copy", "reshape", "transpose", "convert")

_Users = Mapping[str, list[Instruction]]


def rewrite_collectives(module: Module, mesh: Mapping[str, int]) -> None:
    sums: dict[str, dict[int, Instruction]] = {}  # taken out of each body, by the carry they add to
    loop_bodies = _loop_bodies(module)
    for name, body in module.computations.items():  # which come before their callers
        body[:] = _with_scatters(list(_with_sums_after_loops(body, sums)), mesh)
        if name in loop_bodies:
            sums[name] = _accumulated(body)
            hoisted = {each.name for each in sums[name].values()}
            body[:] = [_idle(each) if each.name in hoisted else each for each in body]


def _with_scatters(body: list[Instruction], mesh: Mapping[str, int]) -> list[Instruction]:
    """An all-reduce of which each device keeps only its own part is a reduce-scatter."""
    users, changed = _users(body), {}
    for each in body:
        if each.opcode == "all-reduce" and (kept := _only_user(each, users)):
            parts = each.shapes[0].size // max(kept.shapes[0].size, 1)
            if kept.opcode == "dynamic-slice" and parts % group_of(each, mesh).size == 0:
                shape = kept.shapes[0]._replace(
                    dtype=each.shapes[0].dtype, bits=each.shapes[0].bits
                )
                changed[each.name] = each._replace(opcode="reduce-scatter", shapes=(shape,))
                changed[kept.name] = _idle(kept)
                for between in _relabellings(each, users):
                    own = between.shapes[0]._replace(sizes=shape.sizes)
                    changed[between.name] = between._replace(shapes=(own,))
    return [changed.get(each.name, each) for each in body]


def _accumulated(body: list[Instruction]) -> dict[int, Instruction]:
    """A loop that only adds up the results of an all-reduce can leave it until the end."""
    users, by_name = _users(body), {each.name: each for each in body}
    found = {}
    for each in body:
        total = _only_user(each, users) if each.opcode == "all-reduce" else None
        if total and total.opcode == "add" and (root := _only_user(total, users)) and root.is_root:
            for operand in map(by_name.__getitem__, total.operands):
                while operand.opcode == "copy":
                    operand = by_name[operand.operands[0]]
                if operand.opcode == "get-tuple-element" and _only_user(operand, users) is total:
                    found[operand.numbers("index")[0]] = each
    return found


def _with_sums_after_loops(
    body: list[Instruction], sums: Mapping[str, Mapping[int, Instruction]]
) -> Iterator[Instruction]:
    loops = {each.name: sums[each.called("body")[0]] for each in body if each.opcode == "while"}
    for each in body:
        owed = loops.get(each.operands[0]) if each.opcode == "get-tuple-element" else None
        if owed and (summed := owed.get(each.numbers("index")[0])):
            partial = each._replace(name=f"{each.name}.partial", is_root=False)
            yield partial
            yield each._replace(
                opcode=summed.opcode, operands=(partial.name,), attributes=summed.attributes
            )
        else:
            yield each


def _loop_bodies(module: Module) -> set[str]:
    everything = (each for body in module.computations.values() for each in body)
    return {each.called("body")[0] for each in everything if each.opcode == "while"}


def _idle(instruction: Instruction) -> Instruction:
    return instruction._replace(opcode="copy", operands=instruction.operands[:1])


def _users(body: list[Instruction]) -> _Users:
    users = defaultdict(list)
    for each in body:
        for operand in each.operands:
            users[operand].append(each)
    return users


def _relabellings(instruction: Instruction, users: _Users) -> Iterator[Instruction]:
    while len(after := users[instruction.name]) == 1 and after[0].opcode in _RELABELLING:
        yield (instruction := after[0])


def _only_user(instruction: Instruction, users: _Users) -> Instruction | None:
    *_, last = instruction, *_relabellings(instruction, users)
    return users[last.name][0] if len(users[last.name]) == 1 else None
