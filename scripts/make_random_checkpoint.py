"""Writes random bf16 weights in the hub's layout, to try a study at a real model's size.

    python scripts/make_random_checkpoint.py llama-3-8b OUT --layers 2

The tokenizer is SmolLM2's. Tokens beyond it get no weight in the output layer, so that replies
hold text. Needs torch, safetensors and huggingface_hub.
"""

import argparse
import json
import shutil
from collections.abc import Iterator
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import save_file

TOKENIZER, TOKENIZER_SIZE = "HuggingFaceTB/SmolLM2-360M", 49_152
SHARD_BYTES = 2_000_000_000
# Layers, width, MLP width, heads, and whether it is a Llama 3.2.
SHAPES = {
    "llama-3.2-1b": (16, 2048, 8192, 32, True),
    "llama-3.2-3b": (28, 3072, 8192, 24, True),
    "llama-3-8b": (32, 4096, 14336, 32, False),
    "llama-3-70b": (80, 8192, 28672, 64, False),
    "narrow": (80, 128, 256, 16, False),
}
LONG_CONTEXT = {
    "rope_type": "llama3",
    "factor": 32.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 8192,
}


def matrix(rows: int, columns: int) -> torch.Tensor:
    """Slices of one long draw: drawing 16 GB afresh would take minutes."""
    draw = (torch.randn(1_000_003) / columns**0.5).bfloat16()
    repeats = -(-rows * columns // len(draw))
    return draw.repeat(repeats)[: rows * columns].view(rows, columns)


def tensors(shape: str, layers: int) -> Iterator[tuple[str, torch.Tensor]]:
    _, width, ffn, heads, tied = SHAPES[shape]
    for name in ["model.embed_tokens"] + ([] if tied else ["lm_head"]):
        table = matrix(128_256, width)
        table[TOKENIZER_SIZE:] = 0
        yield f"{name}.weight", table
    yield "model.norm.weight", torch.ones(width).bfloat16()
    linears = {
        "self_attn.q_proj": (width, width),
        "self_attn.k_proj": (8 * width // heads, width),
        "self_attn.v_proj": (8 * width // heads, width),
        "self_attn.o_proj": (width, width),
        "mlp.gate_proj": (ffn, width),
        "mlp.up_proj": (ffn, width),
        "mlp.down_proj": (width, ffn),
    }
    for layer in range(layers):
        for name in "input_layernorm", "post_attention_layernorm":
            yield f"model.layers.{layer}.{name}.weight", torch.ones(width).bfloat16()
        for name, size in linears.items():
            yield f"model.layers.{layer}.{name}.weight", matrix(*size)


def write_shards(out: Path, shape: str, layers: int) -> None:
    weight_map: dict[str, str] = {}
    shard: dict[str, torch.Tensor] = {}

    def flush() -> None:
        file = f"model-{len(set(weight_map.values())) + 1:05}.safetensors"
        save_file(shard, out / file, metadata={"format": "pt"})
        weight_map.update(dict.fromkeys(shard, file))
        shard.clear()

    for name, tensor in tensors(shape, layers):
        if sum(held.nbytes for held in shard.values()) > SHARD_BYTES:
            flush()
        shard[name] = tensor
    flush()
    index = {"metadata": {}, "weight_map": weight_map}
    (out / "model.safetensors.index.json").write_text(json.dumps(index, indent=2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("out", type=Path)
    parser.add_argument("--layers", type=int)
    args = parser.parse_args()
    layers, width, ffn, heads, is_3_2 = SHAPES[args.shape]
    layers = args.layers or layers
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "num_hidden_layers": layers,
        "hidden_size": width,
        "intermediate_size": ffn,
        "num_attention_heads": heads,
        "num_key_value_heads": 8,
        "vocab_size": 128_256,
        "max_position_embeddings": 131_072 if is_3_2 else 8192,
        "rms_norm_eps": 1e-5,
        "rope_theta": 500_000.0,
        "rope_scaling": LONG_CONTEXT if is_3_2 else None,
        "tie_word_embeddings": is_3_2,
        "eos_token_id": 0,
        "torch_dtype": "bfloat16",
    }
    args.out.mkdir(parents=True)
    (args.out / "config.json").write_text(json.dumps(config, indent=2))
    for file in "tokenizer.json", "tokenizer_config.json":
        shutil.copyfile(hf_hub_download(TOKENIZER, file), args.out / file)
    torch.manual_seed(0)
    write_shards(args.out, args.shape, layers)


if __name__ == "__main__":
    main()
