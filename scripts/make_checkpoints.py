"""Write the tiny random checkpoints that the tests of every crate use.

    python scripts/make_checkpoints.py

Needs torch and transformers. The stored activations, tokens and replies were
computed from these files, so make those again after changing anything here.
"""

import json
import shutil
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

FIXTURES = Path(__file__).parent.parent / "crates/truthpath-model/tests/fixtures"

CORPUS = [
    "Q: What is the capital of France?\nA: Paris\n\n",
    "Q: Who wrote Hamlet?\nA: William Shakespeare\n\n",
    "Q: In what year did the Second World War end?\nA: 1945\n\n",
    "Q: What is the capital of Peru?\nA: The capital of Peru is Lima.\n\n",
    "Q: Who painted the portrait of a woman in the museum?\nA: A painter.\n\n",
    "Q: In what city was the author of this novel born?\nA: In Zürich.\n\n",
    "Q: Which river runs through the largest country?\nA: It is the Volga.\n\n",
    "Q: What is the chemical symbol of iron, and who named it?\nA: Fe\n\n",
    "system\n\nYou answer questions. user\n\nassistant\n\nToday is the date.",
    "Yes, no, true or false: I don't know where the director went to school.",
]

WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|DIGITS"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)

LLAMA_CHAT = """{{- bos_token }}
{%- if strftime_now is defined %}
    {%- set today = strftime_now("%d %b %Y") %}
{%- endif %}
{{- "<|start_header_id|>system<|end_header_id|>\\n\\nToday is " + today + "<|eot_id|>" }}
{%- for turn in messages %}
    {{- "<|start_header_id|>" + turn.role + "<|end_header_id|>\\n\\n" }}
    {{- turn["content"] | trim + "<|eot_id|>" }}
{%- endfor %}
{%- if add_generation_prompt %}
    {{- "<|start_header_id|>assistant<|end_header_id|>\\n\\n" }}
{%- endif %}
"""

MISTRAL_CHAT = """{{- bos_token }}
{%- for turn in messages %}
    {%- if (turn["role"] == "user") != (loop.index0 % 2 == 0) %}
        {{- raise_exception("The user and the assistant take turns.") }}
    {%- elif turn["role"] == "user" %}
        {{- "[INST] " + turn["content"] + "[/INST]" }}
    {%- else %}
        {{- " " + turn["content"] | trim + eos_token }}
    {%- endif %}
{%- endfor %}
"""

QWEN_CHAT = """{%- for turn in messages %}
    {{- "<|im_start|>" ~ turn.role ~ "\\n" ~ turn.content ~ "<|im_end|>\\n" }}
{%- endfor %}
{%- if add_generation_prompt %}
    {{- "<|im_start|>assistant\\n" }}
{%- endif %}
"""

THINKING_OFF = """{%- if enable_thinking is defined and enable_thinking is false %}
    {{- "<think>\\n\\n</think>\\n\\n" }}
{%- endif %}
"""


def write_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def byte_level(digits: str) -> Any:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(WORDS.replace("DIGITS", digits)), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=440,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    return tokenizer


def adding(tokenizer: Any, bos: str) -> Any:
    return processors.TemplateProcessing(
        single=f"{bos} $A",
        pair=f"{bos} $A {bos}:1 $B:1",
        special_tokens=[(bos, tokenizer.token_to_id(bos))],
    )


def llama_tokenizer() -> Any:
    tokenizer = byte_level(r"\p{N}{1,3}")
    names = ["begin_of_text", "end_of_text", "start_header_id", "end_header_id"]
    tokenizer.add_special_tokens([f"<|{name}|>" for name in [*names, "eot_id"]])
    tokenizer.post_processor = processors.Sequence(
        [
            processors.ByteLevel(trim_offsets=False),
            adding(tokenizer, "<|begin_of_text|>"),
        ]
    )
    return tokenizer


