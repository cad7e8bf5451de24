"""The script that `partitioner` starts. It imports jaxlib alone, which is five times as quick.

One CPU device stands for all those of the mesh. Such a program can't be loaded, and never is: its
opaque call ends the compilation with an error, should nothing have stopped it by then.
"""

import pickle
import sys
from typing import Any

import numpy as np
from jaxlib import xla_client


def main() -> None:
    module, devices, open_arguments, shardy, batched_call = pickle.load(sys.stdin.buffer)
    xla_client.register_custom_call_as_batch_partitionable(batched_call)
    options = xla_client.CompileOptions()
    options.env_option_overrides = [
        ("xla_dump_to", "-"),
        ("xla_dump_hlo_pass_re", "spmd-partitioning"),
    ]
    build = options.executable_build_options
    build.num_partitions = devices
    build.device_assignment = xla_client.DeviceAssignment.create(np.zeros((1, devices), int))
    build.use_spmd_partitioning, build.use_shardy_partitioner = True, shardy
    build.allow_spmd_sharding_propagation_to_output = [True]
    build.allow_spmd_sharding_propagation_to_parameters = open_arguments
    client: Any = xla_client.make_cpu_client(num_devices=1)
    client.compile_and_load(module, xla_client.DeviceList(tuple(client.devices())), options)


if __name__ == "__main__":
    main()
