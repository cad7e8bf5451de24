"""Starting JAX on several devices and hosts. Do it before JAX has run anything."""

import ipaddress
from collections.abc import Mapping
from contextlib import suppress
from math import prod
from typing import TYPE_CHECKING

from flopcount.core.errors import InputError
from flopcount.core.fields import Field, count
from flopcount.core.limits import MAX_MESH_DEVICES, MAX_VIRTUAL_DEVICES, within
from flopcount.core.machine import cpu_cores
from flopcount.core.names import choose
from flopcount.core.options import Options, option
from flopcount.core.quantities import parse_count
from flopcount.core.workload import MESH_AXES

if TYPE_CHECKING:
    from jax.sharding import Mesh

_JOIN_TIMEOUT_S = 120


def _parse_mesh(text: str) -> dict[str, int]:
    """Sizes by axis, from ``data=2`` or ``data=2,fsdp=4``."""
    sizes: dict[str, int] = {}
    for part in text.split(","):
        name, equals, size = part.partition("=")
        if not equals:
            raise InputError(f"{text!r} is not a mesh, like data=2 or data=2,fsdp=4")
        axis = choose(name, MESH_AXES, "mesh axis")
        if axis in sizes:
            raise InputError(f"{text!r} names {axis} twice")
        sizes[axis] = within(axis, parse_count(size), 1, MAX_MESH_DEVICES)
    return sizes


def describe_mesh(mesh: "Mesh | None") -> str | None:
    if mesh is None:
        return None
    return ",".join(f"{axis}={size}" for axis, size in mesh.shape.items() if size > 1) or "data=1"


def mesh_assumptions(mesh: "Mesh | None") -> list[str]:
    if mesh is None or mesh.size == 1 or mesh.devices.flat[0].platform != "cpu":
        return []
    return [
        f"The {mesh.size} devices are virtual, and those of one host share its {cpu_cores()} "
        "cores: this shows that the sharded program runs, and not how it would scale."
    ]


def _mesh_as_text(value: object) -> str:
    if isinstance(value, Mapping):
        return ",".join(f"{axis}={size}" for axis, size in value.items())
    return str(value)


class Cluster(Options):
    heading = "several devices and hosts"
    mesh = option(
        Field(_parse_mesh, "data=N,fsdp=N", as_text=_mesh_as_text),
        "split the batch over data × fsdp devices, and the weights over fsdp",
    )
    coordinator = option(Field(str, "HOST:PORT"), "where process 0 listens")
    processes = option(count(MAX_MESH_DEVICES), "one on each host")
    process_id = option(count(MAX_MESH_DEVICES, low=0), "from 0; only process 0 reports")

    def _check_hosts(self) -> None:
        given = [value is not None for value in (self.coordinator, self.processes, self.process_id)]
        if any(given) and not (all(given) and self.mesh):
            raise InputError(
                "several hosts need --coordinator, --processes, --process-id and --mesh, all four"
            )
        if self.coordinator and self.processes is not None and self.process_id is not None:
            host, _, port = self.coordinator.rpartition(":")
            if not (host and port.isdecimal() and 0 < int(port) < 2**16):
                raise InputError(f"the coordinator must be HOST:PORT, not {self.coordinator!r}")
            within("the process id", self.process_id, 0, self.processes - 1)
            if self.devices % self.processes:
                raise InputError(
                    f"a mesh of {self.devices} devices can't be spread evenly over "
                    f"{self.processes} processes"
                )

    @property
    def devices(self) -> int:
        return prod((self.mesh or {}).values())

    def start(self) -> "Mesh | None":
        """Join the other hosts, make virtual devices of a CPU, and lay out the mesh."""
        self._check_hosts()
        if self.mesh is None:
            return None
        import jax

        from flopcount.networks.sharding import make_mesh

        _divide_cpu(self.devices // (self.processes or 1))
        if self.coordinator:
            self._join(self.coordinator)
            if jax.device_count() != self.devices:
                raise InputError(
                    f"the mesh must cover all the hosts' {jax.device_count()} devices, "
                    f"and has {self.devices}"
                )
        return make_mesh(self.mesh)

    def start_all(self) -> "Mesh | None":
        """The same; but with no mesh given, over all JAX's devices, or two made of a CPU."""
        if self.given(*Cluster.declared):
            return self.start()
        import jax

        _divide_cpu(2)
        return Cluster(mesh={"data": jax.device_count()}).start()

    def _join(self, coordinator: str) -> None:
        import jax

        try:
            jax.distributed.initialize(
                coordinator,
                self.processes,
                self.process_id,
                # Detection would ask a cloud metadata server for what has just been given.
                cluster_detection_method="deactivate",
                coordinator_bind_address=coordinator if _is_loopback(coordinator) else None,
                initialization_timeout=_JOIN_TIMEOUT_S,
            )
        except RuntimeError as error:
            reason = str(error).splitlines()[0]
            raise InputError(f"can't join the processes at {coordinator}: {reason}") from error


def _divide_cpu(devices: int) -> None:
    import jax

    with suppress(RuntimeError):  # if JAX has started, the devices that it has must do
        jax.config.update("jax_num_cpu_devices", min(devices, MAX_VIRTUAL_DEVICES))


def _is_loopback(address: str) -> bool:
    host = address.rpartition(":")[0].strip("[]")
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
