"""The cost table, which both counters fill and every prediction reads."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import inf, prod
from typing import Any, Literal, NamedTuple

from flopcount.core import cost_tree, units
from flopcount.core.collective import Collective
from flopcount.core.flop_shares import FlopsByPrecision
from flopcount.core.peak import Holding, Moment
from flopcount.core.precisions import precision_of

Phase = Literal["forward", "backward", "recompute", "other"]
Kind = Literal[
    "matmul", "conv", "attention", "elementwise", "reduction", "movement", "collective", "other"
]
CACHE_READS = ("cached_scores", "cached_values")  # the primitives of a decoder's attention


class Gemm(NamedTuple):
    """A contraction seen as ``batch`` products of an m×k matrix with a k×n one."""

    batch: int
    m: int
    k: int
    n: int


class AsRun(NamedTuple):
    """What an operation is timed as on an accelerator, where that isn't what it is counted as.

    A traced one may stand for its neighbours too (trace/merging.py), which are then ``ABSORBED``.
    """

    kind: Kind
    flops: int
    transcendentals: int
    bytes: int
    unfused_bytes: int
    fused: bool

    def shared(self, devices: int) -> "AsRun":
        flops, exps, moved, unfused = (amount // devices for amount in self[1:5])
        return AsRun(self.kind, flops, exps, moved, unfused, self.fused)


ABSORBED = AsRun("elementwise", 0, 0, 0, 0, True)


class Credit(NamedTuple):
    """The FLOPs of one of attention's products, whichever blocks of it ran."""

    every: int  # with every score
    visible: int  # with those that no mask hides


class Op(NamedTuple):
    """One line of the table. Its amounts are for one run, and it runs ``repeat`` times."""

    primitive: str
    kind: Kind
    dtype: str  # as NumPy names it
    matmul_flops: int = 0
    flops: int = 0  # matmul_flops and all other arithmetic
    transcendentals: int = 0
    bytes: int = 0  # memory traffic that is left after fusion
    unfused_bytes: int = 0  # traffic if every operation ran as a kernel of its own
    collective_bytes: int = 0
    fused: bool = False  # runs inside another operation's kernel
    gemm: Gemm | None = None
    as_run: AsRun | None = None
    collective: Collective | None = None  # one run of it, in a device's table
    precision: str | None = None  # of a contraction that asks for another than its dtype's
    groups: int = 1  # of a ragged product, of which each row meets one
    credit: Credit | None = None  # where a model is credited with other than matmul_flops
    copies: int = 1  # devices that each do the same work, all of which ``repeat`` counts
    scope: tuple[str, ...] = ()
    phase: Phase = "forward"
    repeat: int = 1

    @property
    def arithmetic(self) -> str:
        """The precision that it is to be worked in."""
        return self.precision or precision_of(self.dtype)

    @property
    def credited(self) -> Credit:
        return self.credit or Credit(self.matmul_flops, self.matmul_flops)


def senders_of(op: Op, devices: int) -> int:
    """How many send what an operation in a device's table does."""
    return round(devices * op.collective.senders) if op.collective else devices


class Memory(NamedTuple):
    """The bytes that are alive at one moment. In a ``Step``, each is an array of them."""

    weights: Any = 0
    gradients: Any = 0
    optimizer: Any = 0
    activations: Any = 0  # saved for the backward pass
    workspace: Any = 0  # the batch, and what is in use for a moment
    copies: Any = 0  # of weights that have been cast or gathered

    @property
    def total(self) -> Any:
        return sum(self)

    def scaled(self, factor: Any, *kinds: str) -> "Memory":
        return self._replace(**{kind: getattr(self, kind) * factor for kind in kinds})


