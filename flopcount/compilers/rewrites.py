"""What the GPU and TPU compilers do to collectives just after partitioning, and a CPU's doesn't."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping

from flopcount.compilers.hlo_text import Instruction, Module, Shape
from flopcount.compilers.placement import group_of

_RELABELLING = ("copy", "reshape", "transpose", "convert")
_MOVING = ("all-gather", "all-to-all", "collective-permute")

_Users = Mapping[str, list[Instruction]]


def rewrite_collectives(
    module: Module, mesh: Mapping[str, int], is_written: Callable[[Instruction], bool]
) -> None:
    """Those that the user has written stay as they are."""
    everything = [each for body in module.computations.values() for each in body]
    loop_bodies = {each.called("body")[0] for each in everything if each.opcode == "while"}
    sums = {
        each.attributes for each in everything if _is_sum(each, module) and not is_written(each)
    }
    owed: dict[str, dict[int, Instruction]] = {}  # taken out of each body, by the carry they add to
    for name, body in module.computations.items():  # which come before their callers
        body[:] = _with_sums_joined(list(_with_sums_after_loops(body, owed)), sums)
        body[:] = _with_scatters_joined(_with_scatters(body, sums, mesh), sums)
        body[:] = _with_narrow_moves(body, is_written)
        if name in loop_bodies:
            owed[name] = _accumulated(body, sums)
            hoisted = {each.name for each in owed[name].values()}
            body[:] = [_idle(each) if each.name in hoisted else each for each in body]


def _is_sum(instruction: Instruction, module: Module) -> bool:
    if instruction.opcode != "all-reduce":
        return False
    return module.computations[instruction.called("to_apply")[0]][-1].opcode == "add"


def _is_among(instruction: Instruction, sums: set[str]) -> bool:
    """They are known by their attributes, which go with them wherever they are moved."""
    return instruction.opcode == "all-reduce" and instruction.attributes in sums


def _with_sums_joined(body: list[Instruction], sums: set[str]) -> list[Instruction]:
    """The sum of two all-reduces is one all-reduce, as in the gradient of what q, k and v read."""
    users, done = _users(body), dict[str, Instruction]()

    def source(name: str) -> Instruction | None:
        while len(users[name]) == 1 and done[name].opcode in _RELABELLING:
            name = done[name].operands[0]
        return done[name] if len(users[name]) == 1 and _is_among(done[name], sums) else None

    for each in body:
        one, other = map(source, each.operands) if each.opcode == "add" else (None, None)
        if one and other and _same_groups(one, other):
            changed = (_idle(one), _idle(other), *_summed_after(each, other))
            done |= {it.name: it for it in changed}
        else:
            done[each.name] = each
    return list(done.values())


def _with_scatters(
    body: list[Instruction], sums: set[str], mesh: Mapping[str, int]
) -> list[Instruction]:
    """An all-reduce of which each device keeps only its own part is a reduce-scatter."""
    users, changed = _users(body), {}
    for each in body:
        if _is_among(each, sums) and (kept := _only_user(each, users)):
            parts = each.shapes[0].size // max(kept.shapes[0].size, 1)
            if kept.opcode == "dynamic-slice" and parts % group_of(each, mesh).size == 0:
                sizes = kept.shapes[0].sizes
                changed[each.name] = _resized(each, sizes)._replace(opcode="reduce-scatter")
                changed[kept.name] = _idle(kept)
                changed |= {it.name: _resized(it, sizes) for it in _relabellings(each, users)}
    return [changed.get(each.name, each) for each in body]


def _with_scatters_joined(body: list[Instruction], sums: set[str]) -> list[Instruction]:
    """Of those whose results are added up, the last stands for all."""
    users, changed = _users(body), {}
    behind: dict[str, Instruction] = {}  # the one that each result is made of
    for each in body:
        given = [behind[name] for name in each.operands if name in behind and not users[name][1:]]
        if each.opcode == "reduce-scatter" and each.attributes in sums:
            behind[each.name] = each
        elif given and each.opcode in _RELABELLING:
            behind[each.name] = given[0]
        elif each.opcode == "add" and given[1:] and _same_groups(*given):
            changed[given[0].name] = given[0]._replace(opcode="dynamic-slice")
            behind[each.name] = given[1]
    return [changed.get(each.name, each) for each in body]


def _same_groups(*collectives: Instruction) -> bool:
    return len({each.attribute("replica_groups") for each in collectives}) == 1


def _with_narrow_moves(
    body: list[Instruction], is_written: Callable[[Instruction], bool]
) -> list[Instruction]:
    """Data that is only moved, and is cast just before or after, moves in the narrower type.

    A cast that several operations read stays where it is.
    """
    users, done = _users(body), dict[str, Instruction]()
    for each in body:
        if each.opcode in _MOVING and len(each.shapes) == 1 and not is_written(each):
            given = source = done[each.operands[0]]
            while source.opcode in _RELABELLING:
                source = done[source.operands[0]]
            last = (each, *(it for it in _relabellings(each, users) if not users[it.name][1:]))[-1]
            narrow = min(each.shapes[0], source.shapes[0], last.shapes[0], key=lambda it: it.bits)
            if narrow.bits < each.shapes[0].bits and "float" in narrow.dtype:
                cast = _cast(given, narrow, f"{each.name}.cast")
                done[cast.name] = cast
                each = _retyped(each, narrow)._replace(operands=(cast.name,))
        done[each.name] = each
    return list(done.values())


def _cast(given: Instruction, like: Shape, name: str) -> Instruction:
    return Instruction(name, _retyped(given, like).shapes, "convert", (given.name,), "", False)


def _retyped(instruction: Instruction, like: Shape) -> Instruction:
    return instruction._replace(shapes=(like._replace(sizes=instruction.shapes[0].sizes),))


def _accumulated(body: list[Instruction], sums: set[str]) -> dict[int, Instruction]:
    """A loop that only adds up the results of an all-reduce can leave it until the end."""
    users, by_name = _users(body), {each.name: each for each in body}
    found = {}
    for each in body:
        total = _only_user(each, users) if _is_among(each, sums) else None
        if total and total.opcode == "add" and (root := _only_user(total, users)) and root.is_root:
            for operand in map(by_name.__getitem__, total.operands):
                while operand.opcode == "copy":
                    operand = by_name[operand.operands[0]]
                if operand.opcode == "get-tuple-element" and _only_user(operand, users) is total:
                    found[operand.numbers("index")[0]] = each
    return found


def _with_sums_after_loops(
    body: list[Instruction], owed: Mapping[str, Mapping[int, Instruction]]
) -> Iterator[Instruction]:
    loops = {each.name: owed[each.called("body")[0]] for each in body if each.opcode == "while"}
    for each in body:
        due = loops.get(each.operands[0]) if each.opcode == "get-tuple-element" else None
        if due and (all_reduce := due.get(each.numbers("index")[0])):
            partial, total = _summed_after(each, all_reduce)
            cast = _cast(
                partial, all_reduce.shapes[0], f"{each.name}.cast"
            )  # as it was in the loop
            yield from (partial, cast, total._replace(shapes=cast.shapes, operands=(cast.name,)))
        else:
            yield each


def _summed_after(instruction: Instruction, all_reduce: Instruction) -> tuple[Instruction, ...]:
    partial = instruction._replace(name=f"{instruction.name}.partial", is_root=False)
    return partial, instruction._replace(
        opcode=all_reduce.opcode, operands=(partial.name,), attributes=all_reduce.attributes
    )


def _resized(instruction: Instruction, sizes: tuple[int, ...]) -> Instruction:
    return instruction._replace(shapes=(instruction.shapes[0]._replace(sizes=sizes),))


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
