"""A scenario on one kind of device, with everything settled but the count and the layout."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from math import lcm, prod

from flopcount.core import units
from flopcount.core.errors import InputError
from flopcount.core.op_table import Array
from flopcount.core.step import Step
from flopcount.core.workload import REMATS, SERVE, Workload
from flopcount.hardware.constants import Fit
from flopcount.hardware.device import Device
from flopcount.hardware.generations import ON_TPUS, tags_of
from flopcount.hardware.speeds import check_precisions
from flopcount.models.layouts import Divisible, FixedAxes, Layouts, layouts
from flopcount.models.parallelism import spread
from flopcount.planning.evidence import Evidence
from flopcount.planning.scenario import AUTO, Economies, Scenario
from flopcount.targets.options import Storage
from flopcount.targets.target import Target, Whole

# Where the batch is left open: enough to keep each device busy, up to a total beyond which few
# models still learn as well.
_TOKENS_PER_DEVICE, _MOST_TOKENS = 2**14, 2**24
_IMAGES_PER_DEVICE, _MOST_IMAGES = 128, 2**15

_NO_EVIDENCE = Evidence()
_CHUNKS_AT_A_PINCH = 8

_Choices = tuple[int, int, FixedAxes, Divisible]


@dataclass(frozen=True, eq=False)
class Job:
    scenario: Scenario
    target: Target
    chip: Device
    fit: Fit
    evidence: Evidence = _NO_EVIDENCE

    @classmethod
    def on(cls, device: Device, scenario: Scenario, target: Target, fit: Fit) -> "Job":
        """Refuses a device that can't run it."""
        device = as_stated(device, scenario)
        job = cls(scenario, target.on(device), device, fit)
        job = job._in_whole_calls() if target.as_written else job
        device.runs_as(job.workload.precision)
        check_precisions(job.whole.cost.per_device.ops, device)
        return job

    def _in_whole_calls(self) -> "Job":
        """Each replica of a function runs one call, so its batch and devices go together."""
        scenario, name, chips = self.scenario, self.target.name, self.chips_per_call
        each, wanted = scenario.micro_batch or 1, scenario.batch
        devices = scenario.devices or (wanted and max(1, wanted // each) * chips)
        # With the device left open, a count must suit them all, and not only chips that are two.
        fewest = chips if scenario.device else prod(self.target.mesh.values())
        if scenario.devices and scenario.devices % fewest:
            raise InputError(
                f"{name} is sharded over {units.mesh(self.target.mesh)}, which takes "
                f"{fewest:,} chips, so devices must be a multiple of {fewest:,}, "
                f"not {devices:,}. To try other meshes, give as file.py:name a function that takes "
                "a `mesh` keyword and returns (fn, args)"
            )
        if wanted and devices and wanted != (batch := each * devices // chips):
            raise InputError(
                f"each {'mesh' if self.target.mesh else 'device'} runs one call of {name}, on "
                f"{each:,} samples, so the batch of {devices:,} is {batch:,}, not {wanted:,}; "
                "change the function's arguments, or give micro_batch if that number of samples "
                "is wrong"
            )
        return replace(self, scenario=scenario.replace(devices=devices))

    @cached_property
    def device(self) -> Device:
        """What runs one device's part. A mesh is of JAX's devices, of which a chip may be two."""
        return self.chip.as_jax_device() if self.target.mesh else self.chip

    @property
    def domain(self) -> str:
        return "experts" if self.whole.seams.routed.used else self.target.domain

    @cached_property
    def chips_per_call(self) -> int:
        return -(-prod(self.target.mesh.values()) // self.chip.jax_devices_per_chip)

    @cached_property
    def workload(self) -> Workload:
        """For one sample, with the least remat that it may have."""
        scenario = self.scenario
        # As in the published runs, where ViTs were trained before PyTorch had fused attention.
        fused = self.target.domain == "language" or (
            scenario.stack != "jax" and scenario.mode == "infer"
        )
        return Workload(
            scenario.mode,
            precision=scenario.precision or self.device.usual_precision,
            optimizer=scenario.optimizer,
            remat=self._remats[0],
            flash=scenario.attention == "flash" if scenario.attention else fused,
            on_tpu=self.device.is_tpu,
            stack=scenario.stack,
            lora=scenario.lora,
            **scenario.given(*Economies.declared, *Storage.declared),
        )

    @cached_property
    def whole(self) -> Whole:
        return self.target.whole(self.workload)

    @cached_property
    def tags(self) -> tuple[str, ...]:
        # Tensor cores convolve with channels last. Plain float32 kernels don't care.
        on_tensor_cores = self.device.runs_as(self.workload.precision) != "fp32"
        convolutional = self.target.divisible == Divisible()
        transposed = self.scenario.layout == "nchw" and on_tensor_cores and convolutional
        return tags_of(self.device, self.scenario.stack, transposed)

    @cached_property
    def policies(self) -> list[Workload]:
        """Those to choose from, the fastest first."""
        return [replace(self.workload, remat=remat) for remat in self._remats]

    @cached_property
    def last_resorts(self) -> list[Workload]:
        """What ``auto`` goes on to where none of those fits, unless the scenario rules it out."""
        scenario, resorts = self.scenario, self.policies[-1:]
        if scenario.remat == AUTO and self.workload.training:
            if self.target.seq_len and not scenario.given("loss_chunks"):
                resorts.append(replace(resorts[-1], loss_chunks=_CHUNKS_AT_A_PINCH))
            if not scenario.given("offload"):
                resorts.append(replace(resorts[-1], offload="activations"))
        return resorts[1:]

    @property
    def _remats(self) -> tuple[str, ...]:
        if self.scenario.mode != "train":
            return ("none",)
        return REMATS if (remat := self.scenario.remat or AUTO) == AUTO else (remat,)

    @property
    def fewest_devices(self) -> int:
        scenario = self.scenario
        mesh = (scenario.fsdp or 1) * self._devices_per_rank
        return lcm(mesh, (scenario.ep or 1) * (scenario.pp or 1))

    @property
    def samples(self) -> float | None:
        """In the whole run, if the scenario says how much data there is."""
        scenario = self.scenario
        once = scenario.tokens / (self.target.seq_len or 1) if scenario.tokens else scenario.samples
        return once and once * scenario.epochs

    def model_flops(self, samples: int) -> int:
        return self.whole.cost.model_flops * samples // int(self.whole.holding.samples)

    def step(self, policy: Workload, layouts: Layouts) -> Step:
        whole = self.target.whole(policy)
        return spread(whole.step, whole.seams, layouts)

    def memory_on(self, devices: int, policy: Workload) -> Array:
        """The bytes that each of ``layouts_on`` needs."""
        return _memory(self.target.whole(policy), self._choices_on(devices))

    def batch_on(self, devices: int) -> int:
        scenario, seq_len = self.scenario, self.target.seq_len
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
        return layouts(*self._choices_on(devices))

    def _choices_on(self, devices: int) -> _Choices:
        fixed = FixedAxes(**self.scenario.given(*FixedAxes._fields))
        left = devices // self.chips_per_call
        return left, self.batch_on(devices), fixed, self.target.divisible

    @property
    def _devices_per_rank(self) -> int:
        return prod(self.scenario.given("tp", "pp", "cp").values()) * self.chips_per_call


def as_stated(device: Device, scenario: Scenario) -> Device:
    """With the scenario's own price and network."""
    if device.is_tpu and scenario.stack not in ON_TPUS:
        stacks = " and ".join(ON_TPUS) + " stacks are" if scenario.mode == SERVE else "jax stack is"
        raise InputError(f"only the {stacks} modelled on a TPU, not {scenario.stack}")
    if scenario.devices_per_host:
        device = replace(device, devices_per_host=scenario.devices_per_host, slices_given=True)
    if scenario.network_gb_s:
        device = replace(device, network_bytes_per_s=scenario.network_gb_s * 1e9)
    if scenario.price is not None:
        device = replace(device, usd_per_hour=scenario.price, price_source="as given")
    return device


@lru_cache(maxsize=256)  # a search asks the same of every kind of device
def _memory(whole: Whole, choices: _Choices) -> Array:
    return spread(whole.holding, whole.seams, layouts(*choices)[0]).memory_bytes
