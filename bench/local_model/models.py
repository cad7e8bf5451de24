"""A spread of the zoo, at sizes that a few cores step through in about a second or less."""

from collections.abc import Iterator

from flopcount.core.workload import MODES, Workload
from flopcount.models.catalogue import load
from flopcount.networks.steps import Runnable, build_step

SPREAD = (
    ("mlp", 256, {}),
    ("vae", 32, {}),
    ("resnet18", 8, {"image_size": 96}),
    ("resnet50", 2, {"image_size": 128}),
    ("vgg11", 2, {"image_size": 64}),
    ("wrn-16-4", 8, {}),
    ("densenet-40-12", 8, {}),
    ("densenet-bc-40-12", 16, {}),
    ("vit_b_32", 2, {}),
    ("gpt2", 1, {"seq_len": 128}),
)


def steps() -> Iterator[tuple[str, str, Runnable]]:
    for name, batch, sizes in SPREAD:
        for mode in MODES:
            step = build_step(load(name, **sizes), Workload(mode, batch))
            yield f"zoo, {mode}", f"{name} batch {batch}", step
