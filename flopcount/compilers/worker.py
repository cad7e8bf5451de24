"""The process that `compile_for` starts: programs on stdin, and an answer for each on stdout."""

import os
import pickle
import re
import sys
from collections.abc import Sequence
from time import perf_counter
from typing import Any

from flopcount.compilers.compiled import Compiled, Program, needed_bytes
from flopcount.compilers.hlo import read_launches
from flopcount.compilers.topology import Topology
from flopcount.core.errors import FlopcountError

_OUT_OF_MEMORY = re.compile(r"(?:Used|temporaries \(|requires more memory \()\s*([\d.]+)([KMGT])")
_NO_CALLBACKS = (
    "the function needs a real device, as it does if it calls back into Python or prints"
)
_RECOMPUTED = re.compile(r"%[\w.\-]+\.remat\d* = ")


def main() -> None:
    if os.environ.get("TPU_SKIP_MDS_QUERY") != "1" or os.environ.get("JAX_PLATFORMS") != "cpu":
        sys.exit("a compiler may only be loaded with TPU_SKIP_MDS_QUERY=1 and JAX_PLATFORMS=cpu")
    with os.fdopen(os.dup(1), "wb") as answers:
        os.dup2(2, 1)  # for whatever users' code prints
        topology, programs = pickle.load(sys.stdin.buffer)
        try:
            devices = _devices(topology)
            for program in programs:
                pickle.dump(_compile(program, devices), answers)
                answers.flush()
        except FlopcountError as error:
            sys.exit(_NO_CALLBACKS if "Unknown backend" in str(error) else str(error))


def _devices(topology: Topology) -> Sequence[Any]:
    from jax.experimental.topologies import get_topology_desc

    if topology.platform == "tpu":
        return list(get_topology_desc(topology.name, "tpu").devices)
    described = get_topology_desc(
        platform="cuda", target_config=topology.target_config, topology=topology.name
    )
    return list(described.devices)


def _compile(program: Program, devices: Sequence[Any]) -> Compiled:
    import jax

    start = perf_counter()
    try:
        compiled, without_triton = _by_either_route(program(devices))
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise FlopcountError(str(error).splitlines()[0]) from error
        used = _OUT_OF_MEMORY.search(str(error))
        return Compiled(used and int(float(used[1]) * 1024 ** ("KMGT".index(used[2]) + 1)))
    compile_s = perf_counter() - start
    analysis: Any = compiled.memory_analysis()
    text = compiled.as_text() or ""
    return Compiled(
        needed_bytes(analysis),
        analysis.temp_size_in_bytes,
        read_launches(text),
        bool(_RECOMPUTED.search(text)),
        without_triton,
        compile_s,
    )


def _by_either_route(lowered: Any) -> tuple[Any, bool]:
    """On a GPU the autotuner leaves to cuBLAS a product that Triton can't tile. Here none runs."""
    import jax

    try:
        return lowered.compile(), False
    except jax.errors.JaxRuntimeError as error:
        if not re.search("triton|tile|shared memory", str(error), re.IGNORECASE):
            raise
        return lowered.compile({"xla_gpu_enable_triton_gemm": False}), True