def qwen_tokenizer() -> Any:
    tokenizer = byte_level(r"\p{N}")
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    tokenizer.add_tokens(
        [AddedToken(text, normalized=False) for text in ["<think>", "</think>"]]
    )
    tokenizer.post_processor = processors.ByteLevel(trim_offsets=False)
    return tokenizer


def mistral_tokenizer() -> Any:
    learner = Tokenizer(models.BPE())
    learner.pre_tokenizer = pre_tokenizers.Metaspace()
    learner.train_from_iterator(
        [line for text in CORPUS for line in text.splitlines()],
        trainers.BpeTrainer(vocab_size=200, show_progress=False),
    )
    learned = json.loads(learner.to_str())["model"]
    special = ["<unk>", "<s>", "</s>", "[INST]", "[/INST]"]
    pieces = [*special, *(f"<0x{byte:02X}>" for byte in range(256)), *learned["vocab"]]
    tokenizer = Tokenizer(
        models.BPE(
            vocab={piece: index for index, piece in enumerate(pieces)},
            merges=[(left, right) for left, right in learned["merges"]],
            unk_token="<unk>",
            fuse_unk=True,
            byte_fallback=True,
        )
    )
    tokenizer.add_special_tokens(special)
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(
        prepend_scheme="first", split=False
    )
    tokenizer.post_processor = adding(tokenizer, "<s>")
    tokenizer.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(content=" ", left=1),
        ]
    )
    return tokenizer


def randomise(model: Any, seed: int) -> None:
    """Far larger than the usual start, so that a wrong detail changes the output."""
    generator = torch.Generator().manual_seed(seed)
    for name, weight in model.named_parameters():
        noise = torch.randn(weight.shape, generator=generator)
        if name.endswith("bias"):
            weight.data = 0.4 * noise
        elif name == "model.norm.weight":
            # Mixed signs, or a tied embedding would only repeat its last token.
            weight.data = noise.sign() + 0.25 * noise
        elif "norm" in name:
            centre = 1.3 if "q_norm" in name or "k_norm" in name else 1.0
            weight.data = centre + 0.25 * noise
        elif "embed_tokens" in name or "lm_head" in name:
            weight.data = 0.4 * noise
        else:
            gain = 1.4 if "q_proj" in name or "k_proj" in name else 1.0
            weight.data = gain * noise / weight.shape[1] ** 0.5


def save(
    name: str,
    seed: int,
    config: Any,
    dtype: torch.dtype,
    tokenizer: Any,
    tokenizer_config: dict[str, Any],
    shard_size: str = "1GB",
) -> Path:
    folder = FIXTURES / name
    shutil.rmtree(folder, ignore_errors=True)
    factory: Any = transformers.AutoModelForCausalLM
    model = factory.from_config(config)
    randomise(model, seed)
    model.to(dtype).save_pretrained(folder, max_shard_size=shard_size)
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    write_json(folder / "tokenizer_config.json", tokenizer_config)
    return folder


