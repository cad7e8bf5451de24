import json

import pytest

from flopcount.core.errors import InputError
from flopcount.models.arithmetic.model_cost import count_params
from flopcount.models.catalogue import load

# The sizes in the configurations of openai-community/gpt2, HuggingFaceTB/SmolLM2-135M-Instruct and
# google/vit-base-patch16-224. Their parameters were added up from their safetensors headers.
GPT2 = {
    "model_type": "gpt2",
    "architectures": ["GPT2LMHeadModel"],
    "n_layer": 12,
    "n_embd": 768,
    "n_head": 12,
    "n_positions": 1024,
    "vocab_size": 50257,
}
SMOLLM2 = {
    "model_type": "llama",
    "architectures": ["LlamaForCausalLM"],
    "num_hidden_layers": 30,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "vocab_size": 49152,
    "tie_word_embeddings": True,
    "max_position_embeddings": 8192,
}
VIT = {
    "model_type": "vit",
    "num_hidden_layers": 12,
    "hidden_size": 768,
    "intermediate_size": 3072,
    "num_attention_heads": 12,
    "patch_size": 16,
    "image_size": 224,
    "id2label": dict.fromkeys(map(str, range(1000)), "label"),
}
UNNAMED = {key: value for key, value in SMOLLM2.items() if key != "architectures"}


@pytest.fixture
def saved(tmp_path):
    def save(config, encoding="utf-8"):
        text = config if isinstance(config, str) else json.dumps(config)
        (tmp_path / "config.json").write_text(text, encoding)
        return str(tmp_path)

    return save


@pytest.mark.parametrize(
    ("config", "params"),
    [
        (GPT2, 124_439_808),
        (SMOLLM2, 134_515_008),
        (VIT, 86_567_656),
        (UNNAMED | {"model_type": "mistral"}, 134_515_008),
        (UNNAMED | {"model_type": "qwen2"}, 134_515_008 + 30 * (9 + 3 + 3) * 64),  # biased q, k, v
        (SMOLLM2 | {"tie_word_embeddings": False}, 134_515_008 + 49_152 * 576),
        (SMOLLM2 | {"head_dim": 128}, 134_515_008 + 30 * 576 * 64 * (9 + 3 + 3 + 9)),
    ],
)
def test_parameters(saved, config, params):
    assert count_params(load(saved(config))) == params


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_as_windows_saves_it(saved, encoding):
    assert count_params(load(saved(GPT2, encoding) + "/config.json")) == 124_439_808


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (SMOLLM2 | {"model_type": "mixtral"}, "model_type 'mixtral' is not supported"),
        (SMOLLM2 | {"architectures": ["LlamaForSequenceClassification"]}, "head of 'LlamaFor"),
        (SMOLLM2 | {"hidden_size": None}, "hidden_size is missing"),
        (SMOLLM2 | {"vocab_size": "big"}, "vocab_size must be a positive whole number"),
        (SMOLLM2 | {"num_hidden_layers": 10**9}, "layers must be from 1 to"),
        (SMOLLM2 | {"num_key_value_heads": 2}, "9 heads can't share 2"),
        (GPT2 | {"add_cross_attention": True}, "add_cross_attention"),
        ("{", "not valid JSON"),
        pytest.param("[" * 100_000, "not valid JSON", id="nested"),
        ("[]", "not a JSON object"),
    ],
)
def test_refusals(saved, config, message):
    with pytest.raises(InputError, match=message):
        load(saved(config))
