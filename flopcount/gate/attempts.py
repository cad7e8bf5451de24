"""One verdict from the comparisons made in several pairs of processes."""

from collections import Counter
from collections.abc import Sequence
from statistics import median
from typing import TYPE_CHECKING

from flopcount.gate.result import TimeChange

if TYPE_CHECKING:
    from flopcount.timing.paired import Comparison

_MOST_ATTEMPTS = 3


def settled(attempts: Sequence["Comparison"]) -> bool:
    """A first ``same`` stands, as chance seldom hides a change. Anything else needs two votes."""
    votes = Counter(attempt.verdict for attempt in attempts)
    return attempts[0].verdict == "same" or 2 in votes.values() or len(attempts) == _MOST_ATTEMPTS


def combined(attempts: Sequence["Comparison"]) -> TimeChange:
    """The attempts that agree, or all if none do, under an interval that spans theirs."""
    agreeing = [attempt for attempt in attempts if attempt.verdict == attempts[-1].verdict]
    is_agreed = len(agreeing) > len(attempts) / 2
    used = agreeing if is_agreed else attempts
    ci = min(one.ci[0] for one in used), max(one.ci[1] for one in used)
    return {
        "base": median(one.a_s for one in used),
        "new": median(one.b_s for one in used),
        "ratio": median(one.ratio for one in used),
        "ci": list(ci),
        "verdict": used[0].verdict if is_agreed else "inconclusive",
        "device": used[0].device,
    }
