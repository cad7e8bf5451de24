"""``--verify``: some stages as the device's own compiler makes them."""

from collections.abc import Sequence

from flopcount.compilers.process import compile_for
from flopcount.compilers.toolchain import find_toolchain
from flopcount.compilers.topology import compilable, topology_of
from flopcount.compilers.verification import compiler_sentences, verification_of
from flopcount.core.errors import InputError
from flopcount.core.progress import Progress
from flopcount.core.result import note
from flopcount.freezing.result import CompiledStage, FreezeOutResult, schedule_of
from flopcount.freezing.sampling import StageSample
from flopcount.freezing.study import Study
from flopcount.freezing.trainee import Trainee
from flopcount.hardware.catalogue import find_device
from flopcount.hardware.step_time import seconds_on


def require_compiler(device: str | None) -> None:
    if device is None or device == "local":
        raise InputError(f"--verify needs a --device: one of {', '.join(compilable())}")
    find_toolchain(topology_of(find_device(device)).platform)


def compiled_stages(
    trainee: Trainee, study: Study, results: Sequence[FreezeOutResult], progress: Progress
) -> None:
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
        step = trainee.step(frozen, device.is_tpu)
        memory_bytes, ops = step.memory.total, step.ops.one
        stages.append(
            CompiledStage(
                frozen=frozen,
                kernels=round((ops.kernel * ops.repeat).sum()),
                predicted_s=seconds_on(step, device),
                memory_bytes=memory_bytes,
                **verification_of(compiled[-1], device, memory_bytes),
            )
        )
    answers.close()

    kernels = sample.by_layer([stage["compiler_kernels"] or 0 for stage in stages])
    misfit = not all(stage["compiler_fits"] for stage in stages)
    warnings = [f"the compiler finds that {name} doesn't fit on {device.name}"] * misfit
    for result in results:
        result.topology, result.compiled_stages = topology.name, stages
        result.saving_kernels = schedule_of(result).saving(kernels) if all(kernels) else None
        note(result, compiler_sentences(compiled, device, topology), warnings)
