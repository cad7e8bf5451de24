"""What a count left out or had to suppose, each with the user's source line."""

from flopcount.trace.graph import Node
from flopcount.trace.sites import Site


class Caveats:
    def __init__(self) -> None:
        self.unknown: dict[str, None] = {}
        self.assumptions: dict[str, bool] = {}  # whether the user stated it
        self.enclosing: list[Node] = []  # the loops and branches being walked, outermost first

    def leave_out(self, node: Node, what: str, reason: str) -> None:
        self.unknown[f"{what}{self._at(node)} is not counted: {reason}"] = None

    def assume(self, node: Node, what: str, supposed: str, stated: bool = False) -> None:
        self.assumptions[f"{what}{self._at(node)} {supposed}"] = stated

    def unexpected(self) -> list[str]:
        return [*self.unknown, *(text for text, stated in self.assumptions.items() if not stated)]

    def _at(self, node: Node) -> str:
        source = Site(node, tuple(self.enclosing)).source
        return source and f" at {source}"
