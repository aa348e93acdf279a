"""Checkpoints for the local judge's tests. Their verdicts mean nothing."""

import json
import os
from pathlib import Path

import numpy as np
from huggingface_hub import try_to_load_from_cache
from safetensors.numpy import save_file

from ruverbench_cli.judges.local.hub import Repository
from ruverbench_cli.judges.local.weights import fetch_checkpoint
from tests.conftest import need

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
_GRANITE = {
    "attention_multiplier": 0.2,
    "embedding_multiplier": 1.3,
    "residual_multiplier": 1.5,
    "logits_scaling": 1.25,
}


def smol_folder():
    """A real instruction model of 270 MB, which judges at chance."""
    is_cached = isinstance(try_to_load_from_cache(SMOL, "model.safetensors"), str)
    need(is_cached or "CI" in os.environ, f"needs {SMOL}; set CI=1 to download it")
    return fetch_checkpoint(Repository(SMOL))[0].parent


def write_checkpoint(folder, model_type="llama", context=16_384, seed=0, answers=True):
    """Four small random layers that read a byte a token, and reply Yes or No if `answers`."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    vocabulary = _write_tokenizer(folder)
    size, width = len(vocabulary), 64
    config = {
        "model_type": model_type,
        "vocab_size": size,
        "hidden_size": width,
        "intermediate_size": width,
        "num_hidden_layers": 4,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "max_position_embeddings": context,
        "rms_norm_eps": 1e-5,
        "rope_theta": 10_000,
        "eos_token_id": vocabulary["<|im_end|>"],
        **(_GRANITE if model_type == "granite" else {}),
    }
    (folder / "config.json").write_text(json.dumps(config))
    random = np.random.default_rng(seed)
    weights = {
        "model.embed_tokens": random.normal(size=(size, width)),
        "model.norm": np.ones(width),
    }
    rows = {"q": width, "k": width // 2, "v": width // 2, "o": width}
    rows = {f"self_attn.{name}_proj": count for name, count in rows.items()}
    rows |= {f"mlp.{name}_proj": width for name in ("gate", "up", "down")}
    for layer in range(4):
        for name, count in rows.items():
            matrix = random.normal(size=(count, width)) / (5 if "attn" in name else 16)
            if name.endswith(("o_proj", "down_proj")):
                matrix[0] = 0
            weights[f"model.layers.{layer}.{name}"] = matrix
        for name in ("input_layernorm", "post_attention_layernorm"):
            weights[f"model.layers.{layer}.{name}"] = np.ones(width)
    # The first feature is the same for every token, and favours the two answers.
    weights["model.embed_tokens"][:, 0] = 3
    weights["lm_head"] = np.zeros((size, width))
    for word in ("Yes", "No") if answers else ("a", "b"):
        weights["lm_head"][vocabulary[word]] = [12, *random.normal(size=width - 1) / 6]
    tensors = {f"{name}.weight": value.astype(np.float32) for name, value in weights.items()}
    save_file(tensors, folder / "model.safetensors")
    return folder


def _write_tokenizer(folder):
    # Byte-level BPE writes each byte that is not a visible character as one from U+0100 on.
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    letters = [*map(chr, visible), *(chr(256 + n) for n in range(256 - len(visible)))]
    words, markers = [*letters, "Ye", "Yes", "No"], ["<|im_start|>", "<|im_end|>"]
    vocabulary = {text: index for index, text in enumerate(words + markers)}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [
            {"id": vocabulary[text], "content": text, "special": True, **flags} for text in markers
        ],
        "normalizer": None,
        "pre_tokenizer": byte_level | {"use_regex": True},
        "model": {"type": "BPE", "vocab": vocabulary, "merges": ["Y e", "Ye s", "N o"]},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": TEMPLATE}))
    return vocabulary
