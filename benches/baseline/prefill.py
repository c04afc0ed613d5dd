"""llama.cpp as the yardstick for prefill: the same weights, tokens and threads, and no capture."""

from pathlib import Path
from typing import Any

import gguf
import llama_cpp
import numpy as np
import torch
from transformers import AutoModelForCausalLM

# How far each format's best logit may lie from ours. Q8_0 rounds weights and activations to 8 bits.
FORMATS = {"F32": 0.1, "F16": 0.1, "Q8_0": 1.0}
TOKENS = 128


def convert(name: str, path: Path, weight_format: str) -> int:
    """Writes a Llama without rope scaling as GGUF, and gives the size of its vocabulary."""
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    config = model.config
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for key, parameter in model.named_parameters():
        values = parameter.detach().numpy()
        if ".q_proj." in key or ".k_proj." in key:
            # llama.cpp rotates neighbours, where transformers pairs a head's two halves.
            halves = values.reshape(-1, 2, config.head_dim // 2, config.hidden_size)
            values = halves.swapaxes(1, 2).reshape(values.shape)
        if weight_format == "F16" and values.ndim == 2:
            values = values.astype(np.float16)
        kind = None
        if weight_format == "Q8_0" and values.ndim == 2:
            kind = gguf.GGMLQuantizationType.Q8_0
            values = gguf.quantize(values, kind)
        tensor = names.get_name(key, try_suffixes=(".weight",))
        writer.add_tensor(tensor, values, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return int(config.vocab_size)


def prompts(count: int, vocabulary: int) -> list[list[int]]:
    """Random tokens, so that no two prompts share an opening."""
    drawn = np.random.default_rng(0).integers(vocabulary, size=(count, TOKENS))
    return list(drawn.tolist())


def load(path: Path, threads: int) -> Any:
    return llama_cpp.Llama(
        str(path),
        n_ctx=TOKENS + 1,
        n_threads=threads,
        n_threads_batch=threads,
        verbose=False,
    )


def best_logits(model: Any, prompts: list[list[int]]) -> list[float]:
    """The highest logit after each prompt."""
    found = []
    for prompt in prompts:
        model.reset()
        model.eval(prompt)
        logits = llama_cpp.llama_get_logits_ith(model.ctx, -1)
        found.append(float(np.ctypeslib.as_array(logits, (model.n_vocab(),)).max()))
    return found
