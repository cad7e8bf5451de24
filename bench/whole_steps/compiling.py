"""A case on a compiler's devices, or on none."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import AbstractMesh, AxisType, Mesh, SingleDeviceSharding

from bench.whole_steps.cases import Case
from bench.whole_steps.steps import Step


def lowered(case: Case, devices: Sequence[Any]) -> jax.stages.Lowered:
    """``partial(lowered, case)`` is a program for ``compile_for``."""
    if case.mesh:
        sizes = tuple(case.mesh.values())
        grid = np.reshape(devices[: np.prod(sizes)], sizes)
        step, args = case.build(Mesh(grid, tuple(case.mesh), _axis_types(case)))
    else:
        step, args = case.build(None)
        args = jax.tree.map(lambda x: x.update(sharding=SingleDeviceSharding(devices[0])), args)
    return step.lower(*args)


def abstract(case: Case) -> Step:
    if not case.mesh:
        return case.build(None)
    return case.build(AbstractMesh(tuple(case.mesh.values()), tuple(case.mesh), _axis_types(case)))


def _axis_types(case: Case) -> tuple[AxisType, ...]:
    return (AxisType.Explicit if case.explicit else AxisType.Auto,) * len(case.mesh)
