"""How two runs differ in their sharding, and when a device's counts can't be set side by side."""

from flopcount.gate.result import MeshChange, ShardingChange
from flopcount.results.benchmarks import DEVICE_COUNTS, PEAK, BenchmarkRun, Metric


def resharded(base: BenchmarkRun, new: BenchmarkRun) -> list[ShardingChange]:
    """The arguments whose spec changed, first those that grew most on a device."""
    before, after = base.shardings, new.shardings
    changes = [
        ShardingChange(
            name=name,
            base=before[name]["spec"],
            new=now["spec"],
            base_bytes=before[name]["device_bytes"],
            new_bytes=now["device_bytes"],
        )
        for name, now in after.items()
        if name in before and before[name]["spec"] != now["spec"]
    ]
    return sorted(changes, key=lambda each: each["base_bytes"] - each["new_bytes"])


def mesh_change(base: BenchmarkRun, new: BenchmarkRun) -> MeshChange | None:
    """The order of the axes matters, as it decides which get the fast links."""
    known = base.counts_devices and new.counts_devices
    if known and list(base.mesh_shape.items()) != list(new.mesh_shape.items()):
        return MeshChange(base=base.mesh_shape, new=new.mesh_shape)
    return None


def is_watched(metric: Metric, base: BenchmarkRun, new: BenchmarkRun) -> bool:
    """On one device, its counts would only repeat those of the whole."""
    return metric not in DEVICE_COUNTS or base.is_sharded or new.is_sharded


def why_unlike(metric: Metric, base: BenchmarkRun, new: BenchmarkRun, moved: bool) -> str | None:
    """Why the two sides' figures mean different things, if they do."""
    if metric not in (*DEVICE_COUNTS, PEAK) or not (base.row and new.row):
        return None
    if base.counts_devices != new.counts_devices:
        older, newer = ("base", new) if new.counts_devices else ("new side", base)
        if newer.is_sharded:
            return (
                f"the {older} is from a flopcount that ignored sharding, so each device's work and "
                "memory and the collectives were not checked; count it again with this one"
            )
        if moved and newer.row.get("method") != "analytic":
            return (
                f"the {older} is from a flopcount that worked out memory in another way, so the "
                "change in its peak was not judged; count it again with this one"
            )
    elif base.split_evenly != new.split_evenly:
        return _GUESSED.format("the base" if base.split_evenly else "the new side")
    return None


def why_partial(metric: Metric, base: BenchmarkRun, new: BenchmarkRun) -> str | None:
    """Why a count that didn't rise may be hiding one that did."""
    guessed = metric in (*DEVICE_COUNTS, PEAK) and base.split_evenly and new.split_evenly
    return _GUESSED.format("either side") if guessed else None


_GUESSED = (
    "XLA's partitioner couldn't be asked about {}, so each device's work and memory and the "
    "collectives were not checked in full"
)
