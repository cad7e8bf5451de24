"""The equations that do no more than run one jaxpr."""

from typing import TypeVar

from flopcount.trace import compat

CALLS = frozenset(
    """jit call closed_call eval_jaxpr remat2 custom_jvp_call custom_jvp_call_jaxpr custom_vjp_call
    custom_vmap_call custom_partitioning custom_linear_solve linear_call composite compute_on
    xla_metadata_call program_order fusible run_scoped""".split()  # noqa: SIM905
)

_Input = TypeVar("_Input")


def called(eqn: compat.Equation, inputs: list[_Input]) -> tuple[compat.Jaxpr, list[_Input]]:
    """The jaxpr that a call runs, and its arguments."""
    if eqn.primitive.name == "run_scoped":
        return compat.without_constants(compat.callee(eqn)), inputs
    if eqn.primitive.name != "custom_linear_solve":
        return compat.callee(eqn), inputs
    # It holds four jaxprs, each with its own constants, and runs one.
    lengths = eqn.params["const_lengths"]
    start = lengths.matvec + lengths.vecmat
    constants = inputs[start : start + lengths.solve]
    return eqn.params["jaxprs"].solve, constants + inputs[sum(lengths) :]
