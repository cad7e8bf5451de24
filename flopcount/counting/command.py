"""`flopcount count`"""

from collections.abc import Callable, Iterator, Mapping

from flopcount.core.cost import Cost
from flopcount.core.cost_tree import UNNAMED
from flopcount.core.fields import BATCH, choice, count
from flopcount.core.layer_counts import layer_counts
from flopcount.core.limits import MAX_SAMPLES
from flopcount.core.options import Command, option, required, switch
from flopcount.core.precisions import MODEL_PRECISIONS
from flopcount.core.progress import Progress
from flopcount.core.result import note
from flopcount.core.workload import Workload
from flopcount.counting.result import CountedTarget, CountResult
from flopcount.models.arithmetic.model_cost import layer_costs, model_cost
from flopcount.models.catalogue import load
from flopcount.targets.loading import is_function, traced
from flopcount.targets.options import MODE, TARGET, TARGET_HELP, Inputs, Sizes, Training

VIEWS: dict[str, Callable[[Cost], dict[str, Cost]]] = {
    "scope": Cost.by_scope,
    "phase": Cost.by_phase,
    "primitive": Cost.by_primitive,
    "dtype": Cost.by_dtype,
}


class CountCommand(Inputs, Training, Command):
    example = "flopcount count resnet50 --mode train --batch 64 --by scope"
    target = required(TARGET, TARGET_HELP)
    mode = option(MODE, "of a model", "infer")
    batch = option(BATCH, "samples in a model's step", "1")
    precision = option(choice(MODEL_PRECISIONS, "precision"), "of a model", "fp32")
    by = option(choice(VIEWS, "grouping"), "one row for each of these (one row in all)")
    strict = switch("fail if anything is unknown or has to be assumed")
    while_trips = option(
        count(MAX_SAMPLES, low=0),
        "trips of a loop whose length depends on the data (1, with a warning)",
    )

    def run(self, progress: Progress) -> Iterator[CountResult]:
        return self._of_function() if is_function(self.target) else self._of_model()

    def _of_model(self) -> Iterator[CountResult]:
        model = load(str(self.target), **self.sizes)
        self.refuse(["arg", "while_trips"], f"is for functions, not {self.target}")
        workload = Workload(self.mode, **self.given("batch", "precision", *Training.declared))
        if not workload.training:
            self.refuse(Training.declared, "needs --mode train")
        layers = zip(model.layers, layer_costs(model, workload), strict=True)
        params = {layer.name: cost.params for layer, cost in layers}
        about = CountedTarget(
            method="analytic",
            mode=self.mode,
            batch=self.batch,
            precision=self.precision,
            optimizer=(self.optimizer or model.optimizer) if workload.training else None,
            remat=self.remat,
            frozen=self.frozen,
            input_shape=list(model.input_shape),
            classes=self.classes,
        )
        return self._results(model.name, model_cost(model, workload), about, params)

    def _of_function(self) -> Iterator[CountResult]:
        self.refuse(
            ["batch", "mode", "precision", *Training.declared, *Sizes.declared],
            f"is for models; {self.target} is counted as it is written, on its own inputs",
        )
        _, cost, doubts = traced(self.target, self.arg, self.while_trips, self.strict)
        args = " ".join(self.arg) or None
        about = CountedTarget(method="traced", args=args, unknown=list(cost.unknown))
        note(about, cost.assumptions, doubts)
        return self._results(str(self.target), cost, about, {})

    def _results(
        self, name: str, cost: Cost, about: CountedTarget, params: Mapping[str, int]
    ) -> Iterator[CountResult]:
        """One for the whole, or one for each part. ``params`` are by layer."""
        if self.by is None:
            whole = _amounts(name, cost, sum(params.values()) or None, cost.peak_memory_bytes)
            yield CountResult(**vars(whole), **vars(about), layer_counts=layer_counts(cost))
            return
        for key, part in (VIEWS[self.by](cost) or {"": cost}).items():
            own = _amounts(key or UNNAMED, part, params.get(key) if self.by == "scope" else None)
            yield CountResult(**vars(own), by=self.by, **vars(about), target=name)


def _amounts(name: str, cost: Cost, params: int | None, peak: int | None = None) -> CountResult:
    return CountResult(
        name=name,
        params=params,
        matmul_flops=cost.matmul_flops,
        flops=cost.flops,
        bytes=cost.bytes,
        peak_memory_bytes=peak,
        transcendentals=cost.transcendentals,
        collective_bytes=cost.collective_bytes,
    )
