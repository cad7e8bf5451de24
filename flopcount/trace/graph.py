"""A jaxpr with its calls inlined, in the form that the analyses annotate one after another."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import TYPE_CHECKING, Any, NamedTuple

from flopcount.core.cost import Op, Phase
from flopcount.trace.compat import Equation
from flopcount.trace.registry import Fusion, Rule, Work

if TYPE_CHECKING:
    from flopcount.trace.attention import Softmax
    from flopcount.trace.known.frames import Frame
    from flopcount.trace.memory.liveness import Lifetimes

Scope = tuple[str, ...]
Often = int | Fraction  # a number of runs, which may be an average
_NO_AXES: frozenset[Any] = frozenset()


def whole_if_it_is(repeat: Often) -> Any:
    """Within a body a repeat may be an average. Over all its runs it is an integer again."""
    return repeat.numerator if repeat.denominator == 1 else repeat


class Weight(NamedTuple):
    """An array that a layer owns, or one made from such arrays alone."""

    layer: Scope
    peers: int  # arrays in the argument that it came in, of which a model has more than a batch


class Duplicates(NamedTuple):
    """A shard_map's result that is laid out along axes on which all its shards are the same.

    Without ``check_vma``, that is how JAX passes all that a backward pass needs.
    """

    layout: Hashable
    axes: frozenset[Any]


class Value:
    """An array in memory. Views of it, such as reshapes, are the same Value."""

    __slots__ = (
        "duplicates", "fenced", "nbytes", "on_host", "producer", "returned", "shape", "users",
        "varies", "weight",
    )  # fmt: skip

    def __init__(
        self,
        nbytes: int,
        producer: "Node | None" = None,
        weight: Weight | None = None,
        on_host: bool = False,
        shape: Hashable = None,
    ) -> None:
        self.nbytes = nbytes
        self.shape = shape  # with its dtype, as it was made
        self.on_host = on_host
        self.producer = producer
        self.weight = weight
        self.users: list[Node] = []  # those that are live, last first
        self.returned = False
        self.fenced = False  # by a barrier, across which nothing is fused
        self.varies = _NO_AXES  # those of a shard_map along which it differs
        self.duplicates: Duplicates | None = None

    @property
    def held_bytes(self) -> int:
        return 0 if self.on_host else self.nbytes


class Body(NamedTuple):
    """What the jaxprs inside a loop, a branch or a kernel come to. Scopes are relative to it."""

    ops: Sequence[Op] = ()
    working_bytes: int = 0  # held while it runs, besides its inputs and results
    graphs: Sequence["Graph"] = ()  # the main one first; a kernel shows none
    names_layers: bool = False  # whether its scopes already hold the layers of its weights
    runs: Sequence[Often] = (1,)  # of each graph: a loop's trips, or a shard_map's devices
    shares: Mapping[int, Often] | None = None  # of a branch's runs, by arm, if they are known

    @property
    def differentiates(self) -> bool:
        """Whether it holds a backward pass of its own."""
        return any(op.phase == "backward" for op in reversed(self.ops))


class Node:
    """One equation, or one instruction that the partitioner made of it."""

    __slots__ = (
        "body", "callers", "copies", "eqn", "fusion", "hosts", "inputs", "layer", "name", "outputs",
        "phase", "reads", "rule", "scope", "work",
    )  # fmt: skip

    def __init__(
        self,
        name: str,
        eqn: Equation,
        callers: tuple[Equation, ...],
        rule: Rule | None,
        inputs: list[Value],
        scope: Scope,
        phase: Phase | None,
    ) -> None:
        self.eqn = eqn
        self.callers = callers  # the calls that were inlined around it, outermost first
        self.name = name
        self.rule = rule
        self.fusion = rule.fusion if rule else Fusion.KERNEL
        self.inputs = inputs
        self.outputs: list[Value] = []
        self.scope = scope  # as the name stack has it
        self.phase = phase  # None outside differentiation, until phases are settled
        self.layer: Scope | None = None  # as the weights have it
        self.work: Work | None = None
        self.body: Body | None = None
        self.hosts: Sequence[Node] = ()  # the kernels that it runs inside, if it is fused
        self.reads: dict[Value, int] = {}  # the bytes that its kernel reads, if it is not
        self.copies = 1  # devices of a shard_map that do the same work

    def inner_inputs(self) -> dict[Value, Value]:
        """What its inputs are in its body. A branch's index and a test's constants come first."""
        inside = self.body.graphs[0].inputs if self.body and self.body.graphs else []
        return dict(zip(reversed(self.inputs), reversed(inside), strict=False))

    def carried(self) -> list[Value]:
        """Of a loop, the inputs that its first results start as."""
        if not (self.body and self.body.graphs and (graph := self.body.graphs[0]).carried):
            return []
        given = dict(zip(reversed(graph.inputs), reversed(self.inputs), strict=False))
        return [given[inner] for inner, _ in graph.carried]

    def inner_outputs(self) -> dict[Value, Value]:
        inside = self.body.graphs[0].outputs if self.body and self.body.graphs else []
        return dict(zip(self.outputs, inside, strict=False))


@dataclass(eq=False)
class Graph:
    nodes: list[Node]
    inputs: list[Value]
    constants: list[Value]
    outputs: list[Value]
    donated: set[Value]
    carried: list[tuple[Value, Value]] = field(default_factory=list)  # into a trip, and out of it
    softmaxes: list["Softmax"] = field(default_factory=list)
    frame: "Frame" = field(init=False)  # unless it is the partitioner's
    lifetimes: "Lifetimes" = field(init=False)  # on a GPU
    tpu_lifetimes: "Lifetimes" = field(init=False)

    def carry(self, inputs: Sequence[Value]) -> None:
        """Make it a loop's body, whose first results are these inputs of its next trip."""
        self.carried = list(zip(inputs, self.outputs, strict=False))
        self.donated = set(inputs)
