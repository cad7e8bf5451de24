"""A user's own function as a benchmark, at other batch sizes and on real images if asked."""

import re
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from flopcount.benchmark.benchmark import Benchmark, Operands, describe_arrays
from flopcount.benchmark.meshes import sharding_of, why_untimeable
from flopcount.benchmark.options import BenchOptions
from flopcount.benchmark.result import BenchSettings
from flopcount.core.cost import Cost
from flopcount.core.errors import InputError
from flopcount.data.dataset import Dataset
from flopcount.data.fitting import fit_images
from flopcount.data.selection import first_batch
from flopcount.targets.capacity import require_room
from flopcount.targets.loading import Function, materialise
from flopcount.targets.user_code import running
from flopcount.timing.subject import count_as_timed
from flopcount.trace.arguments import batch_in, is_key

_MOST_CHANNELS = 4


class _Arguments:
    """A function's arguments, and which of their leaves hold the batch."""

    def __init__(self, target: Function, specs_mark_batch: list[bool]) -> None:
        self.leaves = jax.tree.leaves(target.args)
        self.rebuilt = partial(jax.tree.unflatten, jax.tree.structure(target.args))
        marked = [index for index, marks in enumerate(specs_mark_batch) if marks]
        self.batched = marked or batch_in(target.args)
        self.guessed = not marked

    def at(self, batch: int | None, abstract: bool) -> list[Any]:
        leaves = list(self.leaves)
        if batch is None:
            return leaves
        for index in self.batched:
            leaf = leaves[index]
            shape, sharding = (batch, *leaf.shape[1:]), sharding_of(leaf)
            if abstract or isinstance(leaf, jax.ShapeDtypeStruct):
                leaves[index] = jax.ShapeDtypeStruct(shape, leaf.dtype, sharding=sharding)
            elif sharding and not is_key(leaf):
                leaves[index] = jax.device_put(np.resize(leaf, shape), sharding)
            else:
                leaves[index] = leaf[np.arange(batch) % len(leaf)]
        return leaves


def function_benchmark(target: Function, batch: int | None, options: BenchOptions) -> Benchmark:
    """Without ``batch``, the function runs on its arguments as they are."""
    arguments = _Arguments(target, [is_batched(spec) for spec in options.arg])
    if batch and not arguments.batched:
        raise InputError(
            f"--batch needs the last argument of {target.name} to be an array of items"
        )
    shapes = arguments.at(batch, abstract=True)
    images = _images_among(shapes, arguments.batched, target.name) if options.dataset else None
    resized = describe_arrays([shapes[index] for index in arguments.batched])

    @cache
    def traced(size: int | None) -> Cost:
        try:
            with running(target.name):
                args = arguments.rebuilt(arguments.at(size, True))
                return count_as_timed(target.fn, args, options.stated_trips)[0]
        except InputError as error:
            if size and arguments.guessed:
                raise InputError(f"{error} (--batch made its last arguments {resized})") from error
            raise

    def inputs() -> Operands:
        leaves = arguments.at(batch, abstract=False)
        if options.dataset and images is not None:
            real, sharding = (
                _real_images(options.dataset, shapes[images]),
                sharding_of(shapes[images]),
            )
            leaves[images] = jax.device_put(real, sharding) if sharding else real
        args = materialise(arguments.rebuilt(leaves))
        sent = [jax.tree.leaves(args)[index] for index in arguments.batched if batch]
        return Operands(args, jax.device_get([x for x in sent if not is_key(x)]) or None)

    if options.timed and (cost := traced(batch)).mesh:
        _require_mesh(target, cost, options)
    elif options.timed:
        require_room(target.name, batch, lambda size: traced(batch and size).peak_memory_bytes)
    guess = f"The batch of {target.name} is the first axis of its last arguments, as in {resized}."
    return Benchmark(
        target.name,
        "function",
        batch,
        target.fn,
        lambda: traced(batch),
        inputs,
        BenchSettings(args=" ".join(options.arg) or None, data=options.data_name),
        [guess] if batch and arguments.guessed else [],
    )


def _require_mesh(target: Function, cost: Cost, options: BenchOptions) -> None:
    if why := why_untimeable(cost, target.args):
        raise InputError(
            f"{target.name} can't be timed here: {why}. It can be counted, by flopcount count or "
            "compare --git REV --counts-only, and predicted, by flopcount plan"
        )
    if options.by:
        raise InputError(f"--by scope profiles one device, and {target.name} is sharded")
    sharing = cost.devices if jax.default_backend() == "cpu" else 1  # virtual devices, one memory
    require_room(target.name, None, lambda _: sharing * cost.peak_memory_bytes)


def is_batched(spec: str) -> bool:
    return with_batch(spec, 1) != spec


def with_batch(spec: str, batch: int) -> str:
    """``f32[B,128]`` with a size in the place of B."""
    return re.sub(r"(?<=\[)\s*(b|batch)\s*(?=[,\]])", str(batch), spec, flags=re.IGNORECASE)


def _images_among(leaves: list[Any], batched: list[int], name: str) -> int:
    for index in (*batched, *range(len(leaves))):
        if np.ndim(leaves[index]) == 4 and leaves[index].shape[-1] <= _MOST_CHANNELS:
            return index
    raise InputError(f"--data needs an argument of {name} shaped (batch, height, width, channels)")


def _real_images(dataset: Dataset, like: Any) -> Any:
    """Integers from 0 to 255, or floats from 0 to 1."""
    samples = first_batch(dataset.main, like.shape[0])
    white = 255 if jnp.issubdtype(like.dtype, np.integer) else 1
    images = fit_images(samples.images, like.shape[1:]) * np.float32(white / samples.max_value)
    return images.astype(like.dtype)
