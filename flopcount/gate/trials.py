"""Counting and timing each target at a revision and in the working tree."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from flopcount.core.errors import InputError
from flopcount.core.limits import MAX_SWEEP_ROWS, within
from flopcount.core.progress import Progress
from flopcount.core.result import Row
from flopcount.gate import provenance
from flopcount.gate.attempts import combined, settled
from flopcount.gate.repository import Repository
from flopcount.gate.result import TimeChange
from flopcount.gate.worker import Worker
from flopcount.results.benchmarks import BenchmarkRun
from flopcount.targets.loading import is_function

if TYPE_CHECKING:
    from flopcount.timing.paired import Comparison

_UNTIMED = "Only counts were compared, and nothing was timed."


class Trial(NamedTuple):
    name: str
    base: BenchmarkRun  # its counts; empty if the revision can't run the target
    new: BenchmarkRun
    timing: TimeChange | None
    warnings: list[str]
    assumptions: Sequence[str] = ()


def compare_revision(
    revision: str,
    targets: Sequence[str],
    options: Mapping[str, Any],
    threshold: float,
    max_time_s: float,
    progress: Progress,
) -> Iterator[Trial]:
    """``options`` are `bench`'s, as its server takes them, and apply to every target."""
    repository = Repository.around(Path.cwd())
    commit = repository.commit(revision)
    with ExitStack() as stack:
        base = Worker(revision, repository.root, stack.enter_context(repository.exported(commit)))
        new = Worker("the working tree", repository.root, repository.root)
        stack.callback(base.stop)
        stack.callback(new.stop)
        progress(f"loading {revision} ({commit[:12]}) and the working tree", 0, 1)
        base.start()
        jobs = [job for target in dict.fromkeys(targets) for job in _cases(new, target, options)]
        within("the number of benchmarks", len(jobs), 1, MAX_SWEEP_ROWS)
        sides = _Sides(repository, base, new, threshold, max_time_s, comparisons=len(jobs))
        waiting = []  # until it is known that the gate compares anything at all
        for done, job in enumerate(jobs):
            progress(f"comparing {job.label}", done, len(jobs))
            waiting.append(sides.trial(job))
            if sides.compared:
                yield from waiting
                waiting.clear()
        if waiting:
            raise InputError(f"nothing to compare: {waiting[0].warnings[0]}")


class _Case(NamedTuple):
    label: str
    target: str
    options: Mapping[str, Any]
    member: str | None  # its name within a suite


def _cases(worker: Worker, target: str, options: Mapping[str, Any]) -> Iterator[_Case]:
    worker.send("jobs", target=target, options=options)
    jobs = worker.receive()
    is_suite = len({job["name"] for job in jobs}) > 1
    is_sweep = len(options.get("batches", ())) > 1
    for job in jobs:
        name, batch = job["name"] if is_suite else target, job["batch"]
        # Left to itself, each side would choose a batch to suit its own cost.
        pinned = {**options, "batches": [batch] if batch else []}
        label = f"{name} (batch={batch})" if is_sweep else name
        yield _Case(label, target, pinned, name if is_suite else None)


class _NotInRevision(InputError):
    def __init__(self, reason: str, new_counts: Row) -> None:
        super().__init__(reason)
        self.new_counts = new_counts


@dataclass
class _Sides:
    repository: Repository
    base: Worker
    new: Worker
    threshold: float
    max_time_s: float
    comparisons: int
    compared: bool = False
    _on_cpu: bool = False  # as far as is known
    _borrowed: set[Path] = field(default_factory=set)

    def trial(self, job: _Case) -> Trial:
        try:
            before, after = self._load(job)
        except _NotInRevision as absence:
            warning = f"{job.label} counts as added, because {absence}"
            return Trial(
                job.label,
                BenchmarkRun({}, {}),
                BenchmarkRun(absence.new_counts, {}),
                None,
                [warning],
            )
        self.compared = True
        warnings = list(self._doubts(job.target, after["modules"]))
        base, new = (BenchmarkRun(side["counts"], {}) for side in (before, after))
        if job.options.get("counts_only"):
            return Trial(job.label, base, new, None, warnings, [_UNTIMED, *after["assumptions"]])
        attempts = [self._time(before, after)]
        # A process can be a few percent slower than its twin for as long as it lives, by the
        # luck of its memory layout, and no interval shows that. So fresh ones must agree.
        while not settled(attempts):
            self.base.stop()
            self.new.stop()
            attempts.append(self._time(*self._load(job)))
        timing = combined(attempts) | {"assumptions": after["assumptions"]}
        return Trial(job.label, base, new, timing, warnings)

    def _load(self, job: _Case) -> tuple[Row, Row]:
        old_target, borrowed = self._at_revision(job.target)
        load = partial(Worker.send, method="load", options=job.options, name=job.member)
        load(self.new, target=job.target)
        # A GPU's compiler picks kernels by timing them, so two at once would spoil both choices.
        if together := self._on_cpu or job.options.get("counts_only"):
            load(self.base, target=old_target)
        after = self.new.receive()
        self._on_cpu = after["device"].startswith("CPU")
        provenance.refuse_installed_copies(after["modules"], self.repository)
        if not together:
            load(self.base, target=old_target)
        try:
            before = self.base.receive()
        except InputError as error:
            self.base.stop()
            raise _NotInRevision(f"it can't run at {error}", after["counts"]) from error
        provenance.refuse_leaks(before["modules"], self.repository, self._borrowed)
        if borrowed and not provenance.versioned(
            before["modules"], self.base.tree, self.repository
        ):
            reason = f"{self.base.label} has neither its file nor any code that it imports"
            raise _NotInRevision(reason, after["counts"])
        return before, after

    def _at_revision(self, target: str) -> tuple[str, bool]:
        """The target for the old side, and whether its file is borrowed from the working tree.

        A benchmark is often written along with the change, and still can call the old code.
        """
        source, colon, name = target.rpartition(":") if is_function(target) else (target, "", "")
        path, root = _existing(source), self.repository.root
        # A folder may merely share its name with a module, a kernel or a model.
        if path is None or not (path.is_file() if colon else _is_config(path)):
            return target, False
        if not path.is_relative_to(root):
            return f"{path}{colon}{name}", False
        own = self.base.tree / path.relative_to(root)
        if own.exists() or not colon:
            return f"{own}{colon}{name}", False
        self._borrowed.add(path.relative_to(root))
        return f"{path}{colon}{name}", True

    def _doubts(self, target: str, modules: provenance.Modules) -> Iterator[str]:
        root = self.repository.root
        yield from provenance.shared_code(modules, self.repository)
        path = _existing(target)
        is_own_config = path and _is_config(path) and path.is_relative_to(root)
        if not is_own_config and not provenance.versioned(modules, root, self.repository):
            yield f"{target} uses no code from this repository, so both sides ran the same"

    def _time(self, before: Row, after: Row) -> "Comparison":
        from flopcount.timing.paired import compare_subjects
        from flopcount.timing.subject import Subject

        if before["device"] != after["device"]:
            raise InputError(
                f"{self.base.label} runs on {before['device']} and the working tree on "
                f"{after['device']}, so their times can't be compared"
            )
        a, b = Subject(self.base.run, before["device"]), Subject(self.new.run, after["device"])
        return compare_subjects(a, b, self.threshold, self.max_time_s, self.comparisons)


def _existing(text: str) -> Path | None:
    with suppress(OSError, RuntimeError, ValueError):
        return Path(text).expanduser().resolve(strict=True)
    return None


def _is_config(path: Path) -> bool:
    return path.is_file() or (path / "config.json").is_file()
