"""The latency and bandwidth of collectives between a mesh's devices."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, PartitionSpec

from flopcount.benchmark.result import BenchResult
from flopcount.core.errors import InputError
from flopcount.core.progress import Progress
from flopcount.core.workload import MESH_AXES
from flopcount.networks.cluster import describe_mesh, mesh_assumptions
from flopcount.networks.sharding import Placement
from flopcount.timing.subject import Subject, jitted
from flopcount.timing.timer import time_interleaved


class _Collective(NamedTuple):
    run: Callable[[Array], Array]
    laps: int  # round a ring, in each of which a device sends (n − 1)/n of the message
    starts_whole: bool  # each device holds a whole message beforehand, and not its n-th


_COLLECTIVES = {
    "all_reduce": _Collective(partial(lax.psum, axis_name=MESH_AXES), 2, True),
    "all_gather": _Collective(partial(lax.all_gather, axis_name=MESH_AXES, tiled=True), 1, False),
    "reduce_scatter": _Collective(
        partial(lax.psum_scatter, axis_name=MESH_AXES, tiled=True), 1, True
    ),
}
_LARGE_MESSAGE_BYTES = {"cpu": 2**24}
_LARGE_ACCELERATOR_MESSAGE_BYTES = 2**28


def collective_rows(
    mesh: Mesh | None, max_time_s: float, progress: Progress
) -> Iterator[BenchResult]:
    """Latency is the time of a message of one number a device, and bandwidth a large one's."""
    if mesh is None or mesh.size < 2:
        raise InputError("collectives need two devices or more; give a mesh, like --mesh data=2")
    devices = mesh.size
    wanted = _LARGE_MESSAGE_BYTES.get(jax.default_backend(), _LARGE_ACCELERATOR_MESSAGE_BYTES)
    share = wanted // (4 * devices)
    for done, (name, collective) in enumerate(_COLLECTIVES.items()):
        progress(f"timing {name}", done, len(_COLLECTIVES))
        subjects = [_subject(collective, mesh, numbers) for numbers in (1, share)]
        small, large = time_interleaved(subjects, max_time_s)
        sent = collective.laps * (devices - 1) * 4 * share
        yield BenchResult(
            name=name,
            kind="collective",
            device=large.device,
            mesh=describe_mesh(mesh),
            latency_s=small.median_s,
            median_s=large.median_s,
            ci_s=list(large.ci_s),
            compile_s=large.compile_s,
            samples_s=list(large.samples_s),
            flops=(devices - 1) * devices * share * collective.starts_whole,
            bytes=4 * devices * share,
            bytes_per_s=sent / large.median_s,
            roofline_fraction=None,
            predicted_s=None,
            warnings=[f"{name}: {text}" for text in large.warnings],
            assumptions=[
                "A collective's bandwidth is what each device would send in a ring, a second, as "
                "NCCL's bus bandwidth is. Its latency includes dispatch from Python.",
                *mesh_assumptions(mesh),
            ],
        )


def _subject(collective: _Collective, mesh: Mesh, share: int) -> Subject:
    placement, split = Placement(mesh), PartitionSpec(MESH_AXES)
    held = share * (mesh.size if collective.starts_whole else 1)
    numbers = placement.put(np.broadcast_to(np.float32(1), mesh.size * held), placement.as_batch)
    run = jax.shard_map(collective.run, mesh=mesh, in_specs=split, out_specs=split)
    return jitted(run, numbers)
