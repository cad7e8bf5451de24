"""`flopcount train`"""

from collections.abc import Iterator

from flopcount.core.errors import InputError
from flopcount.core.options import Command
from flopcount.core.progress import Progress
from flopcount.networks.cluster import Cluster
from flopcount.runs.result import EpochResult
from flopcount.runs.settings import Settings


class TrainCommand(Cluster, Settings, Command):
    example = "flopcount train mlp --data datasets/mnist --epochs 5 --schedule freezeout"
    takes_timings = True

    def run(self, progress: Progress) -> Iterator[EpochResult]:
        if self.given("t0", "scale") and self.schedule != "freezeout":
            raise InputError("--t0 and --scale belong to --schedule freezeout")
        mesh = self.start()

        from flopcount.runs.run import train

        return train(self, mesh, progress)
