"""The scope and phase of an equation: from its name stack, or else from what it serves."""

import re
from typing import Any, NamedTuple

from flopcount.core.cost import Phase
from flopcount.trace import compat
from flopcount.trace.graph import Scope

_RECOMPUTATION = "rematted_computation"
_PHASE_OF_TRANSFORM: dict[str, Phase] = {"jvp": "forward", "transpose": "backward"}
_PRECEDENCE = {None: 0, "other": 1, "forward": 2, "backward": 3, "recompute": 4}
TAG = "flopcount_equation_"  # see sharded/tags.py
# JAX's own scopes: those of checkpoints and kernels, and the subscripts of each einsum.
_NOT_A_LAYER = re.compile(
    rf"{_RECOMPUTATION}|{TAG}\d+|checkpoint|shard_map|[\w.,\s]*(->|,)[\w.,\s]*"
)
_EQUINOX_CLASS = "eqx."


class Place(NamedTuple):
    scope: Scope = ()
    phase: Phase | None = None  # None outside differentiation


def nested_phase(outer: Phase | None, inner: Phase | None) -> Phase | None:
    """A forward pass inside a backward one is backward, and all of a recomputation is that."""
    return max(outer, inner, key=_PRECEDENCE.__getitem__)


class Scopes:
    """Reads name stacks, each of which is relative to the equation that encloses it."""

    def __init__(self, keep_class_names: bool) -> None:
        self._keep_class_names = keep_class_names
        self._places: dict[tuple[Place, Any], Place] = {}
        self._forward: set[Scope] = set()

    def place(self, eqn: compat.Equation, outer: Place, in_backward_body: bool) -> Place:
        stack = eqn.source_info.name_stack.stack
        if not stack:
            return outer
        place = self._places.get((outer, stack))
        if place is None:
            place = self._places[outer, stack] = self._read(stack, outer, in_backward_body)
        return place

    def _read(self, stack: Any, outer: Place, in_backward_body: bool) -> Place:
        scope, phase = outer
        for entry in stack:
            if compat.is_transform(entry):
                phase = nested_phase(phase, _PHASE_OF_TRANSFORM.get(entry.name))
            elif entry.name == _RECOMPUTATION:
                phase = "recompute"
            elif self._is_layer(entry.name):
                scope = (*scope, *filter(None, entry.name.split("/")))
        if in_backward_body or phase in ("backward", "recompute"):
            return Place(self._without_replay(scope), phase)
        self._forward.update(scope[: end + 1] for end in range(len(scope)))
        return Place(scope, phase)

    def _is_layer(self, name: str) -> bool:
        if name.startswith(_EQUINOX_CLASS):
            return self._keep_class_names
        return not _NOT_A_LAYER.fullmatch(name)

    def _without_replay(self, scope: Scope) -> Scope:
        """Backward passes can repeat part of a stack, as in a/b/a/b/c. The forward one didn't."""
        if scope in self._forward:
            return scope
        for length in range(len(scope) // 2, 0, -1):
            for middle in range(length, len(scope) - length + 1):
                end = middle + length
                repeats = scope[middle - length : middle] == scope[middle:end]
                if repeats and scope[:end] not in self._forward:
                    return self._without_replay(scope[:middle] + scope[end:])
        return scope
