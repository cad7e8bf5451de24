"""What ``--verify`` adds to a row, in every command that has it."""

from collections.abc import Iterator, Sequence

from flopcount.compilers.compiled import Compiled
from flopcount.compilers.result import CompiledCollective, Verification
from flopcount.compilers.topology import Topology
from flopcount.hardware.device import Device


def verification_of(compiled: Compiled, device: Device, our_bytes: int) -> Verification:
    needed, launches = compiled.memory_bytes, compiled.launches
    # A TPU's compiler refuses what won't fit, and a GPU's leaves that to the run.
    has_room = device.is_tpu or (needed or 0) <= device.usable_bytes
    return {
        "compiler_memory_bytes": needed,
        "compiler_fits": bool(launches) and has_room,
        "memory_error": our_bytes / needed - 1 if needed else None,
        "compiler_kernels": launches.total if launches else None,
        "compiler_collectives": [
            CompiledCollective(kind=kind, bytes=size, calls=calls)
            for kind, size, calls in launches.collectives
        ]
        if launches
        else None,
    }


def compiler_sentences(
    compiled: Sequence[Compiled], device: Device, topology: Topology
) -> Iterator[str]:
    if topology.platform == "tpu":
        yield f"The compiler is libtpu, for a {topology.name} slice."
    else:
        yield (
            f"The compiler is XLA's for {device.name}, without autotuning. A call to cuDNN counts "
            "as one kernel, and its scratch memory is left out."
        )
    if any(each.without_triton for each in compiled):
        yield "Triton couldn't take one of the products untuned, so all were left to cuBLAS."
    if any(each.recomputes for each in compiled):
        yield "The compiler recomputes values to save memory, which predicted times leave out."
