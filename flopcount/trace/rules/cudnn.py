"""cuDNN's fused attention and LSTM, priced as the matrix products that they stand for."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from flopcount.core.cost import Credit, Gemm
from flopcount.trace.arrays import dtype_name
from flopcount.trace.registry import Operation, Work, counts

WITH_BIAS = ("dot_product_attention_fwd", "dot_product_attention_bwd")
BIAS, _PAGE_TABLE = 3, 8  # their places among the inputs
_HEADS_FIRST = 1  # the layout BNTH; the other is BTNH
_TILE = 128  # rows and columns of scores. cuDNN picks 64 or 128, and doesn't say which
_PADDED = "cuDNN's attention", "depends on the data, and each sequence is taken at its full length"
_SOFTMAX = 6  # for each score: scale, maximum, difference, exp, sum and quotient
_SOFTMAX_GRADIENT = 4  # product and sum for the row's mean, difference, product
_LSTM_CELL = Work(flops=17, transcendentals=5)  # 8 sums into the gates, 5 activations, 4 to mix


class _Attention(NamedTuple):
    scores: Gemm
    value_width: int
    dtype: str
    reach: int | None  # how many keys a query sees, back from its own, if it sees none ahead
    is_padded: bool

    def work(self, key_products: int, value_products: int, per_score: int, exps: int) -> Work:
        heads, queries, key_width, keys = self.scores
        each = 2 * (key_products * key_width + value_products * self.value_width)
        run, visible = (heads * self._scores_in_tiles_of(side) for side in (_TILE, 1))
        work = Work((each + per_score) * run, each * run, exps * run, 0, self.scores, self.dtype)
        return work._replace(
            credit=Credit(each * heads * queries * keys, each * visible) if self.reach else None,
            supposed=_PADDED if self.is_padded else None,
        )

    def _scores_in_tiles_of(self, side: int) -> int:
        """Of one head, in the square tiles that hold any that is visible."""
        _, queries, _, keys = self.scores
        if not self.reach:
            return queries * keys
        tops = np.arange(0, queries, side)
        lefts = np.maximum(tops - self.reach + 1, 0) // side * side
        widths = np.maximum(np.minimum(tops + side, keys) - lefts, 0)
        return int(widths @ np.minimum(side, queries - tops))


def axes_of(params: Mapping[str, Any]) -> tuple[int, int]:
    """Those of the heads and of the sequence."""
    return (-3, -2) if params["layout"] == _HEADS_FIRST else (-2, -3)


def _attention(op: Operation) -> _Attention:
    query, key, value = op.inputs[:3]
    head_axis, time_axis = axes_of(op.params)
    heads, keys = query.shape[0] * query.shape[head_axis], key.shape[time_axis]
    if (
        len(op.inputs) > _PAGE_TABLE
        and (table := op.inputs[_PAGE_TABLE]).ndim == 4
        and "mask_type" in op.params
    ):
        keys *= table.shape[2]  # of [batch, 1, pages, 1]
    scores = Gemm(heads, query.shape[time_axis], query.shape[-1], keys)
    mask = getattr(op.params.get("mask_type"), "name", "")
    is_causal = "CAUSAL" in mask or op.params.get("use_causal_mask")
    reach = op.params.get("sliding_window_length") or (scores.m if is_causal else None)
    return _Attention(scores, value.shape[-1], dtype_name(query), reach, "PADDING" in mask)


@counts("dot_product_attention_fwd dot_product_attention_fwd_wrapper", "attention")
@counts("dot_product_attention_fp8_fwd dot_product_attention_fp8_fwd_wrapper", "attention")
def _attention_forward(op: Operation) -> Work:
    """Q·Kᵀ and P·V, in the tiles that a causal mask or a window leaves."""
    return _attention(op).work(1, 1, _SOFTMAX, exps=1)


@counts("dot_product_attention_bwd dot_product_attention_bwd_wrapper", "attention")
@counts("dot_product_attention_fp8_bwd dot_product_attention_fp8_bwd_wrapper", "attention")
def _attention_backward(op: Operation) -> Work:
    """Two gradients for each product. The scores weren't kept, so Q·Kᵀ is recomputed."""
    attention = _attention(op)
    again = attention.work(1, 0, per_score=3, exps=1)  # scale, difference, exp
    return attention.work(2, 2, _SOFTMAX_GRADIENT, exps=0)._replace(recomputed=again)


def _lstm(op: Operation, products: int) -> Work:
    """Each step of each layer and direction maps its input and state to four gates."""
    batch, steps, _ = op.inputs[0].shape
    hidden, layers = op.params["hidden_size"], op.params["num_layers"]
    directions = 2 if op.params["bidirectional"] else 1
    widths = op.params["input_size"] + (layers - 1) * directions * hidden + layers * hidden
    units = batch * steps * directions * hidden
    matmul = products * 2 * units * 4 * widths
    return Work(
        matmul + products * units * layers * _LSTM_CELL.flops,
        matmul,
        units * layers * _LSTM_CELL.transcendentals if products == 1 else 0,
    )


counts("rnn_fwd", "matmul")(lambda op: _lstm(op, products=1))
counts("rnn_bwd", "matmul")(lambda op: _lstm(op, products=2))
