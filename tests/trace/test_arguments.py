import jax
import optax
import pytest

from flopcount.trace.arguments import batch_in, weights_in


def array(*shape, dtype="float32"):
    return jax.ShapeDtypeStruct(shape, dtype)


PARAMS = {"b": array(8), "w": array(8, 8)}
ADAM = jax.eval_shape(optax.adam(1.0).init, PARAMS)
X, Y = array(4, 8), array(4, dtype="int32")


def found(places, args):
    return [jax.tree.leaves(args)[at] for at in places]


@pytest.mark.parametrize(
    "first",
    [
        PARAMS,
        (PARAMS, ADAM),
        {"params": PARAMS, "batch_stats": {"mean": array(8)}, "ema": PARAMS},
        {
            "model": {"params": PARAMS, "cache": X},
            "optimizer": PARAMS,
            "step": array(dtype="int32"),
        },
    ],
)
def test_weights_are_told_from_the_state_beside_them(first):
    assert found(weights_in((first, X)), (first, X)) == list(PARAMS.values())


@pytest.mark.parametrize(
    "rest",
    [
        (X, Y),
        (ADAM, {"x": X, "y": Y}),
        (X, Y, ADAM),
        (X, Y, PARAMS),  # momentum, by hand
        (X, array(2, dtype="uint32"), Y, 0.1),  # an old key, and a rate
        (X, Y, array(3)),  # a rate for each layer
        (X, Y, array(8, 8)),  # a mask for the weights
    ],
)
def test_the_batch_is_told_from_the_other_arguments(rest):
    assert found(batch_in((PARAMS, *rest)), (PARAMS, *rest)) == [X, Y]


def test_what_the_first_layer_reads_settles_it():
    args = (PARAMS, X, array(100, 8))
    assert (batch_in(args), batch_in(args, read_first=[2])) == ([3], [2])


@pytest.mark.parametrize("batch", [[Y], [Y, array(4)]])
def test_a_batch_of_indices_beats_a_table_before_it(batch):
    args = (PARAMS, array(1000, 8), *batch)
    assert found(batch_in(args), args) == batch


def test_what_mirrors_the_first_argument_is_the_batch_if_nothing_else_is():
    assert batch_in(({"x": X, "y": Y}, {"x": X, "y": Y})) == [2, 3]


@pytest.mark.parametrize("first", [ADAM, array(2, dtype="uint32"), "a graph definition"])
def test_weights_may_follow_something_else(first):
    args = (first, PARAMS, X, Y)
    assert found(weights_in(args), args) == list(PARAMS.values())
    assert weights_in((first, X, Y)) == []
