"""`flopcount densenet` and `flopcount freezeout`"""

from collections.abc import Iterator
from itertools import product

from flopcount.core.fields import SIZE, count
from flopcount.core.limits import MAX_LAYERS
from flopcount.core.options import Command, option, several
from flopcount.core.progress import Progress
from flopcount.freezing.result import FreezeOutResult
from flopcount.freezing.savings import check_sweep, savings
from flopcount.freezing.study import Study
from flopcount.models.zoo.densenet import densenet_bc, units_per_block
from flopcount.targets.loading import is_function
from flopcount.targets.options import TARGET, TARGET_HELP, Sizes


class _StudyCommand(Study, Command):
    @property
    def takes_timings(self) -> bool:
        return self.measure or self.device == "local"


class DenseNetCommand(_StudyCommand):
    example = "flopcount densenet --growth 12 --depth 40 --t0 0.5 0.8 --measure"
    growth = several(
        SIZE,
        "channels that each layer adds",
        "12",
        bare="12 24 32 40",
        aliases=["--growth-rate", "-k"],
    )
    depth = several(count(MAX_LAYERS), "of the DenseNet-BC: 6n + 4", "76", aliases=["-L"])
    classes = option(SIZE, "", "100")

    def run(self, progress: Progress) -> Iterator[FreezeOutResult]:
        shapes = list(product(self.growth, self.depth))
        check_sweep(
            len(shapes), sum(3 * units_per_block(depth, 6) + 4 for _, depth in shapes), self
        )
        models = [densenet_bc(depth, growth, classes=self.classes) for growth, depth in shapes]
        return savings(models, self, progress)


class FreezeOutCommand(Sizes, _StudyCommand):
    example = "flopcount freezeout wrn-40-4 --t0 0.5 0.8 --device h100"
    targets = several(
        TARGET, f"{TARGET_HELP}, where name returns (loss, (params, *batch))", positional=True
    )

    def run(self, progress: Progress) -> Iterator[FreezeOutResult]:
        from flopcount.models.catalogue import load

        for function in filter(is_function, self.targets):
            why = f"is for models; {function} is taken as it is written"
            self.refuse(["precision", "data", *Sizes.declared], why)
        targets = [t if is_function(t) else load(str(t), **self.sizes) for t in self.targets]
        return savings(targets, self, progress)
