"""What the data sheet says of one accelerator."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from flopcount.core.errors import InputError

PRECISIONS = ("fp32", "tf32", "bf16", "fp16", "fp8", "int8")

_NUMPY_PREFIXES = {
    "float32": "fp32",
    "bfloat16": "bf16",
    "float16": "fp16",
    "float8": "fp8",
    "complex64": "fp32",
    **dict.fromkeys(("int8", "uint8", "int4", "uint4"), "int8"),
    # No matrix unit takes these, and compilers emulate them at about the speed of float32.
    **dict.fromkeys(("int", "uint", "bool"), "fp32"),
}


def precision_of(dtype: str) -> str:
    """The data sheet's name for a NumPy dtype. Any other name is returned as it is."""
    return next((name for start, name in _NUMPY_PREFIXES.items() if dtype.startswith(start)), dtype)


@dataclass(frozen=True)
class Device:
    """One chip. Peaks are dense, without sparsity, and link rates are one-way."""

    name: str
    title: str
    vendor: str
    generation: str  # devices of one generation share the constants of the time model
    memory_bytes: int
    bytes_per_s: float
    peaks: Mapping[str, float] = field(hash=False)  # FLOP/s by precision
    reserved_bytes: int = 0  # of memory_bytes, what no program gets, such as that for ECC
    interconnect: str | None = None
    link_bytes_per_s: float | None = None  # all of a chip's links together
    devices_per_host: int = 8  # the most that those links join: a host, or a TPU slice
    network_bytes_per_s: float | None = None  # between hosts, per device
    watts: float | None = None
    measured_bf16_flops_per_s: float | None = None
    jax_kinds: tuple[str, ...] = ()  # patterns, in which * stands for anything
    jax_devices_per_chip: int = 1
    usd_per_hour: float | None = None
    price_source: str | None = None
    source: str | None = None

    @property
    def available_bytes(self) -> int:
        return self.memory_bytes - self.reserved_bytes

    @property
    def is_tpu(self) -> bool:
        return self.generation.startswith("tpu") or self.interconnect == "ICI"

    def runs_as(self, dtype: str) -> str:
        """The precision in which JAX runs contractions of ``dtype`` here by default."""
        precision = precision_of(dtype)
        if precision == "fp32":
            faster = "bf16" if self.is_tpu else "tf32"
            precision = faster if faster in self.peaks else precision
        if precision not in self.peaks:
            has = [name for name in PRECISIONS if self.supports(name)]
            raise InputError(f"{self.name} has no rate for {precision}; it has {', '.join(has)}")
        return precision

    def supports(self, dtype: str) -> bool:
        precision = precision_of(dtype)
        emulated = "bf16" if self.is_tpu else "tf32"
        return precision in self.peaks or (precision == "fp32" and emulated in self.peaks)

    def peak_flops_per_s(self, dtype: str) -> float:
        """The peak for contractions of ``dtype``, named as in NumPy or as in ``PRECISIONS``."""
        return self.peaks[self.runs_as(dtype)]

    def precision_assumption(self, dtype: str) -> str | None:
        """A sentence to show, if contractions of ``dtype`` run as something else."""
        actual = self.runs_as(dtype)
        if actual == precision_of(dtype):
            return None
        return f"Float32 contractions run at the {actual} rate on {self.name}, as is JAX's default."

    def as_jax_device(self) -> "Device":
        """The share of this chip that JAX shows as one device."""
        parts = self.jax_devices_per_chip
        if parts == 1:
            return self
        return replace(
            self,
            title=f"{self.title} (1/{parts} chip)",
            memory_bytes=self.memory_bytes // parts,
            reserved_bytes=self.reserved_bytes // parts,
            bytes_per_s=self.bytes_per_s / parts,
            peaks={name: peak / parts for name, peak in self.peaks.items()},
            jax_devices_per_chip=1,
        )
