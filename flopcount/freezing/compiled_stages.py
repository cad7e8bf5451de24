"""``--verify``: some stages as the device's own compiler makes them."""

from collections.abc import Sequence

from flopcount.compilers.process import compile_for
from flopcount.compilers.toolchain import find_toolchain
from flopcount.compilers.topology import compilable, topology_of
from flopcount.compilers.verification import compiler_row, compiler_sentences
from flopcount.core.errors import InputError
from flopcount.core.rows import Progress, Row
from flopcount.freezing.sampling import StageSample
from flopcount.freezing.study import Study
from flopcount.freezing.trainee import Trainee
from flopcount.hardware.catalogue import find_device
from flopcount.hardware.step_time import seconds_on
from flopcount.models.freezeout import Schedule


def require_compiler(device: str | None) -> None:
    if device is None or device == "local":
        raise InputError(f"--verify needs a --device: one of {', '.join(compilable())}")
    find_toolchain(topology_of(find_device(device)).platform)


def compiled_stages(
    trainee: Trainee, study: Study, schedules: Sequence[Schedule], progress: Progress
) -> list[Row]:
    """What compiling adds to each schedule's row."""
    assert study.device
    device, name = find_device(study.device), trainee.counts.name
    topology = topology_of(device)
    sample = StageSample.choose(trainee, study.stages)
    answers = compile_for(topology, [trainee.program(frozen) for frozen in sample.stages])
    compiled, stages = [], []
    for done, frozen in enumerate(sample.stages):
        doing = f"Compiling {name} for {device.name} with {frozen} layers frozen"
        progress(doing, done, len(sample.stages))
        compiled.append(next(answers))
        cost = trainee.cost(frozen)
        ours = {
            "frozen": frozen,
            "kernels": sum(op.repeat for op in cost.ops if not op.fused),
            "predicted_s": seconds_on(trainee.step(frozen), device),
            "memory_bytes": cost.peak_memory_bytes,
        }
        stages.append(ours | compiler_row(compiled[-1], device, cost.peak_memory_bytes))
    answers.close()

    kernels = [stage["compiler_kernels"] for stage in stages]
    fits = all(stage["compiler_fits"] for stage in stages)
    shared = {
        "topology": topology.name,
        "compiled_stages": stages,
        "assumptions": list(compiler_sentences(compiled, device, topology)),
        "warnings": []
        if fits
        else [f"the compiler finds that {name} doesn't fit on {device.name}"],
    }
    return [
        shared
        | {"saving_kernels": schedule.saving(sample.by_layer(kernels)) if all(kernels) else None}
        for schedule in schedules
    ]
