"""A jaxpr's variables as sources, given those of its inputs."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from jax.extend.core import Literal

from flopcount.trace import compat
from flopcount.trace.arrays import is_reference
from flopcount.trace.calls import CALLS, called
from flopcount.trace.known.elements import Asked, rule_for_elements
from flopcount.trace.known.runs import Array, Runs, UnknownError
from flopcount.trace.known.shards import Devices
from flopcount.trace.known.sources import DEEPEST, At, Constant, Reader, Source
from flopcount.trace.registry import BUILT_IN, Fusion

_NEED_ONE_OPERAND = ("and", "or", "min", "max")  # for some reader to bound them
_HINTS = ("multiple_of", "max_contiguous", "layout_cast")
_NO_VIEW_OF_THE_SAME = ("reshape", "squeeze", "bitcast_convert_type", "freeze")
_UNSETTLED = object()
_ONCE = Runs()


class Frame:
    def __init__(
        self, jaxpr: compat.Jaxpr, given: Sequence[Source] = (), runs: Runs = _ONCE
    ) -> None:
        """Nothing is known of the inputs that come after those ``given``."""
        self.jaxpr, self.given, self.runs = jaxpr, given, runs
        self._sources: dict[Any, Source] = {}
        self._calls: dict[int, tuple[compat.Equation, Frame]] = {}
        self._shard_maps: dict[int, tuple[Devices, Frame]] = {}

    def source(self, atom: Any) -> Source:
        """Through calls and mere labels, to where the array is really made."""
        if type(atom) is Literal:
            return Constant(atom.aval, atom.val)
        frame, through = self, []
        while (found := frame._sources.get(atom)) is None:
            through.append((frame, atom))
            if atom not in frame._makers:
                found = frame._input(atom)
                break
            eqn, which = frame._makers[atom]
            if eqn.primitive.name in CALLS:
                frame = frame.called_by(eqn)
                atom = compat.opened(frame.jaxpr).outvars[which]
            elif _is_label(eqn):
                atom = eqn.invars[which]
            else:
                found = FROM_BODIES.get(eqn.primitive.name, Computed)(frame, eqn, which)
                break
            if type(atom) is Literal:
                found = Constant(atom.aval, atom.val)
                break
        for frame, atom in through:
            frame._sources[atom] = found
        return found

    def operands(self, eqn: compat.Equation) -> Sequence[Source]:
        return _Operands(self, eqn.invars)

    def result(self, which: int) -> Source:
        return self.source(compat.opened(self.jaxpr).outvars[which])

    def within(self, calls: Sequence[compat.Equation]) -> "Frame":
        """That of the last of some calls, each of which is inside the one before."""
        frame = self
        for eqn in calls:
            frame = frame.called_by(eqn)
        return frame

    def called_by(self, eqn: compat.Equation) -> "Frame":
        if id(eqn) not in self._calls:
            body, atoms = called(eqn, list(eqn.invars))
            self._calls[id(eqn)] = eqn, Frame(body, _Operands(self, atoms), self.runs)
        return self._calls[id(eqn)][1]

    def mapped_by(self, eqn: compat.Equation) -> tuple[Devices, "Frame"]:
        """The body of a shard_map, and the devices that run it."""
        if id(eqn) not in self._shard_maps:
            devices = Devices(eqn, self.runs)
            body = Frame(eqn.params["jaxpr"], devices.shards(self.operands(eqn)), devices.runs)
            self._shard_maps[id(eqn)] = devices, body
        return self._shard_maps[id(eqn)]

    def _input(self, var: Any) -> Source:
        if (at := self._places[var]) < 0:
            return Constant(var.aval, self.jaxpr.consts[at])
        if at >= len(self.given):
            return Source(var.aval)
        # A value that becomes a reference, and is written to, doesn't stay what it was.
        is_copied = is_reference(var.aval) and not is_reference(self.given[at].aval)
        return (
            Source(var.aval) if is_copied and var in compat.written(self.jaxpr) else self.given[at]
        )

    @cached_property
    def _places(self) -> dict[Any, int]:
        """Among its inputs or, if negative, its constants."""
        held, inputs = compat.variables(self.jaxpr)
        return {var: at for at, var in enumerate((*held, *inputs), -len(held))}

    @cached_property
    def _makers(self) -> dict[Any, tuple[compat.Equation, int]]:
        eqns = compat.opened(self.jaxpr).eqns
        return {var: (eqn, which) for eqn in eqns for which, var in enumerate(eqn.outvars)}


class _Operands(Sequence[Source]):
    """Each is looked up only if it is wanted."""

    def __init__(self, frame: Frame, atoms: Sequence[Any]) -> None:
        self._frame, self._atoms = frame, atoms

    def __len__(self) -> int:
        return len(self._atoms)

    def __getitem__(self, at: Any) -> Any:
        atoms = self._atoms[at]
        return _Operands(self._frame, atoms) if type(at) is slice else self._frame.source(atoms)


def _is_label(eqn: compat.Equation) -> bool:
    name = eqn.primitive.name
    rule = BUILT_IN.get(name)
    if name == "convert_element_type":
        return bool(eqn.invars[0].aval.dtype == eqn.outvars[0].aval.dtype)
    if name in _HINTS:
        return True
    is_view = rule and rule.fusion is Fusion.VIEW and name not in _NO_VIEW_OF_THE_SAME
    pairs = zip(eqn.invars, eqn.outvars, strict=False)
    return bool(is_view and len(eqn.invars) == len(eqn.outvars)) and all(
        getattr(given.aval, "shape", None) == getattr(made.aval, "shape", ())
        for given, made in pairs
    )


class Computed(Source):
    """What an equation makes."""

    def __init__(self, frame: Frame, eqn: compat.Equation, which: int) -> None:
        super().__init__(eqn.outvars[which].aval)
        self.frame, self.eqn, self.which = frame, eqn, which
        self.name: str = eqn.primitive.name
        self._rule = rule_for_elements(eqn)
        self._fact: Hashable = _UNSETTLED

    @property
    def operands(self) -> Sequence[Source]:
        return self.frame.operands(self.eqn)

    def fact(self, depth: int = 0) -> Hashable:
        if self._fact is _UNSETTLED:
            self._fact = self._find_fact(depth) if depth < DEEPEST else None
        return self._fact

    def _find_fact(self, depth: int) -> Hashable:
        if not self._rule or not isinstance(self.aval.dtype, np.dtype):
            return None
        needs_all = self.name not in _NEED_ONE_OPERAND or self.aval.dtype.kind not in "biu"
        facts = []
        for operand in () if self.name == "query_cluster_cancel" else self.operands:
            facts.append(operand.fact(depth + 1))
            if needs_all and facts[-1] is None:
                return None
        if facts and all(fact is None for fact in facts):
            return None
        return hash((id(self.eqn), self.which, *facts))

    def element(self, at: At, reader: Reader) -> Array:
        if not self._rule:
            raise UnknownError
        asked = Asked(self.eqn, self.which, self.operands, at, reader, self.frame.runs)
        return np.asarray(self._rule(asked)).astype(self.aval.dtype, copy=False)


class _Assembled(Computed):
    """What a shard_map makes. JAX hoists masks out of a loop in one, and passes them to another."""

    def _find_fact(self, depth: int) -> Hashable:
        inner = self.frame.mapped_by(self.eqn)[1].result(self.which).fact(depth + 1)
        return None if inner is None else hash((id(self.eqn), self.which, inner))

    def element(self, at: At, reader: Reader) -> Array:
        devices, body = self.frame.mapped_by(self.eqn)
        return devices.read_result(self.which, body.result(self.which), at, reader)


FROM_BODIES: dict[str, type[Computed]] = {"shard_map": _Assembled}  # loops.py adds the scan's
