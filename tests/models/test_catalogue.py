import csv

import pytest

from flopcount.core.errors import InputError
from flopcount.core.workload import Workload
from flopcount.models.arithmetic.model_cost import count_params, model_cost
from flopcount.models.catalogue import MODELS, load


def gmacs(model):
    return model_cost(model, Workload("infer")).matmul_flops / 2e9


@pytest.mark.parametrize(
    ("name", "image_size", "params", "published_gmacs"),
    [  # from torchvision 0.29.1
        ("resnet18", 224, 11_689_512, 1.814),
        ("resnet50", 224, 25_557_032, 4.089),
        ("resnext50_32x4d", 224, 25_028_904, 4.23),
        ("wide_resnet101_2", 224, 126_886_696, 22.753),
        ("densenet121", 224, 7_978_856, 2.834),
        ("densenet161", 224, 28_681_000, 7.728),
        ("vgg11", 224, 132_863_336, 7.609),
        ("vgg19_bn", 224, 143_678_248, 19.632),
        ("vit_b_16", 384, 86_859_496, 55.484),
        ("vit_h_14", 224, 632_045_800, 167.295),
    ],
)
def test_counts_are_torchvisions(name, image_size, params, published_gmacs):
    model = load(name, image_size=image_size)
    assert count_params(model) == params
    assert gmacs(model) == pytest.approx(published_gmacs, rel=0.002)


def test_every_published_count(reference_data):
    with (reference_data / "measurements/model_counts.csv").open() as stream:
        published = list(csv.DictReader(stream))
    assert published
    for row in published:
        model = load(row["model"], image_size=int(row["image_size"]))
        exact = row["params_exact"] == "True"
        digits = 0 if exact else -4 if row["gmacs"] else -5
        assert round(count_params(model), digits) == int(row["params"]), row["model"]
        if row["gmacs"]:
            tolerance = 0.002 if exact else 0.01
            assert gmacs(model) == pytest.approx(float(row["gmacs"]), rel=tolerance), row["model"]


@pytest.mark.parametrize(
    ("name", "params"),
    [  # the sizes of the released weights
        ("gpt2", 124_439_808),
        ("gpt2-xl", 1_557_611_200),
        ("llama2-7b", 6_738_415_616),
        ("llama2-70b", 68_976_648_192),
        ("llama3-1b", 1_235_814_400),
        ("llama3-3b", 3_212_749_824),
        ("llama3-8b", 8_030_261_248),
        ("llama3-70b", 70_553_706_496),
        ("llama3-405b", 405_853_388_800),
    ],
)
def test_decoder_presets(name, params):
    assert count_params(load(name)) == params


@pytest.mark.parametrize(("name", "millions"), [("WRN-28-10", 36.5), ("wrn-16-8", 11.0)])
def test_wide_resnets_have_the_papers_sizes(name, millions):
    assert round(count_params(load(name)) / 1e6, 1) == millions


@pytest.mark.parametrize("name", MODELS)
def test_every_model_is_found_under_its_own_name(name):
    model = load(name.upper())
    assert model.name == name
    assert len({layer.name for layer in model.layers}) == len(model.layers)


@pytest.mark.parametrize(
    ("name", "sizes", "message"),
    [
        ("resnet51", {}, "did you mean resnet"),
        ("resnet18", {"seq_len": 8}, "seq_len doesn't apply to resnet18"),
        ("resnet18", {"classes": 0}, "classes must be from 1"),
        ("vit_b_16", {"image_size": 100}, "divisible by 16"),
        ("vgg11", {"image_size": 16}, "too small"),
        ("gpt2", {"seq_len": 2048}, "1024 positions"),
        ("wrn-27-10", {}, "22 and 28"),
        ("densenet-bc-6000004-12", {}, "depth must be from"),
        ("meta-llama/Llama-2-7b", {}, "downloads nothing"),
    ],
)
def test_refusals(name, sizes, message):
    with pytest.raises(InputError, match=message):
        gmacs(load(name, **sizes))
