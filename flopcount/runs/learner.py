"""A model in training, which compiles a new step whenever more of it freezes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import jax
import numpy as np
from jax import Array

from flopcount.calibration.machine import Calibration
from flopcount.core.step import Step
from flopcount.networks.network import Batch
from flopcount.networks.update import State, Trainer
from flopcount.networks.variables import Weights
from flopcount.runs.feed import Feed
from flopcount.runs.settings import frozen_layers
from flopcount.trace.counter import count_quietly


@dataclass
class Ledger:
    """Where the time of an epoch goes. Predictions come from counts and the calibration alone."""

    compile_s: float = 0.0
    predicted_s: float = 0.0  # compilation included
    predicted_compile_s: float = 0.0
    predicting_s: float = 0.0  # spent making the predictions, and so no part of the run


class Learner:
    def __init__(
        self, trainer: Trainer, feed: Feed, state: State, calibration: Calibration | None
    ) -> None:
        """``state`` is on the host, with every layer's weights."""
        self._trainer, self._feed, self._calibration = trainer, feed, calibration
        self._placement = trainer.network.placement
        self._state = self._placement.put(state, self._placement.as_weights)
        self._frozen = Weights({}, {})
        self._programs: dict[str, tuple[jax.stages.Compiled, float]] = {}
        self.ledger = Ledger()

    @property
    def frozen(self) -> int:
        return len(self._frozen.params)

    def step(self, batch: Batch, rates: Sequence[float]) -> Array:
        """Start one step, and return its loss without waiting for it."""
        if (frozen := frozen_layers(rates)) > self.frozen:
            self._state, self._frozen = self._trainer.freeze(self._state, self._frozen, frozen)
            self._programs.pop("step", None)
        args = (self._state, self._frozen, self._placed(batch), np.array(rates, np.float32))
        self._state, loss = self._run("step", self._step, args, donate=(0,))
        started: Array = loss
        return started

    def evaluate(self, batches: Iterable[tuple[Batch, int]]) -> tuple[float, float | None]:
        """The mean loss, and the accuracy of a classifier."""
        weights = self._frozen.joined(self._state.weights)
        scores = [
            np.asarray(self._run("score", self._score, (weights, self._placed(batch))))[:, :counted]
            for batch, counted in batches
        ]
        loss, accuracy = np.concatenate(scores, axis=1).mean(axis=1, dtype=float).tolist()
        return loss, accuracy if self._trainer.network.model.task == "classify" else None

    def snapshot(self) -> State:
        """On the host, with every layer's weights."""
        whole = self._state._replace(weights=self._frozen.joined(self._state.weights))
        return self._placement.fetch(whole)

    def _step(self, state: State, frozen: Weights, batch: Batch, rates: Array) -> Any:
        return self._trainer.step(state, frozen, self._feed.prepared(batch, state.step), rates)

    def _score(self, weights: Weights, batch: Batch) -> Array:
        network, batch = self._trainer.network, self._feed.prepared(batch)
        forward = network.forward(weights, batch.inputs)
        losses = network.losses(forward, batch.labels)
        right = losses * 0
        if network.model.task == "classify":
            right = forward.outputs.argmax(-1) == batch.labels
        return self._placement.gathered(jax.numpy.stack([losses, right]))

    def _placed(self, batch: Batch) -> Batch:
        return self._placement.put(batch, self._placement.as_batch)

    def _run(
        self, name: str, fn: Callable[..., Any], args: tuple[Any, ...], donate: tuple[int, ...] = ()
    ) -> Any:
        if name not in self._programs:
            self._programs[name] = self._compile(fn, args, donate)
        program, predicted_s = self._programs[name]
        self.ledger.predicted_s += predicted_s
        return program(*args)

    def _compile(
        self, fn: Callable[..., Any], args: tuple[Any, ...], donate: tuple[int, ...]
    ) -> tuple[jax.stages.Compiled, float]:
        jax.block_until_ready(args)  # or steps still running would hide inside the times below
        start = perf_counter()
        program = jax.jit(fn, donate_argnums=donate).lower(*args).compile()
        compiled = perf_counter()
        self.ledger.compile_s += compiled - start
        if self._calibration is None:
            return program, 0.0
        cost, _ = count_quietly(fn, args, while_trips=None, strict=False)
        compile_s = self._calibration.compile_seconds(cost)
        self.ledger.predicted_compile_s += compile_s
        self.ledger.predicted_s += compile_s
        call_s = self._calibration.seconds(Step.of(cost))
        self.ledger.predicting_s += perf_counter() - compiled
        return program, call_s
