"""Contraction FLOPs by the precision that they run in, and the share of a peak that they reach."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from flopcount.core.cost import Op

PeakOf = Callable[[str], float]  # FLOP/s, for a precision

_MUCH_HIDDEN = 0.1


class Shares(NamedTuple):
    mfu: float
    mfu_causal: float
    hfu: float


class FlopsByPrecision(NamedTuple):
    model: Mapping[str, int]
    causal: Mapping[str, int]  # those of the model, without masked scores
    hardware: Mapping[str, int]

    @classmethod
    def of(cls, ops: Iterable["Op"]) -> "FlopsByPrecision":
        model, causal, hardware = Counter[str](), Counter[str](), Counter[str]()
        for op in ops:
            if op.matmul_flops:
                hardware[precision := op.arithmetic] += op.matmul_flops * op.repeat
                if op.phase in ("forward", "backward"):
                    model[precision] += op.credited.every * op.repeat // op.copies
                    causal[precision] += op.credited.visible * op.repeat // op.copies
        return cls(model, causal, hardware)

    def shares(self, device_s: float, peak_of: PeakOf) -> Shares:
        """Of the time of all the devices, how much each would take at its own precision's peak."""
        return Shares(*(_seconds(flops, peak_of) / device_s for flops in self))

    def blended_peak(self, peak_of: PeakOf) -> float:
        """The one peak that gives the same MFU."""
        flops = self.model or self.hardware or {"bf16": 1}
        if len(flops) == 1:
            return peak_of(*flops)
        return sum(flops.values()) / _seconds(flops, peak_of)


def hides_much(mfu: float | None, mfu_causal: float | None) -> bool:
    """Whether masks make enough of a difference that the causal figure should come first."""
    return bool(mfu and mfu_causal is not None and mfu_causal < (1 - _MUCH_HIDDEN) * mfu)


def _seconds(flops: Mapping[str, int], peak_of: PeakOf) -> float:
    return sum(amount / peak_of(precision) for precision, amount in flops.items())