@dataclass(frozen=True, repr=False)
class Cost:
    """What a computation costs. Counts are exact integers; a multiply-accumulate is 2 FLOPs.

    ``unknown`` lists operations that could not be counted and ``assumptions`` what had to be
    supposed. Both are empty when the count is exact. The ``by_`` views add up to the whole. Of
    memory, each scope has its share of the peak, and the other views have none.

    The amounts of a sharded computation are for the program as it is written, over all its
    ``devices``, and ``per_device`` has those of one. Memory is always that of one device.
    """

    ops: tuple[Op, ...] = ()
    peak_memory_bytes: int = 0
    unknown: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = ()
    allocations: tuple[int, ...] = ()  # bytes of each block that a call allocates, if traced
    memory: tuple[Holding, ...] = ()  # what is alive at the peak, the largest first
    advice: tuple[str, ...] = ()
    mesh: Mapping[str, int] = field(default_factory=dict, hash=False)  # empty on one device
    shardings: Mapping[str, str] = field(default_factory=dict, hash=False)  # by argument
    _timeline: tuple[Moment, ...] = ()
    _device_ops: tuple[Op, ...] = ()
    _frugal_memory: tuple[Holding, ...] = ()  # the peak, if no exchange were to be hidden
    _tpu_memory: tuple[Holding, ...] = ()  # the peak there, if it was traced
    _split_evenly: bool = False  # as a guess, where the partitioner couldn't be asked

    @property
    def devices(self) -> int:
        """JAX's, in the mesh: 1 unless it is sharded."""
        return prod(self.mesh.values())

    @cached_property
    def per_device(self) -> "Cost":
        """What the busiest device does, work that others repeat included."""
        return replace(self, ops=self._device_ops, mesh={}, _device_ops=()) if self.mesh else self

    @cached_property
    def collectives(self) -> tuple[Collective, ...]:
        """Those that each device takes part in, be they written or added by the partitioner."""
        counts: Counter[Collective] = Counter()
        for op in self.per_device.ops:
            if op.collective:
                counts[replace(op.collective, scope="/".join(op.scope))] += op.repeat
        return tuple(replace(each, count=count) for each, count in counts.items())

    @cached_property
    def matmul_flops(self) -> int:
        """Of contractions: dots, convolutions, and those inside kernels."""
        return sum(op.matmul_flops * op.repeat for op in self.ops)

    @cached_property
    def flops(self) -> int:
        """Those and all other arithmetic."""
        return sum(op.flops * op.repeat for op in self.ops)

    @cached_property
    def transcendentals(self) -> int:
        """Evaluations of exp, tanh, sqrt and the like. Each is also one of ``flops``."""
        return sum(op.transcendentals * op.repeat for op in self.ops)

    @cached_property
    def bytes(self) -> int:
        """Memory traffic, estimated from what XLA would fuse."""
        return sum(op.bytes * op.repeat for op in self.ops)

    @cached_property
    def collective_bytes(self) -> int:
        """Sent by all the devices."""
        return sum(op.collective_bytes * op.repeat for op in self.ops)

    @cached_property
    def model_flops(self) -> int:
        """What MFU credits: no recomputation, optimiser or replica, and every attention score."""
        return sum(self._by_precision.model.values())

    @cached_property
    def causal_model_flops(self) -> int:
        """The same, with only the scores that no mask hides."""
        return sum(self._by_precision.causal.values())

    @cached_property
    def _by_precision(self) -> FlopsByPrecision:
        return FlopsByPrecision.of(self.ops)

    @cached_property
    def matmul_dtype(self) -> str | None:
        """The dtype that holds most of the ``matmul_flops``, if there are any."""
        shares = Counter({dtype: part.matmul_flops for dtype, part in self.by_dtype().items()})
        return shares.most_common(1)[0][0] if self.matmul_flops else None

    def by_scope(self, depth: int | None = None) -> dict[str, "Cost"]:
        """Cost per layer, named ``outer/inner``; ``depth`` keeps only the outer levels."""
        parts = self._grouped(lambda op: "/".join(op.scope[:depth]))
        held = defaultdict(list)
        for each in self.memory:
            name = "/".join(each.scope.split("/")[:depth])
            while name and name not in parts:  # as for an argument that nothing reads
                name = name.rpartition("/")[0]
            held[name].append(each)
        idle = Cost(mesh=self.mesh)
        return {name: parts.get(name, idle)._holding(held[name]) for name in (*parts, *held)}

    def by_phase(self) -> dict[str, "Cost"]:
        """Cost of ``forward``, ``backward``, ``recompute`` and ``other``."""
        return self._grouped(lambda op: op.phase)

    def by_primitive(self) -> dict[str, "Cost"]:
        """Cost of each of JAX's primitives."""
        return self._grouped(lambda op: op.primitive)

    def by_dtype(self) -> dict[str, "Cost"]:
        """Cost in each dtype."""
        return self._grouped(lambda op: op.dtype)

    def _grouped(self, key: Callable[[Op], str]) -> dict[str, "Cost"]:
        groups: dict[str, tuple[list[Op], list[Op]]] = defaultdict(lambda: ([], []))
        for table, ops in enumerate((self.ops, self._device_ops)):
            for op in ops:
                groups[key(op)][table].append(op)
        return {
            name: Cost(tuple(whole), mesh=self.mesh, _device_ops=tuple(own))
            for name, (whole, own) in groups.items()
            if whole  # a device also slices and pads, which the program as written doesn't
        }

    def _on(self, is_tpu: bool, room: float = inf) -> "Cost":
        """On a device with so much room, of which XLA spends only what is spare on overlap."""
        if is_tpu:
            return self._holding(list(self._tpu_memory))
        if not self._frugal_memory or self.peak_memory_bytes <= room:
            return self
        note = (
            f"With room for it, XLA would hold {units.size(self.peak_memory_bytes)} to hide the "
            "exchange of gradients. It is taken to give that up here."
        )
        frugal = self._holding(list(self._frugal_memory))
        return replace(frugal, assumptions=(*self.assumptions, note), _frugal_memory=())

    def _holding(self, memory: list[Holding]) -> "Cost":
        peak = sum(each.bytes for each in memory)
        return replace(self, peak_memory_bytes=peak, memory=tuple(memory)) if memory else self

    def tree(self, depth: int | None = None) -> str:
        """The layers drawn as a tree, which is what ``print`` shows, to ``depth`` levels."""
        return "\n".join([cost_tree.as_text(self._tree_lines(depth)), *self._notes()])

    def _tree_lines(self, depth: int | None) -> list[cost_tree.Line]:
        return cost_tree.tree_lines(
            (
                part.ops[0].scope[:depth],
                cost_tree.Amounts(part.matmul_flops, part.flops, part.bytes),
            )
            for part in self.by_scope(depth).values()
            if part.ops
        )

    def _notes(self) -> list[str]:
        memory = [f"Peak memory: {units.size(self.peak_memory_bytes)}"]
        if self.mesh:
            device = self.per_device
            memory = [
                f"Each of {self.devices:,} devices: {units.flops(device.flops)}, "
                f"{units.size(device.collective_bytes)} sent, and peak memory of "
                f"{units.size(self.peak_memory_bytes)}"
            ]
        caveats = (*self.unknown, *self.assumptions, *self.advice)
        return [*(memory if self.peak_memory_bytes else ()), *caveats]

    def __str__(self) -> str:
        return self.tree()

    def _repr_html_(self) -> str:
        return cost_tree.as_html(self._tree_lines(None), self._notes())

    def __repr__(self) -> str:
        return (
            f"Cost(matmul_flops={self.matmul_flops:_}, flops={self.flops:_}, "
            f"bytes={self.bytes:_}, peak_memory={units.size(self.peak_memory_bytes)}"
            f"{f', devices={self.devices:_}' if self.mesh else ''})"
        )
