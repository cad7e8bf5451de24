"""Keeping a function that consumes its arguments supplied with them."""

from collections.abc import Sequence
from typing import Any

import jax

from flopcount.core.errors import InputError

_Signature = tuple[tuple[int, ...], Any]


def donated_in(donate_argnums: int | Sequence[int], args: Sequence[Any]) -> tuple[int, ...]:
    donated = (donate_argnums,) if isinstance(donate_argnums, int) else tuple(donate_argnums)
    if not all(0 <= index < len(args) for index in donated):
        raise InputError(f"donate_argnums is {donate_argnums}, but there are {len(args)} arguments")
    return donated


class Recycler:
    """Arguments whose donated buffers are replaced by the outputs that took them over.

    To ``renew`` them is to replace them by copies of what they first were, and needs ``protect``.
    """

    def __init__(self, args: tuple[Any, ...], protect: bool, renew: bool = False) -> None:
        self._structure: Any  # JAX's stubs can't name a PyTreeDef
        self._leaves, self._structure = jax.tree.flatten(args)
        self._originals = self._leaves if renew else None
        if protect:
            self._leaves = [x.copy() if isinstance(x, jax.Array) else x for x in self._leaves]
        self.args: tuple[Any, ...] = self._structure.unflatten(self._leaves)
        self._sources: dict[int, int | None] | None = None

    def recycle(self, outputs: Any) -> None:
        produced = jax.tree.leaves(outputs)
        if self._sources is None:
            self._sources = self._match(produced)
        for index, source in self._sources.items():
            spent = self._leaves[index]
            if self._originals:
                self._leaves[index] = self._originals[index].copy().block_until_ready()
            else:
                self._leaves[index] = _blank_like(spent) if source is None else produced[source]
        self.args = self._structure.unflatten(self._leaves)

    def _match(self, produced: list[Any]) -> dict[int, int | None]:
        """For each spent leaf, the output that succeeds it, if there is one.

        An argument is first looked for as a whole, so that a loss returned ahead of the state
        isn't mistaken for one of its scalars.
        """
        free: list[_Signature | None] = [_signature(leaf) for leaf in produced]
        sources: dict[int, int | None] = {}
        offset = 0
        for argument in self._structure.children():
            indices = range(offset, offset + argument.num_leaves)
            offset = indices.stop
            spent = [i for i in indices if _is_spent(self._leaves[i])]
            wanted = [_signature(self._leaves[i]) for i in spent]
            start = next((s for s in range(len(free)) if free[s : s + len(wanted)] == wanted), 0)
            for index, signature in zip(spent, wanted, strict=True):
                source = free.index(signature, start) if signature in free[start:] else None
                sources[index] = source
                if source is not None:
                    free[source] = None
        return sources


def _is_spent(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) and leaf.is_deleted()


def _signature(leaf: Any) -> _Signature:
    return getattr(leaf, "shape", ()), getattr(leaf, "dtype", None)


def _blank_like(spent: jax.Array) -> jax.Array:
    return jax.numpy.zeros(spent.shape, spent.dtype, device=spent.sharding).block_until_ready()
