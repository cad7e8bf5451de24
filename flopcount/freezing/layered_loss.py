"""A user's loss function with its parameters sorted into layers, and a step that trains some."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from flopcount.core.errors import InputError
from flopcount.networks.steps import Runnable
from flopcount.networks.update import OPTIMIZERS
from flopcount.trace.arguments import ARRAYS, NO_WEIGHTS, paths_in, weights_in

_OPTIMIZER = OPTIMIZERS["sgd"]  # as in the FreezeOut paper


class LayeredLoss:
    """``loss(params, *batch)``, as a function of its layers' weights and of all other arrays."""

    def __init__(
        self, loss: Callable[..., Any], args: Sequence[Any], layers: Sequence[Sequence[int]]
    ) -> None:
        self._loss, self._layers = loss, layers
        self._tree: Any  # JAX's stubs can't name a PyTreeDef
        self._leaves, self._tree = jax.tree.flatten(tuple(args))
        weights = {at for layer in layers for at in layer}
        arrays = (at for at, leaf in enumerate(self._leaves) if isinstance(leaf, ARRAYS))
        self.others = [at for at in arrays if at not in weights]

    def __call__(self, layers: Sequence[Sequence[Array]], others: Sequence[Array]) -> Array:
        leaves = list(self._leaves)
        for places, arrays in zip([*self._layers, self.others], [*layers, others], strict=True):
            for at, array in zip(places, arrays, strict=True):
                leaves[at] = array
        loss = self._loss(*self._tree.unflatten(leaves))
        if not isinstance(loss, Array) or loss.shape or not jnp.issubdtype(loss, jnp.floating):
            found = jax.typeof(loss).str_short() if isinstance(loss, Array) else type(loss).__name__
            raise InputError(f"the loss must be one floating-point number, and is a {found}")
        return loss

    def abstract_args(self) -> tuple[list[list[Any]], list[Any]]:
        def shapes(places: Sequence[int]) -> list[Any]:
            arrays = (self._leaves[at] for at in places)
            return [jax.ShapeDtypeStruct(x.shape, jax.typeof(x).dtype) for x in arrays]

        return list(map(shapes, self._layers)), shapes(self.others)

    def step(self, frozen: int, concrete: Callable[[tuple[Any, ...]], tuple[Any, ...]]) -> Runnable:
        """``fn(state, (frozen weights, other arrays), rate)``. ``concrete`` fills in shapes."""

        def arguments(layers: list[list[Any]], others: list[Any]) -> tuple[Any, ...]:
            state = [(own, _OPTIMIZER.init(own)) for own in layers[frozen:]]
            # The work is the same at any rate, and at this one no loss can diverge.
            return state, (layers[:frozen], others), jnp.float32(0)

        def make_args() -> tuple[Any, ...]:
            leaves = concrete(tuple(self._leaves))
            # Copies, as the step is donated them.
            layers = [[jnp.array(leaves[at]) for at in layer] for layer in self._layers]
            return arguments(layers, [jnp.asarray(leaves[at]) for at in self.others])

        abstract = jax.eval_shape(arguments, *self.abstract_args())
        return Runnable(partial(_train, self), abstract, make_args, (0,))

    def results_by_stage(self, unfrozen: Runnable) -> list[list[bool]]:
        """For each number of frozen layers, which results of the unfrozen step are still wanted."""
        sizes = [len(jax.tree.leaves(layer)) for layer in unfrozen.abstract_args[0]]
        results = range(sum(sizes) + 1)  # with the loss
        return [[at >= first for at in results] for first in accumulate([0, *sizes[:-1]])]


def _train(loss: LayeredLoss, state: list[Any], fixed: Any, rate: Array) -> tuple[list[Any], Array]:
    frozen, others = fixed
    value, gradients = jax.value_and_grad(lambda active: loss([*frozen, *active], others))(
        [weights for weights, _ in state]
    )
    updated = []
    for (weights, momentum), gradient in zip(state, gradients, strict=True):
        directions, momentum = _OPTIMIZER.update(gradient, momentum, weights)
        moved = [w - (rate * d).astype(w.dtype) for w, d in zip(weights, directions, strict=True)]
        updated.append((moved, momentum))
    return updated, value


class Children(NamedTuple):
    places: dict[str, list[int]]  # by name, where each one's weights are among the leaves
    lists: list[str]  # those that are a list of blocks
    left_out: list[str]  # what lies beside a child called params, and may be weights too


def children_of(params: Any) -> Children:
    """Wrappers with one child are skipped, and Flax's variables or a TrainState is one of those."""
    paths, leaves = paths_in(params), jax.tree.leaves(params)
    weights = {at: (paths[at], leaves[at].ndim) for at in weights_in([params])}
    real = (
        path
        for path, leaf in zip(paths, leaves, strict=True)
        if isinstance(leaf, ARRAYS) and jnp.issubdtype(leaf.dtype, jnp.inexact)
    )
    outermost = dict.fromkeys(name for path in real for name in path[:1])
    beside = outermost if "params" in outermost else ()
    left_out = [name for name in beside if name not in ("params", *NO_WEIGHTS)]
    depth = 1
    while len({tuple(path[:depth]) for path, _ in weights.values()}) == 1 < len(weights):
        depth += 1

    places = defaultdict(list)
    blocks: dict[str, set[str]] = defaultdict(set)
    for at, (path, ndim) in weights.items():
        name = "/".join(path[:depth])
        places[name].append(at)
        blocks[name].update(key for key in path[depth : depth + 1] if key.isdigit() and ndim > 1)
    return Children(dict(places), [name for name in places if len(blocks[name]) > 1], left_out)
