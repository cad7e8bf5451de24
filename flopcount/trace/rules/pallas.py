"""The primitives that appear only inside Pallas kernels."""

import math

from flopcount.core.cost import Gemm
from flopcount.trace.arrays import elements
from flopcount.trace.references import PRODUCTS, seen_through, transforms_in
from flopcount.trace.registry import Fusion, Operation, Work, counts, free
from flopcount.trace.rules.contractions import contraction

# Indices, hints, synchronisation, and copies between a kernel's memories.
free(
    """program_id num_programs multiple_of max_contiguous get_global has_memory_space delay
    masked_load masked_swap load store roll bitcast einshape_lo relayout layout_cast print_layout
    pack_elementwise unpack_elementwise pack_dtype unpack_dtype remove_memory_space add_dependency
    trace_value request_p_state prng_seed prng_split prng_join dma_start dma_wait
    semaphore_read semaphore_signal semaphore_wait semaphore_signal_multicast
    semaphore_signal_parallel get_barrier_semaphore debug_barrier debug_barrier_p
    barrier_arrive barrier_arrive_and_wait barrier_test barrier_wait commit_group commit_smem
    commit_tmem copy_gmem_to_smem copy_smem_to_gmem wait_gmem_to_smem wait_smem_to_gmem
    wait_load_tmem async_load async_prefetch async_store_smem async_store_tmem multimem_store
    async_copy_scales_to_tmem async_copy_smem_to_tmem async_copy_sparse_metadata_to_tmem
    griddepcontrol_launch_dependents griddepcontrol_wait query_cluster_cancel try_cluster_cancel
    set_max_registers set_max_registers_p tcgen05_commit_arrive wgmma_wait
    wgmma_accumulator_deref wgmma_accumulator_deref_p wgmma_accumulator_store
    wgmma_accumulator_store_p matmul_push_rhs matmul_pop matmul_pop_fifo""",
    Fusion.KERNEL,
)


@counts("atomic_rmw atomic_cas multimem_load_reduce", "elementwise")
def _atomic(op: Operation) -> Work:
    return Work(elements(op.outputs[0]))


@counts("mgpu_atomic_store", "elementwise")
def _atomic_store(op: Operation) -> Work:
    return Work(elements(op.inputs[1]))


@counts(" ".join(PRODUCTS), "matmul")
def _tensor_core_product(op: Operation) -> Work | None:
    """acc += a·b, where each may be a window onto a larger buffer.

    On Blackwell, one block may ask for the product of two, each with half of the rows and of b.
    """
    transforms = [*transforms_in(op.params, op.inputs), (), (), ()]
    acc, a, b = map(seen_through, op.inputs[:3], transforms)
    if a.ndim != 2 or acc.ndim != 2 or op.params.get("sparse"):
        return None
    blocks = 1 if op.params.get("collective_axis") is None else 2
    return contraction(Gemm(1, blocks * a.shape[0], a.shape[1], acc.shape[1]), a, b)


@counts("inline_mgpu inline_mgpu_p", "other")
def _inline_code(op: Operation) -> Work | None:
    """With no array to work on, it is a fence."""
    return None if op.inputs or op.outputs else Work()


@counts("matmul_acc_lhs matmul_lhs_fifo", "matmul")
def _matrix_unit_product(op: Operation) -> Work:
    """The other operand is the square tile that the TPU's matrix unit holds."""
    lhs = op.inputs[0]
    return contraction(Gemm(1, math.prod(lhs.shape[:-1]), lhs.shape[-1], lhs.shape[-1]), lhs, lhs)
