"""`flopcount bench`"""

from collections.abc import Iterator, Sequence

from flopcount.benchmark.options import BenchOptions
from flopcount.core.options import Command
from flopcount.core.rows import Progress, Row


class BenchCommand(BenchOptions, Command):
    example = "flopcount bench augment resnet18 --batch 8 16 --image-size 64"
    takes_timings = True

    def run(self, progress: Progress) -> Iterator[Row]:
        from flopcount.benchmark.run import bench

        return bench(self, progress)

    def failed(self, rows: Sequence[Row]) -> bool:
        return any(row.get("matches_reference") is False for row in rows)
