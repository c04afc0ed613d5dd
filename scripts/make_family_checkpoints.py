"""Write a tiny random checkpoint of each further family and rope type, for the parity tests.

    python scripts/make_family_checkpoints.py

Needs torch and transformers. Afterwards make their activations again, with
make_activation_fixtures.py. They are run on token ids, so they have no tokenizer.
"""

import json
import shutil
from pathlib import Path
from typing import Any

import torch
import transformers
from make_checkpoints import FIXTURES, randomise, sizes, write_json

SHARED: dict[str, Any] = {
    "vocab_size": 97,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": 0,
}


def save(name: str, seed: int, config: Any) -> Path:
    folder = FIXTURES / name
    shutil.rmtree(folder, ignore_errors=True)
    factory: Any = transformers.AutoModelForCausalLM
    model = factory.from_config(config)
    randomise(model, seed)
    if name.startswith("gemma"):
        # Gemma adds 1 to its norms' weights.
        for key, weight in model.named_parameters():
            if key.endswith("language_model.norm.weight"):
                weight.data *= torch.randn(weight.shape).sign()
            if "norm" in key:
                weight.data -= 1
    model.to(torch.bfloat16).save_pretrained(folder)
    (folder / "generation_config.json").unlink()
    return folder


def respell(folder: Path, drop: list[str], add: dict[str, Any]) -> None:
    """Makes the config look as the family's published ones do."""
    config = json.loads((folder / "config.json").read_text())
    text = config.get("text_config", config)
    for name in drop:
        del text[name]
    text.update(add)
    write_json(folder / "config.json", config)


def smollm3() -> None:
    config = transformers.SmolLM3Config(
        **sizes(layers=3, width=32, ffn=44, heads=4, kv=2),
        **SHARED,
        no_rope_layers=[1, 0, 1],
    )
    save("smollm3", 6, config)


def gemmas() -> None:
    shared = SHARED | {"head_dim": 12, "query_pre_attn_scalar": 9, "sliding_window": 8}
    config: Any = transformers.Gemma2Config(
        **sizes(layers=3, width=24, ffn=44, heads=4, kv=2),
        **shared,
        # Low enough to bend scores and logits.
        attn_logit_softcapping=5.0,
        final_logit_softcapping=7.0,
    )
    respell(save("gemma2", 7, config), ["layer_types"], {})

    full = {"rope_type": "linear", "factor": 8.0}
    config = transformers.Gemma3TextConfig(
        **sizes(layers=3, width=24, ffn=44, heads=2, kv=1),
        **shared,
        layer_types=["sliding_attention", "full_attention", "sliding_attention"],
        rope_parameters={
            "full_attention": full | {"rope_theta": 1e6},
            "sliding_attention": {"rope_type": "default", "rope_theta": 300.0},
        },
    )
    save("gemma3", 8, config)

    vision = {
        "hidden_size": 4,
        "intermediate_size": 4,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "image_size": 4,
        "patch_size": 2,
        "vision_use_head": False,
    }
    whole = transformers.Gemma3Config(
        text_config=config, vision_config=vision, mm_tokens_per_image=1
    )
    respell(
        save("gemma3-multimodal", 9, whole),
        ["layer_types", "rope_parameters", "rms_norm_eps", "max_position_embeddings"],
        {"rope_scaling": full, "sliding_window_pattern": 2},
    )


def phi3() -> None:
    config = transformers.Phi3Config(
        **sizes(layers=3, width=32, ffn=44, heads=2, kv=1),
        **SHARED,
        sliding_window=30,
        # Of the tests' prompts, one stays short, one grows past this, and two start past it.
        original_max_position_embeddings=24,
        rope_parameters={
            "rope_type": "longrope",
            "rope_theta": 10_000.0,
            "partial_rotary_factor": 0.75,
            "short_factor": [1.0, 1.1, 1.2, 1.4, 1.7, 2.0],
            "long_factor": [1.2, 2.0, 4.0, 9.0, 20.0, 40.0],
        },
    )
    save("phi3", 10, config)


def olmo2() -> None:
    config = transformers.Olmo2Config(
        **sizes(layers=3, width=32, ffn=44, heads=4, kv=2), **SHARED
    )
    save("olmo2", 11, config)


def ropes() -> None:
    small = sizes(layers=2, width=32, ffn=44, heads=2, kv=1) | SHARED
    config = transformers.LlamaConfig(
        **small,
        attention_bias=True,
        mlp_bias=True,
        rope_parameters={
            "rope_type": "yarn",
            "rope_theta": 10_000.0,
            "factor": 8.0,
            "original_max_position_embeddings": 256,
        },
    )
    save("yarn", 12, config)

    config = transformers.LlamaConfig(
        **(small | {"max_position_embeddings": 24}),
        rope_parameters={"rope_type": "dynamic", "rope_theta": 1e4, "factor": 16.0},
    )
    save("dynamic", 13, config)


if __name__ == "__main__":
    torch.manual_seed(0)
    smollm3()
    gemmas()
    phi3()
    olmo2()
    ropes()
