"""One transformer has the same model FLOPs, whichever kernel its attention runs in."""

from functools import partial

import jax
import jax.numpy as jnp
import pytest
from jax.experimental.pallas.ops.tpu import flash_attention, splash_attention
from jax.sharding import AbstractMesh, AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import flopcount
from flopcount import FlopcountWarning, count

pytestmark = pytest.mark.filterwarnings("error::flopcount.FlopcountWarning")

LAYERS, B, S, H, D = 2, 4, 1024, 4, 128
WIDTH = H * D
PRODUCT = 2 * B * H * S * S * D  # one of attention's, with every score
CAUSAL, CAUSAL_TILES = (S + 1) / (2 * S), 36 / 64
# Four square matrices to a layer, each with two gradients.
DENSE = LAYERS * 3 * 4 * 2 * B * S * WIDTH**2


def brain(*shape, **placement):
    return jax.ShapeDtypeStruct(shape, jnp.bfloat16, **placement)


def heads_first(kernel):
    return lambda *qkv: kernel(*(x.swapaxes(1, 2) for x in qkv)).swapaxes(1, 2)


def by_hand(q, k, v):
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) / D**0.5
    scores += jnp.triu(jnp.full((S, S), -1e9, scores.dtype), 1)
    return jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores), v)


def splash(q, k, v):
    mask = splash_attention.MultiHeadMask([splash_attention.CausalMask((S, S))] * H)
    return jax.vmap(splash_attention.make_splash_mha_single_device(mask))(q, k, v)


cudnn = partial(jax.nn.dot_product_attention, implementation="cudnn")
KERNELS = {
    "plain": partial(jax.nn.dot_product_attention, is_causal=True),
    "by hand": by_hand,
    "flash": heads_first(partial(flash_attention.flash_attention, causal=True)),
    "splash": heads_first(splash),
    "cudnn": partial(cudnn, is_causal=True),
}


def training_step(attend, wrap=lambda layer: layer, **placement):
    def layer(x, w):
        q, k, v = ((x @ w[name]).reshape(B, S, H, D) for name in "qkv")
        return x + attend(q, k, v).reshape(x.shape) @ w["o"], None

    def loss(weights, x):
        return jax.lax.scan(wrap(layer), x, weights)[0].astype(jnp.float32).sum()

    weights = dict.fromkeys("qkvo", brain(LAYERS, WIDTH, WIDTH))
    return count(jax.value_and_grad(loss, (0, 1)), weights, brain(B, S, WIDTH, **placement))


def assert_is_the_model(cost):
    assert cost.model_flops - DENSE == pytest.approx(LAYERS * 6 * PRODUCT, rel=1e-3)
    assert cost.causal_model_flops - DENSE == pytest.approx(LAYERS * 6 * PRODUCT * CAUSAL, rel=0.01)


@pytest.mark.parametrize("wrap", [lambda layer: layer, jax.checkpoint], ids=["stored", "remat"])
@pytest.mark.parametrize("kernel", KERNELS)
def test_model_flops_agree(kernel, wrap):
    assert_is_the_model(training_step(KERNELS[kernel], wrap))


@pytest.mark.filterwarnings("ignore::flopcount.FlopcountWarning")
@pytest.mark.parametrize("kernel", KERNELS)
def test_they_agree_on_a_mesh_whose_second_axis_repeats_the_attention(kernel):
    mesh, rows = AbstractMesh((2, 2), ("data", "model"), (AxisType.Auto,) * 2), P("data")
    attend = jax.shard_map(
        KERNELS[kernel], mesh=mesh, in_specs=rows, out_specs=rows, check_vma=False
    )
    assert_is_the_model(training_step(attend, sharding=NamedSharding(mesh, rows)))


@pytest.mark.parametrize(
    ("kernel", "products"),
    [("plain", 6), ("flash", 9 * CAUSAL_TILES), ("splash", 9 * CAUSAL_TILES),
     ("cudnn", 7 * CAUSAL_TILES)],
)  # fmt: skip
def test_hardware_flops_are_those_that_run(kernel, products):
    run = training_step(KERNELS[kernel]).matmul_flops - DENSE
    assert run == pytest.approx(LAYERS * products * PRODUCT, rel=1e-3)


def test_a_kernel_is_one_launch_and_beats_attention_that_writes_its_scores():
    plain, fused = (
        flopcount.estimate(training_step(KERNELS[name]), "tpu-v5e") for name in ("plain", "splash")
    )
    assert fused.step_s < plain.step_s
    assert fused.time_breakdown["launch"] < 2 * plain.time_breakdown["launch"]


Q = brain(B, S, H, D)


@pytest.mark.parametrize("implementation", ["xla", "cudnn"])
def test_a_window(implementation):
    options = {"is_causal": True, "local_window_size": (255, 0), "implementation": implementation}
    cost = count(partial(jax.nn.dot_product_attention, **options), Q, Q, Q)
    visible = sum(min(row + 1, 256) for row in range(S)) / S**2
    tiles = (1 + 2 + 6 * 3) / 64 if implementation == "cudnn" else 1
    assert cost.model_flops == 2 * PRODUCT
    assert cost.causal_model_flops == pytest.approx(2 * PRODUCT * visible, rel=0.02)
    assert cost.matmul_flops == 2 * PRODUCT * tiles


@pytest.mark.parametrize("implementation", ["xla", "cudnn"])
def test_a_mask_is_read_if_it_is_a_constant_and_hides_nothing_if_it_is_data(implementation):
    attend = partial(jax.nn.dot_product_attention, implementation=implementation)
    constant = count(lambda q: attend(q, q, q, mask=jnp.tri(S, dtype=bool)), Q)
    given = count(attend, Q, Q, Q, mask=jax.ShapeDtypeStruct((S, S), bool))
    assert constant.matmul_flops == given.matmul_flops == given.causal_model_flops == 2 * PRODUCT
    assert constant.causal_model_flops == pytest.approx(2 * PRODUCT * CAUSAL, rel=0.01)


def test_cudnn_with_fewer_heads_of_keys_and_another_length():
    keys = brain(B, 2 * S, 1, D)
    assert count(cudnn, Q, keys, keys).matmul_flops == 2 * 2 * PRODUCT


def test_cudnn_under_vmap():
    many = brain(3, B, S, H, D)
    assert count(jax.vmap(cudnn), many, many, many).matmul_flops == 3 * 2 * PRODUCT


def test_cudnn_says_that_padding_counts():
    lengths = jax.ShapeDtypeStruct((B,), "int32")
    with pytest.warns(FlopcountWarning, match="taken at its full length"):
        cost = count(cudnn, Q, Q, Q, query_seq_lengths=lengths, key_value_seq_lengths=lengths)
    assert cost.matmul_flops == 2 * PRODUCT


@pytest.mark.skipif(jax.default_backend() == "gpu", reason="it has cuDNN")
def test_jax_is_left_as_it_was():
    count(cudnn, Q, Q, Q)
    with pytest.raises(RuntimeError, match="cuDNN"):
        jax.eval_shape(partial(cudnn, scale=0.3), Q, Q, Q)


def traces_its_model_first():
    return KERNELS["cudnn"], (jax.eval_shape(partial(cudnn, scale=0.5), Q, Q, Q),) * 3


def test_a_target_with_cudnn_is_planned_without_a_gpu(rows):
    (row,) = rows("plan", f"{__file__}:traces_its_model_first", "--device", "h100")
    assert row["step_s"] > 2 * PRODUCT * CAUSAL_TILES / 989e12
    assert row["mfu_causal"] == pytest.approx(row["mfu"] * CAUSAL)
