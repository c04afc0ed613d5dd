"""Write tiny random adapters for the tests' checkpoints.

    python scripts/make_adapters.py

Needs torch, transformers and peft. Afterwards make their activations again, with
make_activation_fixtures.py. Each names its base as the tests' loopback hub does.
"""

import json
import shutil
from typing import Any

import peft
import torch
import transformers
from make_checkpoints import FIXTURES, write_json

ADAPTERS: dict[str, tuple[str, dict[str, Any]]] = {
    "lora": (
        "llama-sharded",
        {
            "target_modules": "all-linear",
            "rank_pattern": {"v_proj": 3},
            "alpha_pattern": {r"layers\.1\.mlp\..*": 7, "down_proj": 1},
        },
    ),
    # Its base ties the embedding to the output layer, and scales it.
    "lora-embedding": (
        "gemma2",
        {
            "target_modules": ["embed_tokens", "q_proj"],
            "modules_to_save": ["input_layernorm"],
            "use_rslora": True,
        },
    ),
    "lora-multimodal": (
        "gemma3-multimodal",
        {"target_modules": ["q_proj", "v_proj"], "modules_to_save": ["lm_head"]},
    ),
    "dora": (
        "phi3",
        {"target_modules": ["qkv_proj", "gate_up_proj"], "use_dora": True},
    ),
}


def save(name: str, base: str, settings: dict[str, Any]) -> None:
    torch.manual_seed(0)
    factory: Any = transformers.AutoModelForCausalLM
    model = peft.get_peft_model(
        factory.from_pretrained(FIXTURES / base, dtype=torch.float32),
        peft.LoraConfig(task_type="CAUSAL_LM", r=2, lora_alpha=3, **settings),
    )
    for weight in model.parameters():
        if weight.requires_grad:
            weight.data += 0.1 * torch.randn(weight.shape)
    folder = FIXTURES / name
    shutil.rmtree(folder, ignore_errors=True)
    model.save_pretrained(str(folder))
    (folder / "README.md").unlink()
    path = folder / "adapter_config.json"
    config = json.loads(path.read_text())
    write_json(path, config | {"base_model_name_or_path": f"tiny/{base}"})


if __name__ == "__main__":
    for name, (base, settings) in ADAPTERS.items():
        save(name, base, settings)