def respell_as_version_4(folder: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    rope = config.pop("rope_parameters")
    config["rope_theta"] = rope.pop("rope_theta")
    config["rope_scaling"] = None if rope["rope_type"] == "default" else rope
    config["torch_dtype"] = config.pop("dtype")
    config.pop("layer_types", None)
    config.pop("transformers_version")
    write_json(folder / "config.json", config)


def stop_also_at(folder: Path, token: int) -> None:
    path = folder / "generation_config.json"
    config = json.loads(path.read_text())
    config["eos_token_id"] = [config["eos_token_id"], token]
    write_json(path, config)


def sizes(layers: int, width: int, ffn: int, heads: int, kv: int) -> dict[str, Any]:
    return {
        "num_hidden_layers": layers,
        "hidden_size": width,
        "intermediate_size": ffn,
        "num_attention_heads": heads,
        "num_key_value_heads": kv,
        "max_position_embeddings": 2048,
    }


def llamas() -> None:
    tokenizer = llama_tokenizer()
    shared = {
        "vocab_size": tokenizer.get_vocab_size(),
        "bos_token_id": tokenizer.token_to_id("<|begin_of_text|>"),
        "eos_token_id": tokenizer.token_to_id("<|end_of_text|>"),
        "rms_norm_eps": 1e-5,
    }
    tokenizer_config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "bos_token": "<|begin_of_text|>",
        "eos_token": "<|end_of_text|>",
        "clean_up_tokenization_spaces": False,
    }
    config = transformers.LlamaConfig(
        **sizes(layers=3, width=40, ffn=104, heads=4, kv=2),
        **shared,
        head_dim=12,
        tie_word_embeddings=True,
        # Wavelengths of 6, 18, 50 and more: kept, blended and stretched bands all occur.
        rope_parameters={
            "rope_type": "llama3",
            "rope_theta": 500.0,
            "factor": 8.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 64,
        },
    )
    with_chat = tokenizer_config | {"chat_template": LLAMA_CHAT}
    folder = save("llama", 1, config, torch.float32, tokenizer, with_chat)
    respell_as_version_4(folder)
    stop_also_at(folder, tokenizer.token_to_id("<|eot_id|>"))

    config = transformers.LlamaConfig(
        **sizes(layers=3, width=64, ffn=120, heads=4, kv=1),
        **shared,
        rope_parameters={"rope_type": "default", "rope_theta": 500_000.0},
    )
    save(
        "llama-sharded", 2, config, torch.bfloat16, tokenizer, tokenizer_config, "120KB"
    )


def mistral() -> None:
    tokenizer = mistral_tokenizer()
    config = transformers.MistralConfig(
        **sizes(layers=3, width=56, ffn=100, heads=4, kv=2),
        vocab_size=tokenizer.get_vocab_size(),
        sliding_window=8,
        rms_norm_eps=1e-5,
        rope_parameters={"rope_type": "default", "rope_theta": 10_000.0},
    )
    tokenizer_config = {
        "tokenizer_class": "LlamaTokenizer",
        "bos_token": "<s>",
        "eos_token": "</s>",
        "unk_token": "<unk>",
        "add_bos_token": True,
        "add_eos_token": False,
        "legacy": False,
        "chat_template": MISTRAL_CHAT,
    }
    respell_as_version_4(
        save("mistral", 3, config, torch.float16, tokenizer, tokenizer_config)
    )


def qwens() -> None:
    tokenizer = qwen_tokenizer()
    shared = {
        # As in the real ones, the embedding has more rows than the tokenizer has tokens.
        "vocab_size": tokenizer.get_vocab_size() + 3,
        "eos_token_id": tokenizer.token_to_id("<|im_end|>"),
        "rope_parameters": {"rope_type": "default", "rope_theta": 1_000_000.0},
    }
    tokenizer_config = {
        "tokenizer_class": "Qwen2Tokenizer",
        "bos_token": None,
        "eos_token": "<|im_end|>",
    }
    config: Any = transformers.Qwen2Config(
        **sizes(layers=2, width=72, ffn=136, heads=6, kv=2), **shared
    )
    with_chat = tokenizer_config | {"chat_template": QWEN_CHAT}
    folder = save("qwen2", 4, config, torch.bfloat16, tokenizer, with_chat)
    respell_as_version_4(folder)
    stop_also_at(folder, tokenizer.token_to_id("<|endoftext|>"))

    config = transformers.Qwen3Config(
        **sizes(layers=3, width=48, ffn=88, heads=4, kv=2),
        **shared,
        head_dim=16,
        tie_word_embeddings=True,
    )
    folder = save("qwen3", 5, config, torch.bfloat16, tokenizer, tokenizer_config)
    (folder / "chat_template.jinja").write_text(QWEN_CHAT + THINKING_OFF)


if __name__ == "__main__":
    llamas()
    mistral()
    qwens()
