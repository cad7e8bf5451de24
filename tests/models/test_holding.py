"""What a layer saves for its backward pass, as the H100's compiler was seen to keep it."""

import pytest

from flopcount.core.precisions import PRECISIONS
from flopcount.models.arithmetic.graph import Variant
from flopcount.models.arithmetic.layer_cost import Role, layer_cost
from flopcount.models.arithmetic.pricing import Pricer
from flopcount.models.spec import Activation, Attention, Conv, Norm, Pool

RELU, CONV = Activation("relu"), Conv(4, 3)
IMAGE = 4 * 8 * 8 * 4  # bytes


def saved(body, shape, precision="fp32", flash=False, on_tpu=False):
    pricer = Pricer(1, PRECISIONS[precision], flash, on_tpu)
    role = Role("sgd", passes_gradient=True)
    return layer_cost(body, shape, pricer, role, Variant()).held.saved_bytes


@pytest.mark.parametrize(
    ("body", "images"),
    [
        ((CONV, Norm("batch"), RELU, Pool("max", 3, 2, 1)), 2),  # the input and the convolution's
        ((CONV, Norm("batch"), RELU, Pool("max", 2, 2)), 3),  # and the zeros of the pool's gradient
        ((CONV, Norm("batch"), RELU, CONV), 3),  # and the ReLU's, which a convolution reads
        ((CONV, RELU, CONV), 3),
    ],
)
def test_only_a_gpus_contraction_has_an_elementwise_result_stored(body, images):
    assert saved(body, (8, 8, 4)) == images * IMAGE
    assert saved(body, (8, 8, 4), on_tpu=True) == 2 * IMAGE


@pytest.mark.parametrize(("precision", "bytes_a_score"), [("fp32", 4 + 4), ("bf16", 4 + 2)])
def test_plain_attention_keeps_its_scores_and_their_softmax(precision, bytes_a_score):
    body, shape = (Attention(heads=2, kv_heads=2, head_dim=4, bias=False),), (16, 8)
    plain, fused = (saved(body, shape, precision, flash) for flash in (False, True))
    assert plain - fused == bytes_a_score * 2 * 16**2
