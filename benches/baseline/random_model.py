"""Writes a checkpoint of Llama-3-8B's shape with random weights, by Python's own library alone."""

import json
import math
import random
import shutil
import struct
from pathlib import Path

WIDTH, FFN_WIDTH, KEY_WIDTH, VOCABULARY = 4096, 14_336, 1024, 128_256
# A tiny tokenizer knows only its first tokens, so the others never get a logit above 0.
SPOKEN = 256
# A prime, so that the rows which repeat the same block all differ.
BLOCK_VALUES = 1_000_003


def shapes(layers: int) -> dict[str, list[int]]:
    of_layer = {
        "input_layernorm": [WIDTH],
        "post_attention_layernorm": [WIDTH],
        "self_attn.q_proj": [WIDTH, WIDTH],
        "self_attn.k_proj": [KEY_WIDTH, WIDTH],
        "self_attn.v_proj": [KEY_WIDTH, WIDTH],
        "self_attn.o_proj": [WIDTH, WIDTH],
        "mlp.gate_proj": [FFN_WIDTH, WIDTH],
        "mlp.up_proj": [FFN_WIDTH, WIDTH],
        "mlp.down_proj": [WIDTH, FFN_WIDTH],
    }
    found = {"model.norm": [WIDTH]}
    found["model.embed_tokens"] = found["lm_head"] = [VOCABULARY, WIDTH]
    for layer in range(layers):
        for name, shape in of_layer.items():
            found[f"model.layers.{layer}.{name}"] = shape
    return found


def write(folder: Path, tokenizer: Path, layers: int) -> None:
    folder.mkdir()
    shutil.copy(tokenizer, folder)
    config = {
        "model_type": "llama",
        "architectures": ["LlamaForCausalLM"],
        "num_hidden_layers": layers,
        "hidden_size": WIDTH,
        "intermediate_size": FFN_WIDTH,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "vocab_size": VOCABULARY,
        "max_position_embeddings": 8192,
        "rms_norm_eps": 1e-5,
        "rope_theta": 5e5,
        "eos_token_id": VOCABULARY - 1,
        "torch_dtype": "bfloat16",
    }
    (folder / "config.json").write_text(json.dumps(config))

    header, end = {}, 0
    for name, shape in shapes(layers).items():
        start, end = end, end + 2 * math.prod(shape)
        entry = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
        header[f"{name}.weight"] = entry
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    draws = random.Random(0)
    block = b"".join(
        struct.pack("<f", draws.gauss(0, 0.02))[2:] for _ in range(BLOCK_VALUES)
    )
    with open(folder / "model.safetensors", "wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for name, shape in shapes(layers).items():
            size, start = 2 * math.prod(shape), 2 * draws.randrange(BLOCK_VALUES)
            values = block[start:] + block[:start]
            if len(shape) == 1:
                values = struct.pack("<f", 1)[2:] * WIDTH
            filled = 2 * SPOKEN * WIDTH if name == "lm_head" else size
            file.writelines(
                values[: filled - done] for done in range(0, filled, len(values))
            )
            file.seek(size - filled, 1)
