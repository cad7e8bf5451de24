"""A job on each mesh that its devices can make, for a target that takes a ``mesh`` keyword."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from flopcount.core import units
from flopcount.core.errors import InputError
from flopcount.core.limits import MAX_MESHES_TRIED, MAX_PARTITIONED_DEVICES, within
from flopcount.core.progress import Progress
from flopcount.hardware.constants import published_fit
from flopcount.hardware.device import Device
from flopcount.planning.job import Job
from flopcount.planning.scenario import Scenario
from flopcount.planning.targets import Targets
from flopcount.targets.loading import Imported, load_function
from flopcount.targets.meshes import MeshShape, factorisations, is_mesh, mesh_keyword, mesh_used_by
from flopcount.targets.target import FunctionTarget, Target
from flopcount.targets.user_code import running

_INDIVISIBLE = re.compile(r"axis (\d+) is partitioned (\d+) times.*? shape: (\([^)]*\))")


@dataclass
class MeshSearch:
    name: str
    scenario: Scenario
    chips: int
    own: MeshShape | None  # the target's default, whose axes the others have
    targets: Targets
    progress: Progress
    _failures: dict[MeshShape, InputError] = field(default_factory=dict)  # on any kind of device

    @classmethod
    def of(cls, scenario: Scenario, targets: Targets, progress: Progress) -> "MeshSearch | None":
        """None unless there is a number of devices to factorise, and a keyword to take them."""
        code = targets.code_of(scenario)
        if not (scenario.devices and isinstance(code, Imported)) or scenario.arg:
            return None
        if not (keyword := mesh_keyword(code.found)):
            return None
        own = MeshShape.of(keyword.default) if is_mesh(keyword.default) else _chosen_by(code)
        return cls(code.name, scenario, scenario.devices, own, targets, progress)

    def jobs_on(self, chip: Device) -> list[Job]:
        devices = self.chips * chip.jax_devices_per_chip
        within("the number of devices in a mesh", devices, 1, MAX_PARTITIONED_DEVICES)
        meshes = factorisations(devices, self.own or MeshShape(), MAX_MESHES_TRIED + 1)
        tried, jobs, skipped = meshes[:MAX_MESHES_TRIED], [], defaultdict(list)
        for number, mesh in enumerate(tried):
            self.progress(f"counting {self.name} on {mesh}", number, len(tried))
            try:
                jobs.append(Job.on(chip, *self._counted(mesh), published_fit()))
            except InputError as error:
                skipped[_reason(error)].append(mesh)
        if not jobs:
            raise InputError(self._why_none(devices, skipped))
        notes = list(self._notes(skipped, complete=tried == meshes))
        for job in jobs:
            _annotate(job, notes)
        return jobs

    def _counted(self, mesh: MeshShape) -> tuple[Scenario, Target]:
        if mesh in self._failures:
            raise self._failures[mesh]
        try:
            return self.targets.of(self.scenario, mesh)
        except InputError as error:
            self._failures[mesh] = error
            raise

    def _notes(self, skipped: dict[str, list[MeshShape]], complete: bool) -> Iterator[str]:
        if not complete:
            yield (
                f"Only the {MAX_MESHES_TRIED} meshes nearest to {self.own or MeshShape()} were "
                "tried, which is the limit. Another default for `mesh` moves the search."
            )
        for reason, meshes in skipped.items():
            yield f"Skipped {'; '.join(map(str, meshes))}: {reason}."

    def _why_none(self, devices: int, skipped: dict[str, list[MeshShape]]) -> str:
        reason, (mesh, *_) = next(iter(skipped.items()))
        axes = (
            "" if self.own else " To name other axes, give `mesh` an AbstractMesh as its default."
        )
        return f"no mesh of {devices:,} devices suits {self.name}. On {mesh}: {reason}.{axes}"


def _annotate(job: Job, notes: Sequence[str]) -> None:
    """The notes of all the meshes are shown together, so advice has to say whose it is."""
    target = job.target
    assert isinstance(target, FunctionTarget)
    own = (
        f"On {units.mesh(target.mesh)}: {text}"
        if target.mesh and text in target.cost.advice
        else text
        for text in target.assumptions
    )
    target.assumptions = [*own, *notes]


def _reason(error: InputError) -> str:
    """JAX takes three lines to say that a shape doesn't divide."""
    if found := _INDIVISIBLE.search(str(error)):
        return f"axis {found[1]} of an array of shape {found[3]} doesn't divide by {found[2]}"
    return str(error).removesuffix(".")


def _chosen_by(code: Imported) -> MeshShape | None:
    """The mesh that it makes for itself when its keyword is None, if it does."""
    with suppress(InputError), running(code.name):
        if not code.lacks_mesh:
            _, fn, args = load_function(code)
            return mesh_used_by(fn, args)
    return None
