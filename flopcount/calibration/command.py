"""`flopcount calibrate`: measure again, whatever is kept."""

from collections.abc import Iterator
from dataclasses import replace
from math import inf
from statistics import median
from time import perf_counter

from flopcount.calibration.machine import SPEEDS
from flopcount.calibration.measuring import kept_file, measure_machine
from flopcount.calibration.result import CalibrationResult, FittedKernel, FittedTiming
from flopcount.core.fields import TIME_ALLOWED
from flopcount.core.options import Command, option
from flopcount.core.progress import Progress
from flopcount.core.step import Step


class CalibrateCommand(Command):
    example = "flopcount calibrate"
    max_time = option(TIME_ALLOWED, "after about this long, keep what has been timed (no limit)")
    takes_timings = True

    def run(self, progress: Progress) -> Iterator[CalibrationResult]:
        start = perf_counter()
        deadline = inf if self.max_time is None else start + self.max_time

        from flopcount.calibration.fitting import peak_bytes_per_s, peak_flops_per_s
        from flopcount.timing.ceilings import peak_flops_per_s as probed_flops_per_s

        calibration, observations = measure_machine(progress, SPEEDS, deadline)
        without_paging = replace(calibration, paging_s_per_byte=0.0)
        timed: list[FittedTiming] = [
            {
                "name": each.name,
                "median_s": each.seconds,
                "fitted_s": without_paging.seconds(Step.of(each.cost)),
            }
            for each in observations
        ]
        path = kept_file()
        yield CalibrationResult(
            device=calibration.device,
            peak_flops_per_s=max(peak_flops_per_s(observations), probed_flops_per_s("float32")),
            peak_bytes_per_s=peak_bytes_per_s(observations),
            call_s=calibration.machine.call_s,
            fit_error=median(abs(each["fitted_s"] / each["median_s"] - 1) for each in timed),
            kernels=[
                FittedKernel(kind=kind, flops_per_s=flops, bytes_per_s=moved, launch_s=launch_s)
                for kind, (flops, moved, launch_s) in calibration.kernels.items()
                if kind not in calibration.untimed
            ],
            untimed=sorted(calibration.untimed),
            microbenchmarks=timed,
            calibration_s=perf_counter() - start,
            file=str(path) if path else None,
        )
