"""Every kernel that JAX ships, with its contractions in closed form.

A builder takes the kernel's module, and returns a function and its arguments.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple
from unittest import mock

import jax
import jax.numpy as jnp
from jax.sharding import AbstractMesh, AxisType
from jax.sharding import PartitionSpec as P


class Case(NamedTuple):
    module: str  # under jax.experimental.pallas.ops
    name: str
    build: Callable
    matmul_flops: float | None  # None if only the data can say
    model_flops: float | None = None  # if it is another figure
    bytes: float | None = None
    flagged: str | None = None


def half(*shape):
    return jax.ShapeDtypeStruct(shape, jnp.float16)


def brain(*shape):
    return jax.ShapeDtypeStruct(shape, jnp.bfloat16)


def single(*shape):
    return jax.ShapeDtypeStruct(shape, jnp.float32)


def whole(*shape):
    return jax.ShapeDtypeStruct(shape, jnp.int32)


def trained(fn, *args, arrays=3):
    loss = lambda *args: fn(*args).astype(jnp.float32).sum()  # noqa: E731
    return jax.value_and_grad(loss, tuple(range(arrays))), args


def mesh_of(devices):
    return AbstractMesh((devices,), ("x",), axis_types=(AxisType.Auto,))


def on_four_devices(collective, out):
    fn = partial(collective, axis_name="x")
    mapped = jax.shard_map(fn, mesh=mesh_of(4), in_specs=P("x"), out_specs=out, check_vma=False)
    return mapped, (half(4096, 1024),)


H, S, D = 4, 2048, 128
PRODUCT = 2 * H * S * S * D  # one of attention's, with every score
QKVO_BYTES = 4 * 2 * H * S * D
M, K, N, GROUPS = 2048, 1024, 1536, 8
MATMUL = 2 * M * K * N
PAGE, PAGES, BATCH = 16, 64, 8  # of each sequence
DECODE = 4 * BATCH * 32 * PAGE * PAGES * D  # with 32 heads of queries
CACHE_BYTES = 2 * 2 * BATCH * 2 * PAGE * PAGES * D  # with 2 of keys and values


def causal(block):
    """The share of square blocks that are on or below the diagonal."""
    return (S // block + 1) / (2 * S // block)


def with_boundaries(rows):
    """Each boundary between groups is given a tile of rows of its own."""
    return (M // rows + GROUPS - 1) / (M // rows)


def flash(module, **options):
    sizes = module.BlockSizes.get_default(1, H, S, S, D)
    return partial(module.flash_attention, block_sizes=sizes, **options), [brain(1, H, S, D)] * 3


def splash(module, kind, fused=False):
    from jax.experimental.pallas.ops.tpu import splash_attention as masks

    mask = {
        "causal": masks.CausalMask((S, S)),
        "window": masks.LocalMask((S, S), (128, 0), 0),
        "full": masks.FullMask((S, S)),
    }[kind]
    sizes = module.BlockSizes.get_default()
    if fused:
        sizes = module.BlockSizes(128, 128, 128, 128, 128, 128, use_fused_bwd_kernel=True)
    kernel = module.make_splash_mha_single_device(
        masks.MultiHeadMask([mask] * H), block_sizes=sizes
    )
    return kernel, [brain(H, S, D)] * 3


def triton_attention(module, **options):
    return lambda *qkv: module.mha(*qkv, None, **options), [brain(1, S, H, D)] * 3


def mosaic_attention(module, name="attention", **options):
    backward = dict.fromkeys(("block_q_dkv", "block_kv_dkv", "block_q_dq", "block_kv_dq"), 64)
    config = module.TuningConfig(64, 64, 2, **backward, **options)
    return partial(getattr(module, name), config=config), [half(1, S, H, D)] * 3


def with_gradient(build, **options):
    def built(module):
        fn, args = build(module, **options)
        return trained(fn, *args)

    return built


def tpu_matmul(module):
    return partial(module.matmul, block_shape=(256, 256)), (brain(M, K), brain(K, N))


def tpu_paged(module):
    pool = brain(2, 4096, PAGE, D)
    args = brain(BATCH, 32, D), pool, pool, whole(BATCH), whole(BATCH, PAGES)
    return partial(module.paged_attention, pages_per_compute_block=8), args


def gpu_paged(module, lengths):
    pool = brain(2, 4096, PAGE, D)
    args = brain(BATCH, 32, D), pool, pool, whole(BATCH, PAGES), lengths
    return partial(module.paged_attention, k_splits=1), args


def ragged_paged(module):
    sizes = {"num_kv_pages_per_block": 8, "num_queries_per_block": 32}
    tables = whole(BATCH), whole(BATCH, PAGES), whole(BATCH + 1), whole(1)
    args = brain(256, 32, D), brain(4096, PAGE, 4, D), *tables
    return partial(module.ragged_paged_attention, **sizes), args


def decode(module, *lengths):
    cache = brain(BATCH, PAGE * PAGES, 2, D)
    return module.gqa, (brain(BATCH, 32, D), cache, cache, *lengths)


def grouped(module):
    return module.gmm, (brain(M, K), brain(GROUPS, K, N), whole(GROUPS))


def grouped_gradient(module):
    from jax.experimental.pallas.ops.tpu.megablox import gmm

    return trained(gmm, *grouped(module)[1], arrays=2)


def mosaic_ragged(fn, rhs):
    sizes = {"block_m": 128, "block_n": 128, "block_k": 64, "grid_block_n": 1}
    return (
        lambda a, b, groups: fn(a, b, group_sizes=groups, max_concurrent_steps=2, **sizes),
        (half(M, K), rhs, whole(GROUPS)),
    )


def blackwell(module, collective):
    config = module.TuningConfig(128, 128, 64, 2, collective)
    return partial(module.matmul_kernel, config=config), (half(M, K), half(K, N))


def blackwell_ragged(module):
    config = module.TuningConfig(128, 128, 64, 2, True, 1, 0)
    args = half(M, K), half(GROUPS, K, N), whole(GROUPS)
    return partial(module.ragged_dot_kernel, config=config), args


def hopper(module):
    config = module.TuningConfig(128, 128, 64, 2)
    return lambda a, b: module.matmul(a, b, None, config), (half(M, K), half(K, N))


def mixed(module):
    config = module.TuningConfig(128, 128, 64, 2)
    narrow = jax.ShapeDtypeStruct((M, K), jnp.int8)
    fn = partial(module.mixed_matmul_kernel, out_dtype=jnp.float16, config=config)
    return fn, (narrow, half(K, N))


def collective_matmul(module):
    def fn(*args):
        config = module.TuningConfig(128, 64, 64, 2)
        # It insists on a mesh of all the devices that there are.
        with mock.patch.multiple(jax, device_count=lambda: 4, local_device_count=lambda: 4):
            return module.all_gather_lhs_matmul(*args, "x", config=config)

    specs = P("x"), P(None, "x")
    mapped = jax.shard_map(fn, mesh=mesh_of(4), in_specs=specs, out_specs=specs[1], check_vma=False)
    return mapped, (half(M, K), half(K, N))


def tpu_all_gather(module):
    mesh = mesh_of(4)
    return partial(module.all_gather, mesh=mesh, axis_name="x"), (single(32, 128),)


def random_bits(implementation):
    return lambda: jax.random.bits(jax.random.key(0, impl=implementation), (512, 512)), ()


def normalised(fn):
    return trained(fn, single(2, 512, 1024), single(1024), single(1024))


ON_DATA, ESTIMATED, REMOTE = "depends on the data", "cost_estimate", "other devices"
SPLASH = "tpu.splash_attention.splash_attention_kernel"

# fmt: off
CASES = [
    Case("tpu.flash_attention", "unmasked", flash, 2 * PRODUCT),
    Case("tpu.flash_attention", "causal", partial(flash, causal=True),
         2 * PRODUCT * causal(128), 2 * PRODUCT),
    # One kernel forms S, dV, dP and dK, and another S, dP and dQ.
    Case("tpu.flash_attention", "gradient", with_gradient(flash), 9 * PRODUCT, 6 * PRODUCT),
    Case("tpu.flash_attention", "causal gradient", with_gradient(flash, causal=True),
         9 * PRODUCT * causal(128), 6 * PRODUCT),
    Case(SPLASH, "unmasked", partial(splash, kind="full"), 2 * PRODUCT),
    Case(SPLASH, "causal", partial(splash, kind="causal"), 2 * PRODUCT * causal(128), 2 * PRODUCT),
    Case(SPLASH, "window", partial(splash, kind="window"), 2 * PRODUCT * 31 / 256, 2 * PRODUCT),
    Case(SPLASH, "window gradient", with_gradient(splash, kind="window"),
         9 * PRODUCT * 31 / 256, 6 * PRODUCT),
    Case(SPLASH, "fused causal gradient", with_gradient(splash, kind="causal", fused=True),
         7 * PRODUCT * causal(128), 6 * PRODUCT),
    Case("tpu.megablox.gmm", "forward", grouped, MATMUL, flagged=ESTIMATED),
    Case("tpu.megablox.gmm", "gradient", grouped_gradient, 3 * MATMUL, flagged=ESTIMATED),
    Case("tpu.paged_attention.paged_attention_kernel", "full tables", tpu_paged, DECODE,
         bytes=CACHE_BYTES + (2 + 2 + 8 / D) * BATCH * 32 * D, flagged="page table"),
    Case("tpu.ragged_paged_attention.kernel", "forward", ragged_paged, None, flagged=ON_DATA),
    Case("tpu.matmul", "forward", tpu_matmul, MATMUL,
         bytes=2 * (M * K * N // 256 + K * N * M // 256 + M * N)),
    Case("tpu.all_gather", "forward", tpu_all_gather, 0, flagged=REMOTE),
    Case("tpu.example_kernel", "forward", lambda module: (module.double, (single(8, 128),)), 0,
         bytes=2 * 4 * 8 * 128),
    Case("tpu.random.threefry", "bits", lambda _: random_bits("pallas_threefry2x32"), 0,
         bytes=4 * 512 * 512),
    Case("tpu.random.philox", "bits", lambda _: random_bits("pallas_philox4x32"), 0),

    Case("gpu.attention", "unmasked", triton_attention, 2 * PRODUCT, bytes=QKVO_BYTES),
    Case("gpu.attention", "causal", partial(triton_attention, causal=True),
         2 * PRODUCT * causal(128), 2 * PRODUCT, QKVO_BYTES),
    Case("gpu.attention", "causal gradient", with_gradient(triton_attention, causal=True),
         PRODUCT * (2 * causal(128) + 7 * causal(32)), 6 * PRODUCT),
    Case("gpu.decode_attention", "whole cache", decode, DECODE),
    Case("gpu.decode_attention", "given lengths",
         lambda module: decode(module, whole(BATCH), whole(BATCH)), DECODE, flagged=ON_DATA),
    Case("gpu.paged_attention", "full tables", partial(gpu_paged, lengths=None), DECODE),
    Case("gpu.paged_attention", "given lengths", partial(gpu_paged, lengths=whole(BATCH)), DECODE,
         flagged=ON_DATA),
    Case("gpu.layer_norm", "gradient", lambda module: normalised(module.layer_norm), 0),
    Case("gpu.rms_norm", "gradient", lambda module: normalised(module.rms_norm), 0),
    Case("gpu.softmax", "forward", lambda module: (module.softmax, (single(512, 1024),)), 0,
         bytes=2 * 4 * 512 * 1024),

    Case("gpu.attention_mgpu", "unmasked", mosaic_attention, 2 * PRODUCT, bytes=QKVO_BYTES),
    Case("gpu.attention_mgpu", "causal", partial(mosaic_attention, causal=True),
         2 * PRODUCT * causal(64), 2 * PRODUCT, QKVO_BYTES),
    Case("gpu.attention_mgpu", "pipelined",
         partial(mosaic_attention, name="attention_with_pipeline_emitter"), 2 * PRODUCT,
         bytes=QKVO_BYTES),
    Case("gpu.attention_mgpu", "gradient", with_gradient(mosaic_attention),
         9 * PRODUCT, 6 * PRODUCT),
    Case("gpu.hopper_matmul_mgpu", "forward", hopper, MATMUL, bytes=2 * (M * K + K * N + M * N)),
    Case("gpu.hopper_mixed_type_matmul_mgpu", "forward", mixed, MATMUL,
         bytes=M * K + 2 * (K * N + M * N)),
    Case("gpu.blackwell_matmul_mgpu", "forward", partial(blackwell, collective=False), MATMUL,
         bytes=2 * (M * K + K * N + M * N)),
    Case("gpu.blackwell_matmul_mgpu", "paired blocks", partial(blackwell, collective=True), MATMUL),
    Case("gpu.ragged_dot_mgpu", "forward",
         lambda module: mosaic_ragged(module.ragged_dot, half(GROUPS, K, N)),
         MATMUL * with_boundaries(128), flagged=ON_DATA),
    Case("gpu.blackwell_ragged_dot_mgpu", "forward", blackwell_ragged,
         MATMUL * with_boundaries(256)),
    Case("gpu.transposed_ragged_dot_mgpu", "forward",
         lambda module: mosaic_ragged(module.transposed_ragged_dot, half(M, N)), None,
         flagged=ON_DATA),
    Case("gpu.collective_matmul_mgpu", "forward", collective_matmul, MATMUL, flagged=REMOTE),
    Case("gpu.all_gather_mgpu", "forward", lambda module: on_four_devices(module.all_gather, P()),
         0, flagged=REMOTE),
    Case("gpu.reduce_scatter_mgpu", "forward",
         lambda module: on_four_devices(module.reduce_scatter, P("x")), 0, flagged=REMOTE),
]
# fmt: on
