"""Operations that only move, relabel or overwrite data."""

from flopcount.trace.arrays import dtype_name, elements
from flopcount.trace.registry import Fusion, Operation, Work, counts, free

# Each result is the input in the same place, seen under another shape, placement or label.
free(
    """reshape squeeze bitcast_convert_type stop_gradient name stage copy device_put
    optimization_barrier sharding_constraint layout_constraint with_memory_space_constraint reshard
    xla_metadata_value pin unpin to_edtype from_edtype random_wrap random_unwrap random_clone
    pvary preduced reduced_vary_cast reduced_vary_cast_p vary_unreduced_cast vary_unreduced_cast_p
    global_array_to_host_local_array host_local_array_to_global_array freeze
    nonbatchable nondifferentiable nondifferentiable_backward""",
    Fusion.VIEW,
)
free("transpose", Fusion.TRANSPOSE)
free("convert_element_type real imag complex rev pad concatenate stack tie", Fusion.MAP)
free(
    """broadcast_in_dim broadcast_to tile iota iota_2x32_shape zeros_like empty empty2
    axis_index platform_index dim_as_value dimension_size""",
    Fusion.EXPAND,
)
free("slice dynamic_slice gather split unstack get", Fusion.SLICE)
free("dynamic_update_slice dynamic_update_slice_async_start scatter swap", Fusion.UPDATE)
free("dynamic_update_slice_async_done compute_on_done", Fusion.KERNEL)  # they only wait
free("new_ref empty_ref lu_pivots_to_permutation", Fusion.KERNEL)

free("create_token after_all free_ref", Fusion.VIEW)
# Debugging costs nothing itself, but keeps alive what it looks at.
free(
    "dce_sink check shape_assertion unreachable debug_print debug_callback inspect_sharding",
    Fusion.KERNEL,
)


@counts("scatter-add scatter-sub scatter-mul scatter-min scatter-max", "other", Fusion.UPDATE)
def _combining_scatter(op: Operation) -> Work:
    """One operation for each element of the updates."""
    return Work(elements(op.inputs[2]))


@counts("addupdate", "elementwise", Fusion.UPDATE)
def _add_to_reference(op: Operation) -> Work:
    return Work(elements(op.inputs[1]), dtype=dtype_name(op.inputs[1]))
