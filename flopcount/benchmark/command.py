"""`flopcount bench`"""

from collections.abc import Iterator

from flopcount.benchmark.options import BenchOptions
from flopcount.benchmark.result import BenchResult
from flopcount.core.options import Command
from flopcount.core.progress import Progress


class BenchCommand(BenchOptions, Command):
    example = "flopcount bench augment resnet18 --batch 8 16 --image-size 64"
    takes_timings = True

    def run(self, progress: Progress) -> Iterator[BenchResult]:
        from flopcount.benchmark.run import bench

        return bench(self, progress)

    def fails(self, result: BenchResult) -> bool:
        return result.matches_reference is False
