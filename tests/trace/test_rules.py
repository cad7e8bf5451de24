"""Each expected value is worked out from the formula in docs/counting.md."""

import importlib
import sys

import jax
import jax.numpy as jnp
import pytest
from jax import lax
from jax.core import ShapedArray
from jax.experimental import sparse
from jax.extend.core import Primitive
from jax.sharding import AbstractMesh, AxisType
from jax.sharding import PartitionSpec as P

from flopcount import count
from flopcount.core.cost import Gemm
from flopcount.trace.control import BODIES
from flopcount.trace.registry import BUILT_IN, Operation
from flopcount.trace.rules.unknowable import UNKNOWABLE
from tests.trace.count_cases import arr

X, SQUARE, COMPLEX = arr(6, 8), arr(6, 6), arr(6, 8, dtype=jnp.complex64)
ROWS = arr(3, dtype=jnp.int32)


def max_pool(x):
    return lax.reduce_window(x, -jnp.inf, lax.max, (2, 2), (2, 2), "VALID")


def only(primitive, fn, *args):
    return count(fn, *args, strict=True).by_primitive()[primitive]


FLOPS = {
    "add": (lambda x: x + x[0], X, 48),
    "mul": (lambda x: x * x, COMPLEX, 6 * 48),
    "integer_pow": (lambda x: x**-11, X, (3 + 2 + 1) * 48),
    "clamp": (lambda x: lax.clamp(0.0, x, 1.0), X, 2 * 48),
    "reduce_sum": (lambda x: x.sum(axis=1), X, 6 * 7),
    "argmax": (jnp.argmax, X, 47),
    "reduce": (lambda x: lax.reduce(x, 0.0, lambda a, b: a * b + a, (0,)), X, 2 * 5 * 8),
    "reduce_window_max": (max_pool, X, 12 * 3),
    "select_and_scatter_add": (jax.grad(lambda x: max_pool(x).sum()), X, 12 * 4),
    "cumsum": (lambda x: jnp.cumsum(x, axis=0), X, 5 * 8),
    "cumlogsumexp": (lambda x: lax.cumlogsumexp(x, axis=1), X, 6 * 6 * 7),
    "sort": (jnp.sort, X, 48 * 3),
    "top_k": (lambda x: lax.top_k(x, 3), X, 48 * 2),
    "scatter-add": (lambda x: x.at[jnp.array([0, 2])].add(1.0), X, 2 * 8),
    "fft": (jnp.fft.fft, COMPLEX, 6 * 5 * 8 * 3),
    "cholesky": (jnp.linalg.cholesky, arr(5, 6, 6), 5 * 6**3 // 3),
    "lu": (lax.linalg.lu, arr(9, 6), 9 * 36 - 6**3 // 3),
    "triangular_solve": (
        lambda b: lax.linalg.triangular_solve(b[:, :6], b, left_side=True),
        X,
        288,
    ),
    "qr": (jnp.linalg.qr, arr(9, 6), 2 * (2 * 9 * 36 - 2 * 6**3 // 3)),
    "eigh": (jnp.linalg.eigh, SQUARE, 9 * 6**3),
    "eig": (jnp.linalg.eigvals, SQUARE, 10 * 6**3),
    "schur": (jax.scipy.linalg.schur, SQUARE, 25 * 6**3),
    "svd": (lambda x: jnp.linalg.svd(x, compute_uv=False), X, 4 * 8 * 36 - 4 * 6**3 // 3),
    "random_bits": (lambda x: x + jax.random.uniform(jax.random.key(0), x.shape), X, 117 * 48),
}


@pytest.mark.parametrize("primitive", FLOPS)
def test_formula(primitive):
    fn, x, flops = FLOPS[primitive]
    cost = only(primitive, fn, x)
    assert (cost.flops, cost.matmul_flops) == (flops, 0)


def test_real_transforms_take_half():
    assert only("fft", jnp.fft.rfft, X).flops == 6 * 5 * 8 * 3 // 2
    assert only("fft", jnp.fft.irfft, arr(6, 5, dtype=jnp.complex64)).flops == 6 * 5 * 8 * 3 // 2


def test_transcendentals_are_flops_and_tallied_apart():
    cost = count(lambda x: jnp.tanh(x) * jnp.exp(x), X)
    assert (cost.flops, cost.transcendentals) == (3 * 48, 2 * 48)


def test_moving_data_is_free_of_arithmetic():
    def fn(x):
        return jnp.pad(jnp.concatenate([x.T, x.reshape(8, 6)])[::2], 1).astype(jnp.bfloat16)

    assert count(fn, X, strict=True).flops == 0


def test_a_contraction_carries_its_shape_and_its_operands_dtype():
    def fn(a, b):
        return jnp.einsum("bmk,bkn->bmn", a, b, preferred_element_type=jnp.float32)

    (op,) = count(fn, arr(2, 3, 4, dtype=jnp.bfloat16), arr(2, 4, 5, dtype=jnp.bfloat16)).ops
    assert (op.kind, op.dtype, op.gemm) == ("matmul", "bfloat16", Gemm(2, 3, 4, 5))


def test_both_gradients_of_a_ragged_dot_equal_its_forward():
    fn = jax.value_and_grad(lambda x, w, sizes: lax.ragged_dot(x, w, sizes).sum(), (0, 1))
    assert count(fn, X, arr(3, 8, 5), ROWS).matmul_flops == 3 * 2 * 6 * 8 * 5


def test_scaled_products():
    a, b = arr(16, 64, dtype=jnp.bfloat16), arr(64, 8, dtype=jnp.bfloat16)
    assert count(lax.scaled_dot, a, b).matmul_flops == 2 * 16 * 64 * 8
    narrow = [arr(2, rows, 64, dtype=jnp.float8_e4m3fn) for rows in (16, 8)]
    scales = [arr(2, rows, 2, dtype=jnp.float8_e8m0fnu) for rows in (16, 8)]
    assert count(jax.nn.scaled_matmul, *narrow, *scales).matmul_flops == 2 * 2 * 16 * 64 * 8


@pytest.mark.parametrize("form", [sparse.BCOO, sparse.BCSR, sparse.COO, sparse.CSR])
def test_a_sparse_product_costs_by_what_is_stored(form):
    cost = count(lambda a, b: form.fromdense(a, nse=7) @ b, X, arr(8, 5), strict=True)
    assert cost.matmul_flops == 2 * 7 * 5


def test_sparse_gradients_and_sparse_pairs():
    def loss(data, indices, dense):
        return (sparse.BCOO((data, indices), shape=(6, 8)) @ dense).sum()

    args = arr(7), arr(7, 2, dtype=jnp.int32), arr(8, 5)
    assert count(jax.value_and_grad(loss, (0, 2)), *args).matmul_flops == 3 * 2 * 7 * 5

    def pair(a):
        return sparse.BCOO.fromdense(a, nse=7) @ sparse.BCOO.fromdense(a.T, nse=4)

    assert only("bcoo_spdot_general", pair, X).matmul_flops == 2 * 7 * 4


def formula(name, shapes, **params):
    """For primitives that JAX won't trace without a GPU."""
    inputs = [ShapedArray(shape, jnp.bfloat16) for shape in shapes]
    return BUILT_IN[name].formula(Operation(inputs, inputs[:1], params, {}))


@pytest.mark.parametrize("heads_first", [0, 1])
def test_cudnn_attention_equals_attention_written_out(heads_first):
    shapes = [(2, 32, 8, 16), (2, 48, 2, 16), (2, 48, 2, 16)]
    plain = jax.value_and_grad(lambda *qkv: jax.nn.dot_product_attention(*qkv).sum(), (0, 1, 2))
    expected = count(plain, *(arr(*shape) for shape in shapes)).by_phase()
    if heads_first:
        shapes = [(b, n, t, h) for b, t, n, h in shapes]
    forward = formula("dot_product_attention_fwd_wrapper", shapes, layout=heads_first)
    backward = formula("dot_product_attention_bwd_wrapper", shapes, layout=heads_first)
    assert forward.matmul_flops == expected["forward"].matmul_flops
    assert backward.matmul_flops == expected["backward"].matmul_flops
    assert backward.recomputed.matmul_flops == forward.matmul_flops // 2


def test_cudnn_lstm():
    sizes = {"input_size": 4, "hidden_size": 8, "num_layers": 2, "bidirectional": True}
    both_layers = 2 * 3 * 10 * 2 * 4 * 8 * ((4 + 8) + (16 + 8))
    assert formula("rnn_fwd", [(3, 10, 4)], **sizes).matmul_flops == both_layers
    assert formula("rnn_bwd", [(3, 10, 16)], **sizes).matmul_flops == 2 * both_layers


def test_tensor_core_products_in_a_gpu_kernel():
    from jax.experimental import pallas as pl
    from jax.experimental.pallas import mosaic_gpu as plgpu

    def kernel(a, b, out):
        def accumulate(acc):
            plgpu.wgmma(acc, a.at[:, :64], b.at[:64])
            return acc[...]

        out[...] = pl.run_scoped(accumulate, plgpu.ACC((64, 32), jnp.float32))

    blocks = [pl.BlockSpec(memory_space=plgpu.SMEM)] * 2
    call = pl.pallas_call(kernel, arr(64, 32), in_specs=blocks)
    args = arr(64, 128, dtype=jnp.float16), arr(128, 32, dtype=jnp.float16)
    assert count(call, *args, strict=True).matmul_flops == 2 * 64 * 64 * 32


SHARD = 8 * 8 * 4  # bytes


@pytest.mark.parametrize(
    ("collective", "sent_by_each"),
    [
        (lambda x: lax.psum(x, "a"), 2 * SHARD * 3 / 4),
        (lambda x: lax.pmax(x, ("a", "b")), 2 * SHARD * 7 / 8),
        (lambda x: lax.psum(x, "a", axis_index_groups=[[0, 1], [2, 3]]), 2 * SHARD / 2),
        (lambda x: lax.all_gather(x, "a"), 3 * SHARD),
        (lambda x: lax.psum_scatter(x, "a", tiled=True), SHARD * 3 / 4),
        (lambda x: lax.all_to_all(x, "a", 0, 1, tiled=True), SHARD * 3 / 4),
        (lambda x: lax.ppermute(x, "a", [(0, 1), (1, 2)]), SHARD * 2 / 4),
    ],
)
def test_collectives_send_what_a_ring_would(collective, sent_by_each):
    mesh = AbstractMesh((4, 2), ("a", "b"), axis_types=(AxisType.Auto,) * 2)
    spec = P(("a", "b"))
    fn = jax.shard_map(collective, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)
    assert count(fn, arr(64, 8), strict=True).collective_bytes == 8 * sent_by_each


def test_a_sum_over_a_vmapped_axis_sends_nothing():
    cost = count(jax.vmap(lambda x: lax.psum(x, "i"), axis_name="i", out_axes=None), X, strict=True)
    assert (cost.flops, cost.collective_bytes) == (5 * 8, 0)


@pytest.mark.skipif(not hasattr(lax, "dot_general_ext"), reason="needs JAX 0.12.2")
def test_a_block_scaled_product():
    def product(a, b, scales):
        scaling = lax.BlockScaling(scales)
        return lax.dot_general_ext(a, b, (((1,), (0,)), ((), ())), lhs_block_scaling=scaling)

    a, b = (jax.ShapeDtypeStruct(shape, "float8_e4m3fn") for shape in [(8, 64), (64, 4)])
    scales = jax.ShapeDtypeStruct((8, 2), "float8_e8m0fnu")
    assert count(product, a, b, scales, strict=True).matmul_flops == 2 * 8 * 64 * 4


def test_every_primitive_of_jax_is_counted_free_or_known_to_be_unknowable():
    modules = """extend.core.primitives scipy.special scipy.linalg export experimental.checkify
        experimental.sparse experimental.rnn experimental.pallas experimental.pallas.tpu
        experimental.pallas.mosaic_gpu experimental.compute_on experimental.custom_partitioning"""
    if jax.__version_info__ < (0, 12, 2):
        modules += " experimental.pallas.triton"
    for module in modules.split():
        importlib.import_module(f"jax.{module}")
    namespaces = [vars(module) for name, module in sys.modules.items() if name.startswith("jax.")]
    names = {p.name for space in namespaces for p in space.values() if isinstance(p, Primitive)}
    assert len(names) > 300
    assert names - {*BUILT_IN, *BODIES, *UNKNOWABLE} == set()
    assert not (set(BUILT_IN) & set(BODIES)) | (set(UNKNOWABLE) & {*BUILT_IN, *BODIES})
