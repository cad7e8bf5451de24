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


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
@pytest.mark.parametrize("mask", [None, True])
def test_cudnn_is_split_by_batch_and_by_head_with_nothing_sent(kind, mask):
    mesh = AbstractMesh((4, 2), ("data", "model"), (kind,) * 2)
    split = NamedSharding(mesh, P("data", None, "model"))
    q, keys = brain(B, S, H, D, sharding=split), brain(B, S, 2, D, sharding=split)

    def both_passes(q, k, v):
        out, back = jax.vjp(partial(cudnn, mask=mask and jnp.tri(S, dtype=bool)), q, k, v)
        return back(out)

    cost = count(both_passes, q, keys, keys)
    assert (cost.per_device.matmul_flops, cost.collectives) == (7 * PRODUCT / 8, ())
    # Queries, the result and a gradient; keys, values and theirs, at half the size; and the mask.
    assert cost.peak_memory_bytes < 6 * 2 * B * S * H * D / 8 + 2 * S * S


def masked_by(hide):
    def attend(q, data):
        scores = hide(jnp.einsum("bqhd,bkhd->bhqk", q, q), data)
        return jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores)[..., :S], q)

    return attend


def shown(visible):
    return lambda scores, data: jnp.where(visible(jnp.tri(S, dtype=bool), data), scores, -1e9)


MASKS = {
    "and padding": (shown(lambda tri, data: tri & (data > 0)), CAUSAL),
    "or a prefix": (shown(lambda tri, data: tri | (data > 0)), 1),
    "as floats": (shown(lambda tri, data: (tri & (data > 0)).astype(float)), CAUSAL),
    "times padding": (shown(lambda tri, data: tri * data > 0), CAUSAL),
    "local or global": (shown(lambda tri, data: jnp.where(data[0], tri, tri & tri.T)), CAUSAL),
    "inverted": (lambda s, data: jnp.where(~jnp.tri(S, dtype=bool) | (data == 0), -1e9, s), CAUSAL),
    "then scaled": (lambda s, _: jnp.where(jnp.tri(S, dtype=bool), s, -1e4) / D**0.5, CAUSAL),
    "with a sink": (
        lambda s, data: jnp.concatenate([shown(lambda tri, _: tri)(s, data), s[..., :1] * 0], -1),
        CAUSAL,
    ),
}


@pytest.mark.parametrize("name", MASKS)
def test_a_mask_hides_only_what_it_would_whatever_the_data(name):
    hide, visible = MASKS[name]
    cost = count(masked_by(hide), Q, jax.ShapeDtypeStruct((S,), "int32"))
    assert cost.causal_model_flops == pytest.approx(2 * PRODUCT * visible, rel=0.01)


def test_a_classifiers_padded_vocabulary_is_no_attention():
    def loss(weights, x):
        logits = jnp.where(jnp.arange(512) < 256, x @ weights[0], -1e9)
        return jax.nn.log_softmax(logits)[:, 0].sum()

    cost = count(jax.grad(loss, (0, 1)), [brain(64, 512)], brain(32, 64))
    assert cost.causal_model_flops == cost.model_flops == 3 * 2 * 32 * 64 * 512


def rows_of_attention(first, q, k, v):
    visible = first + jnp.arange(q.shape[1])[:, None] >= jnp.arange(S)
    return jax.nn.dot_product_attention(q, k, v, mask=visible)


def flash_with_a_bias(q, k, v):
    bias = jnp.zeros((B, H, S, S), q.dtype) + q[0, 0, 0, 0]
    return heads_first(partial(flash_attention.flash_attention, ab=bias, causal=True))(q, k, v)


def in_chunks(q, k, v):
    chunks = jnp.arange(0, S, 256), q.reshape(B, 4, 256, H, D).swapaxes(0, 1)
    return jax.lax.map(lambda each: rows_of_attention(*each, k, v), chunks).swapaxes(0, 1)


def over_devices(q, k, v):
    mesh, rows = AbstractMesh((4,), ("context",), (AxisType.Auto,)), P(None, "context")

    def own_rows(*qkv):
        return rows_of_attention(256 * jax.lax.axis_index("context"), *qkv)

    return jax.shard_map(own_rows, mesh=mesh, in_specs=(rows, P(), P()), out_specs=rows)(q, k, v)


@pytest.mark.parametrize("attend", [flash_with_a_bias, in_chunks, over_devices])
def test_positions_that_come_from_a_grid_a_loop_or_the_device(attend):
    assert_is_the_model(training_step(attend))


def test_splash_with_one_block_to_a_sequence():
    mask = splash_attention.MultiHeadMask([splash_attention.FullMask((128, 128))])
    kernel, q = splash_attention.make_splash_mha_single_device(mask), brain(1, 128, D)
    cost = count(jax.grad(lambda *qkv: kernel(*qkv).sum(), (0, 1, 2)), q, q, q)
    assert cost.model_flops == pytest.approx(6 * 2 * 128**2 * D, rel=0.01)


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


def runs_its_model_first():
    return cudnn, (cudnn(*[jnp.ones((1, 128, 1, D), jnp.bfloat16)] * 3),) * 3


@pytest.mark.skipif(jax.default_backend() == "gpu", reason="it has cuDNN")
def test_a_target_that_runs_cudnn_is_told_not_to(refusal):
    assert "jax.eval_shape" in refusal("count", f"{__file__}:runs_its_model_first")


def test_a_target_with_cudnn_is_planned_without_a_gpu(rows):
    (row,) = rows("plan", f"{__file__}:traces_its_model_first", "--device", "h100")
    assert row["step_s"] > 2 * PRODUCT * CAUSAL_TILES / 989e12
    assert row["mfu_causal"] == pytest.approx(row["mfu"] * CAUSAL)
