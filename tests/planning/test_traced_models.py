"""A zoo model and its traced step are two accounts of one program, which a compiler can settle."""

from functools import cache

import pytest

import flopcount
from flopcount.core.workload import Workload
from flopcount.models.catalogue import load
from flopcount.networks.steps import build_step
from flopcount.planning.scenario import Scenario
from flopcount.planning.shapes import described_decoder

DECODER = {"layers": 2, "hidden": 2048, "heads": 16, "vocab": 32_768, "seq_len": 1024}


@cache
def plans(name, mode, batch, precision, device, remat="none"):
    shape = DECODER if name == "decoder" else {}
    model = described_decoder(Scenario(model=name, **shape)) if shape else load(name)
    step = build_step(model, Workload(mode, batch, precision, remat=remat), platform="cuda")
    same = {"device": device, "devices": 1, "mode": mode}
    (traced,) = flopcount.plan((step.jitted(), step.abstract_args), **same)
    layout = {"batch": batch, "micro_batch": batch, "remat": remat, "attention": "plain"}
    (zoo,) = flopcount.plan(name, precision=precision, **same, **layout, **shape)
    return traced, zoo


# What memory_analysis() gives for each, compiled for an H100 by jax 0.10.2.
ON_AN_H100 = {
    ("resnet18", "train", 256, "bf16"): 2_503_721_248,
    ("vgg16", "train", 64, "fp32"): 8_976_036_088,
    ("wrn-28-10", "infer", 128, "bf16"): 200_869_124,
    ("densenet121", "infer", 64, "bf16"): 286_035_808,
    ("vit_b_16", "infer", 64, "bf16"): 433_334_496,
    ("gpt2", "train", 8, "fp32"): 19_339_972_752,
    ("gpt2", "infer", 8, "bf16"): 1_299_864_064,
    ("llama3-1b", "infer", 1, "fp32"): 26_464_264_224,
}


@pytest.mark.parametrize(
    "case",
    [*ON_AN_H100, ("gpt2", "train", 8, "bf16"), ("densenet-bc-76-12", "infer", 256, "bf16")],
    ids=str,
)
def test_a_traced_model_is_planned_as_the_model_is(case):
    traced, zoo = plans(*case, "h100")
    assert (traced.batch, traced.matmul_flops) == (zoo.batch, zoo.matmul_flops)
    assert traced.step_s == pytest.approx(zoo.step_s, rel=0.05)


@pytest.mark.parametrize(("case", "compiled"), ON_AN_H100.items(), ids=str)
def test_both_take_the_memory_that_the_gpus_compiler_does(case, compiled):
    for plan in plans(*case, "h100"):
        assert plan.memory_bytes == pytest.approx(compiled, rel=0.03)


@pytest.mark.parametrize(
    ("name", "batch", "precision", "compiled_mib"),  # for an H100 by jax 0.10.2, with 100 classes
    [
        ("densenet-bc-40-12", 128, "fp32", 993),
        ("densenet-bc-40-12", 128, "bf16", 501),
        ("densenet-bc-52-32", 64, "fp32", 1546),
    ],
)
def test_a_gpu_stores_only_the_concatenations_that_split_a_warp(
    name, batch, precision, compiled_mib
):
    for plan in plans(name, "train", batch, precision, "h100"):
        assert plan.memory_bytes == pytest.approx(compiled_mib * 2**20, rel=0.05)


@pytest.mark.parametrize(
    ("case", "compiled_gib"),  # by libtpu, as in docs/compilers.md
    [
        (("decoder", "infer", 16, "bf16", "tpu-v5e"), 1.71),
        (("decoder", "train", 16, "bf16", "tpu-v6e", "selective"), 7.45),
        (("mlp", "train", 2**19, "fp32", "tpu-v5e"), 4.31),
        (("wrn-10-8", "train", 1024, "bf16", "tpu-v5e"), 1.22),
    ],
    ids=str,
)
def test_both_take_about_the_memory_that_the_tpus_compiler_does(case, compiled_gib):
    for plan in plans(*case):
        assert plan.memory_bytes == pytest.approx(compiled_gib * 2**30, rel=0.1)
