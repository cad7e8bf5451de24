"""The commands by name, and the running of one."""

from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

from flopcount.core.options import Command
from flopcount.core.progress import Progress
from flopcount.results.record import Record
from flopcount.results.store import append


class _Listed(NamedTuple):
    home: str  # imported only when it is asked for
    summary: str

    def load(self) -> type[Command]:
        command: type[Command] = resolve_name(f"flopcount.{self.home}")
        return command


COMMANDS = {
    "densenet": _Listed(
        "freezing.command:DenseNetCommand",
        "what FreezeOut saves on a DenseNet, counted and measured",
    ),
    "freezeout": _Listed(
        "freezing.command:FreezeOutCommand",
        "what FreezeOut saves on any zoo model or loss function",
    ),
    "count": _Listed(
        "counting.command:CountCommand", "FLOPs, bytes and memory of a model or any JAX function"
    ),
    "bench": _Listed(
        "benchmark.command:BenchCommand",
        "time kernels, models and your own functions against the machine's limit",
    ),
    "profile": _Listed(
        "benchmark.profiles:ProfileCommand", "device time in a recorded profiler trace"
    ),
    "calibrate": _Listed(
        "calibration.command:CalibrateCommand", "measure this machine for predictions"
    ),
    "data": _Listed("data.command:DataCommand", "summarise or export a dataset"),
    "train": _Listed(
        "runs.command:TrainCommand", "train on real data, and set predicted run time against actual"
    ),
    "plan": _Listed(
        "planning.command:PlanCommand", "predict time, memory and cost on any hardware"
    ),
    "compare": _Listed(
        "gate.command:CompareCommand",
        "gate on counts and timings, between saved runs or git revisions",
    ),
    "report": _Listed("report.command:ReportCommand", "turn saved records into one document"),
    "setup": _Listed(
        "compilers.command:SetupCommand", "install the GPU or TPU compiler that --verify uses"
    ),
    "list": _Listed(
        "listing.command:ListCommand", "the models, devices and kernels that flopcount knows"
    ),
}


def carry_out(
    command: Command, record: Record, save: Path | None, progress: Progress, described: bool = True
) -> None:
    """Put each result in ``record``, and save it, as it comes: what follows can't lose it.

    Unless it is to be ``described``, the record goes without its environment, and git isn't run.
    """
    for result in command.run(progress):
        if described and not record.results:  # by now, a command that needs JAX has imported it
            from flopcount.results.environment import describe_environment

            record.environment.update(describe_environment())
        record.results.append(result)
        if save:
            append(save, Record(record.command, record.environment, [result]))
