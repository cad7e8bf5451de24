"""A scenario on one kind of device, with everything settled but the count and the layout."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from flopcount.core.errors import InputError
from flopcount.core.workload import REMATS
from flopcount.hardware.constants import Constants, Fit, tags_of
from flopcount.hardware.device import Device, precision_of
from flopcount.hardware.footprint import Footprint
from flopcount.hardware.layouts import Divisible, Layouts, Wishes, layouts
from flopcount.hardware.memory import usable_bytes
from flopcount.hardware.op_table import Array
from flopcount.hardware.op_time import Speeds
from flopcount.hardware.speeds import check_precisions, limits_of, speeds_of
from flopcount.hardware.step_time import Demand, demand_of
from flopcount.planning.scenario import Scenario
from flopcount.planning.target import Setup, Target, TracedTarget

# Where the batch is left open: enough to keep each device busy, up to a total beyond which few
# models still learn as well.
_TOKENS_PER_DEVICE, _MOST_TOKENS = 2**14, 2**24
_IMAGES_PER_DEVICE, _MOST_IMAGES = 128, 2**15


@dataclass(frozen=True, eq=False)
class Job:
    scenario: Scenario
    target: Target
    device: Device
    fit: Fit

    @classmethod
    def on(cls, device: Device, scenario: Scenario, target: Target, fit: Fit) -> "Job":
        """With the scenario's own price and network. Refuses a device that can't run it."""
        if device.is_tpu and scenario.stack != "jax":
            raise InputError(f"only the jax stack is modelled on a TPU, not {scenario.stack}")
        if scenario.devices_per_host:
            device = replace(device, devices_per_host=scenario.devices_per_host)
        if scenario.network_gb_s:
            device = replace(device, network_bytes_per_s=scenario.network_gb_s * 1e9)
        if scenario.price is not None:
            device = replace(device, usd_per_hour=scenario.price, price_source="as given")
        job = cls(scenario, target, device, fit)
        if isinstance(target, TracedTarget):
            check_precisions(target.cost, device)
        device.runs_as(job.setup.precision)
        return job

    @cached_property
    def setup(self) -> Setup:
        scenario, pytorch = self.scenario, self.scenario.stack != "jax"
        usual = (name for name in ("bf16", "fp16") if self.device.supports(name))
        precision = scenario.precision or next(usual, "fp32")
        if isinstance(self.target, TracedTarget):
            precision = precision_of(self.target.dtype)
        # As in the published runs, where ViTs were trained before PyTorch had fused attention.
        fused = self.target.domain == "language" or (pytorch and scenario.mode == "infer")
        flash = scenario.attention == "flash" if scenario.attention else fused
        return Setup(
            scenario.mode,
            precision,
            scenario.optimizer,
            flash,
            self.device.is_tpu,
            shared_optimizer=pytorch,
        )

    @cached_property
    def tags(self) -> tuple[str, ...]:
        # Tensor cores convolve with channels last. Plain float32 kernels don't care.
        on_tensor_cores = self.device.runs_as(self.setup.precision) != "fp32"
        convolutional = self.target.divisible == Divisible()
        transposed = self.scenario.layout == "nchw" and on_tensor_cores and convolutional
        return tags_of(self.device, self.scenario.stack, transposed)

    @cached_property
    def constants(self) -> Constants:
        return _performance(self.device, self.tags, self.fit)[0]

    @cached_property
    def speeds(self) -> Speeds:
        return _performance(self.device, self.tags, self.fit)[1]

    @property
    def usable_bytes(self) -> float:
        return usable_bytes(self.device)

    @property
    def remats(self) -> tuple[str, ...]:
        """Those to choose from, the fastest first."""
        if self.scenario.mode != "train" or isinstance(self.target, TracedTarget):
            return ("none",)
        return (self.scenario.remat,) if self.scenario.remat else REMATS

    @property
    def fewest_devices(self) -> int:
        return (self.scenario.fsdp or 1) * self._devices_per_rank

    @property
    def fixed_devices(self) -> int | None:
        scenario = self.scenario
        if isinstance(self.target, TracedTarget) and scenario.batch and not scenario.devices:
            return max(1, scenario.batch // self._samples_per_call)
        return scenario.devices

    @property
    def samples(self) -> float | None:
        """In the whole run, if the scenario says how much data there is."""
        scenario = self.scenario
        once = scenario.tokens / (self.target.seq_len or 1) if scenario.tokens else scenario.samples
        return once and once * scenario.epochs

    @property
    def calls(self) -> float:
        """How often the work of the footprint is done in the whole run."""
        return (self.samples or 0) / self._samples_per_call

    def footprint(self, remat: str) -> Footprint:
        return self.target.footprint(self.setup, remat)

    def batch_on(self, devices: int) -> int:
        scenario, seq_len = self.scenario, self.target.seq_len
        if isinstance(self.target, TracedTarget):
            return self._traced_batch_on(devices)
        if scenario.batch:
            return scenario.batch
        ranks = max(1, devices // self._devices_per_rank)
        if scenario.micro_batch:
            return ranks * scenario.micro_batch * (scenario.pp or 1)
        each, most = _IMAGES_PER_DEVICE, _MOST_IMAGES
        if seq_len:
            each, most = _TOKENS_PER_DEVICE // seq_len, _MOST_TOKENS // seq_len
        return devices * max(1, min(each, most // devices))

    def layouts_on(self, devices: int) -> tuple[Layouts, Array]:
        scenario, batch = self.scenario, self.batch_on(devices)
        if isinstance(self.target, TracedTarget):
            return layouts(devices, devices, Wishes(), self.target.divisible)
        wishes = Wishes(scenario.fsdp, scenario.tp, scenario.pp, scenario.cp, scenario.micro_batch)
        return layouts(devices, batch, wishes, self.target.divisible)

    def demand(self, footprint: Footprint, options: Layouts) -> Demand:
        slices = self.device.is_tpu and not self.scenario.devices_per_host
        return demand_of(footprint, options, self.device, slices)

    @property
    def _devices_per_rank(self) -> int:
        return (self.scenario.tp or 1) * (self.scenario.pp or 1) * (self.scenario.cp or 1)

    @property
    def _samples_per_call(self) -> int:
        if isinstance(self.target, TracedTarget):
            return self.scenario.micro_batch or self.target.samples
        return 1

    def _traced_batch_on(self, devices: int) -> int:
        each, wanted = self._samples_per_call, self.scenario.batch
        if wanted not in (None, each * devices):
            raise InputError(
                f"each device runs one call of {self.target.name}, on {each:,} samples, so the "
                f"batch of {devices:,} is {each * devices:,}, not {wanted:,}; change the "
                "function's arguments, or give micro_batch if that number of samples is wrong"
            )
        return each * devices


@lru_cache(maxsize=256)
def _performance(device: Device, tags: tuple[str, ...], fit: Fit) -> tuple[Constants, Speeds]:
    constants = fit.constants(tags)
    return constants, speeds_of(limits_of(device), constants)
