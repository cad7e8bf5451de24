"""Our memory figure beside the TPU compiler's. It needs libtpu, but no TPU.

flopcount setup tpu && python -m bench.tpu_memory
"""

from statistics import median

from flopcount import plan
from flopcount.core import units

# Few layers, so that they compile in minutes; large arrays, so that they aren't kept in the chip's
# own 128 MiB of vector memory, which the compiler's figure leaves out.
_SHAPE = {"layers": 2, "hidden": 2048, "heads": 16, "vocab": 32_768, "seq_len": 1024}
_DECODER = {"model": "decoder", **_SHAPE}
_ON_FOUR = {**_DECODER, "devices": 4, "batch": 64}
STEPS = {
    "decoder, inference": {**_DECODER, "batch": 16, "mode": "infer"},
    "decoder, 4 replicas": _ON_FOUR,
    "decoder, fsdp 4, full remat": {**_ON_FOUR, "fsdp": 4, "remat": "full"},
    "decoder, selective remat": {**_DECODER, "batch": 16, "remat": "selective", "device": "v6e"},
    "mlp, fp32": {"model": "mlp", "batch": 2**19, "precision": "fp32"},
    "wrn-10-8": {"model": "wrn-10-8", "batch": 1024},
}


def main() -> None:
    errors = []
    for name, step in STEPS.items():
        usual = {"device": "tpu-v5e", "devices": 1, "fsdp": 1, "remat": "none", "verify": True}
        given = usual | step
        (row,) = plan(**given, micro_batch=given["batch"] // given["devices"]).rows()
        errors.append(abs(row["memory_error"]))
        ours, theirs = (units.size(row[key]) for key in ("memory_bytes", "compiler_memory_bytes"))
        print(
            f"{name:<30} {row['topology']:<10} ours {ours:>9}  compiler {theirs:>9}  "
            f"{row['memory_error']:+.0%}",
            flush=True,
        )
    print(f"median error {median(errors):.0%}, largest {max(errors):.0%}")


if __name__ == "__main__":
    main()
