"""The JAX side of the ``jax_benchmark`` fixture: one call, counted and ready to be timed."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from flopcount.benchmark.meshes import why_untimeable
from flopcount.core.errors import FlopcountWarning, InputError
from flopcount.core.layer_counts import gated_counts
from flopcount.core.result import Row
from flopcount.timing import ceilings
from flopcount.timing.donation import donated_in
from flopcount.timing.statistics import FEWEST_SAMPLES, median_interval
from flopcount.timing.subject import Subject, count_as_timed, jitted
from flopcount.trace.binding import bound, is_jitted
from flopcount.trace.trips import WhileTrips


class FixtureCall:
    def __init__(
        self,
        fn: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
        donate_argnums: int | Sequence[int],
        while_trips: WhileTrips,
        timed: bool,
    ) -> None:
        self.cost, doubts = count_as_timed(*bound(fn, args, kwargs)[:2], while_trips)
        for doubt in doubts:
            warnings.warn(doubt, FlopcountWarning, stacklevel=4)
        self._subject: Subject | None = None
        if why := why_untimeable(self.cost, (args, kwargs)):
            if timed:
                raise InputError(
                    f"the function can't be timed here: {why}. With pytest --benchmark-disable it "
                    "is counted, and its limits and records still work"
                )
            return
        donated = donated_in(donate_argnums, args)
        self._fn, self._args, shift = bound(fn, args, kwargs, to_jit=not donated)
        self._as_given = is_jitted(self._fn) and not donated
        called = self._fn if self._as_given else self._traced
        self._subject = jitted(called, *self._args, donate_argnums=[at + shift for at in donated])
        for doubt in self._subject.warnings:
            warnings.warn(doubt, FlopcountWarning, stacklevel=4)

    def __call__(self) -> None:
        if self._subject:
            self._subject.run(1)

    def result(self) -> Any:
        """What the function returns for the arguments as they were given, which stay valid."""
        if not self._subject:
            return None
        compiled = self._subject.compiled
        assert compiled is not None, "a jitted subject is compiled"
        args = self._args
        if compiled.donate_argnums:
            args = jax.tree.map(lambda x: x.copy() if isinstance(x, jax.Array) else x, args)
        if self._as_given:
            return jax.block_until_ready(self._fn(*args))
        # The compiled function takes and returns arrays alone.
        arrays = jax.tree.map(
            lambda taken, arg: None if taken is None else arg,
            compiled.args_info[0],
            args,
            is_leaf=lambda taken: taken is None,
        )
        outputs = iter(jax.block_until_ready(compiled(*arrays)))
        leaves, structure = self._returned
        return structure.unflatten([next(outputs) if leaf is None else leaf for leaf in leaves])

    def facts(self) -> Row:
        return {
            **gated_counts(self.cost),
            "assumptions": list(self.cost.assumptions),
            "compile_s": self._subject and self._subject.compile_s,
            "device": self._subject and self._subject.device,
            "jax": jax.__version__,
        }

    def rates(self, median_s: float, samples_s: Sequence[float]) -> Row:
        dtypes = ceilings.matmul_dtypes(self.cost) or ["float32"]
        flops_per_s = self.cost.flops / median_s
        peak = self.cost.devices * max(map(ceilings.peak_flops_per_s, dtypes))
        return {
            "ci_s": list(median_interval(samples_s)) if len(samples_s) >= FEWEST_SAMPLES else None,
            "flops_per_s": flops_per_s,
            "utilisation": flops_per_s / peak,
        }

    def _traced(self, *args: Any) -> Any:
        outputs = self._fn(*args)
        leaves, structure = jax.tree.flatten(outputs)
        others = [None if isinstance(leaf, jax.Array | np.ndarray) else leaf for leaf in leaves]
        self._returned: tuple[list[Any], Any] = others, structure
        return outputs
