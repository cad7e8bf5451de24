"""Models' steps and users' functions as programs for `compilers`, in whose process these run."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from flopcount.core.errors import InputError
from flopcount.core.workload import Workload
from flopcount.models.spec import Model
from flopcount.targets.loading import Function, Imported, load_function, look_up
from flopcount.targets.meshes import MeshShape
from flopcount.targets.user_code import running

if TYPE_CHECKING:
    from jax.stages import Lowered


def lowered_step(
    model: Model, workload: Workload, mesh: Mapping[str, int], devices: Sequence[Any]
) -> "Lowered":
    from flopcount.networks.sharding import make_mesh
    from flopcount.networks.steps import build_step

    step = build_step(model, workload, make_mesh(mesh, devices), devices[0].platform)
    return step.jitted().lower(*step.abstract_args)


def named(target: str | Imported | Function) -> str:
    """The name by which the compiler's process can load a function."""
    if isinstance(target, Function):
        raise InputError(f"verify compiles in another process, so give {target} as file.py:name")
    return str(target)


def function_call(
    target: str,
    arg_specs: Sequence[str],
    mesh: MeshShape | None,
    sharded: bool,
    devices: Sequence[Any],
) -> "Lowered":
    """``mesh`` is for the target's keyword."""
    from flopcount.targets.mesh_programs import on_mesh
    from flopcount.trace.tracing import trace

    name, fn, args = load_function(look_up(target)._replace(mesh=mesh), arg_specs)
    with running(name):
        return on_mesh(trace(fn, args), devices) if sharded else on_one_device(fn, args, devices)


def on_one_device(fn: Callable[..., Any], args: Sequence[Any], devices: Sequence[Any]) -> "Lowered":
    """A function that is jitted keeps what it donates. In any other, only arrays are traced."""
    import jax
    import numpy as np

    from flopcount.timing.subject import jit_over_arrays
    from flopcount.trace.binding import bound, is_jitted

    fn, args, _ = bound(fn, args, to_jit=True)

    def placed(leaf: Any) -> Any:
        if not hasattr(leaf, "shape") or isinstance(leaf, np.integer | np.bool_):  # may be static
            return leaf
        sharding = jax.sharding.SingleDeviceSharding(devices[0])
        return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding)

    if not any(hasattr(leaf, "shape") for leaf in jax.tree.leaves(args)):
        raise InputError("a function without an array among its arguments runs on no device")
    args = jax.tree.map(placed, tuple(args))
    if not is_jitted(fn):
        fn, args = jit_over_arrays(fn, tuple(args), ())
    return fn.lower(*args)
