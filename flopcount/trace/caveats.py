"""What a count left out or had to suppose, each with the user's source line."""

from collections.abc import Iterator
from contextlib import contextmanager

from flopcount.trace.graph import Node
from flopcount.trace.sites import Site


class Caveats:
    def __init__(self) -> None:
        self.unknown: dict[str, None] = {}
        self.assumptions: dict[str, bool] = {}  # whether the user stated it
        self.guessed = False  # how often some product or loop runs
        self.enclosing: list[Node] = []  # the loops and branches being walked, outermost first

    def leave_out(self, node: Node, what: str, reason: str) -> None:
        self.unknown[f"{what}{self._at(node)} is not counted: {reason}"] = None

    def assume(self, node: Node, what: str, supposed: str, stated: bool = False) -> None:
        self.assumptions[f"{what}{self._at(node)} {supposed}"] = stated

    def guess(self, node: Node, what: str, supposed: str) -> None:
        self.guessed = True
        self.assume(node, what, supposed)

    @contextmanager
    def held_back(self) -> Iterator["Caveats"]:
        """Gathers the assumptions that are made meanwhile, to be taken up or not."""
        held = Caveats()
        held.enclosing, before, self.assumptions = (
            self.enclosing,
            self.assumptions,
            held.assumptions,
        )
        self.guessed = False
        yield held
        self.assumptions, held.guessed = before, self.guessed

    def take_up(self, held: "Caveats") -> None:
        self.assumptions |= held.assumptions

    def unexpected(self) -> list[str]:
        return [*self.unknown, *(text for text, stated in self.assumptions.items() if not stated)]

    def site(self, node: Node) -> Site:
        return Site(node, tuple(self.enclosing))

    def _at(self, node: Node) -> str:
        source = self.site(node).source
        return source and f" at {source}"
