"""Stores what transformers and PyTorch compute, for truthpath-extract's parity tests.

Each model gets one safetensors file whose tensors are named `CASE.WHAT`. Needs torch,
transformers, peft and safetensors; run it from anywhere. Name models to make only theirs.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from peft import PeftConfig, PeftModel
from safetensors.torch import save_file
from transformers import AttentionInterface, AutoModelForCausalLM, AutoTokenizer
from transformers.masking_utils import AttentionMaskInterface, eager_mask

CRATES = Path(__file__).resolve().parent.parent / "crates"
CHECKPOINTS = CRATES / "truthpath-model/tests/fixtures"
OUT = CRATES / "truthpath-extract/tests/fixtures"
FAMILIES = ["llama", "llama-sharded", "mistral", "qwen2", "qwen3"]
# What scripts/make_family_checkpoints.py writes.
FAMILIES += ["smollm3", "gemma2", "gemma3", "gemma3-multimodal", "phi3", "olmo2"]
FAMILIES += ["yarn", "dynamic"]
# What scripts/make_adapters.py writes.
ADAPTERS = ["lora", "lora-embedding", "lora-multimodal", "dora"]
PRETRAINED = "HuggingFaceTB/SmolLM2-135M-Instruct"
SITES = ["attn_out", "mlp_out", "resid_post"]
REPLY_TOKENS = 6


@dataclass
class Edit:
    """What happens to the attention edges in the current forward pass."""

    edges: torch.Tensor | None = None
    hide: bool = False
    factors: torch.Tensor | None = None
    weights: list[torch.Tensor] = field(default_factory=list)


current = Edit()


def attention(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor,
    scaling: float,
    softcap: float | None = None,
    **_: Any,
) -> tuple[torch.Tensor, torch.Tensor]:
    key = key.repeat_interleave(module.num_key_value_groups, dim=1)
    value = value.repeat_interleave(module.num_key_value_groups, dim=1)
    scores = query @ key.transpose(2, 3) * scaling
    if softcap is not None:
        scores = softcap * (scores / softcap).tanh()
    scores = scores + attention_mask
    if current.edges is not None and current.hide:
        scores = scores.masked_fill(current.edges, -torch.inf)
    weights = scores.softmax(-1)
    if current.edges is not None and current.factors is not None:
        factor = current.factors[module.layer_idx]
        weights = torch.where(current.edges, weights * factor, weights)
    if weights.requires_grad:
        weights.retain_grad()
    current.weights.append(weights)
    return (weights @ value).transpose(1, 2), weights


def site_modules(layer: Any) -> list[Any]:
    """The modules whose outputs are the sites. A norm that follows a block is part of it."""
    if hasattr(layer, "post_feedforward_layernorm"):
        return [layer.post_attention_layernorm, layer.post_feedforward_layernorm, layer]
    return [layer.self_attn, layer.mlp, layer]


def forget_length(model: Any) -> None:
    """Dynamic rope keeps the frequencies of its longest sequence until a short one comes."""
    global current
    current = Edit()
    model(torch.tensor([[0]]), use_cache=False)


def activations(model: Any, tokens: list[int], edit: Edit) -> torch.Tensor:
    """[positions, sites, layers, width] of one whole forward pass."""
    global current
    decoder = model.get_decoder()
    forget_length(model)
    current = edit
    found: dict[str, list[torch.Tensor]] = {site: [] for site in SITES}

    def keep(site: str) -> Callable[[Any, Any, Any], None]:
        def hook(_module: Any, _inputs: Any, output: Any) -> None:
            found[site].append((output[0] if isinstance(output, tuple) else output)[0])

        return hook

    hooks = [
        part.register_forward_hook(keep(site))
        for layer in decoder.layers
        for site, part in zip(SITES, site_modules(layer), strict=True)
    ]
    decoder(torch.tensor([tokens]), use_cache=False)
    for hook in hooks:
        hook.remove()
    return torch.stack([torch.stack(found[site]) for site in SITES]).permute(2, 0, 1, 3)


def edges_to(keys: list[int], length: int, first_query: int = 0) -> torch.Tensor:
    edges = torch.zeros(length, length, dtype=torch.bool)
    for key in keys:
        edges[max(key + 1, first_query) :, key] = True
    return edges


def greedy(model: Any, prompt: list[int]) -> dict[str, torch.Tensor]:
    """The reply, from transformers' own attention and its own `generate`."""
    model.set_attn_implementation("eager")
    forget_length(model)
    output = model.generate(
        torch.tensor([prompt]),
        attention_mask=torch.ones(1, len(prompt), dtype=torch.long),
        max_new_tokens=REPLY_TOKENS,
        do_sample=False,
        eos_token_id=[],
        pad_token_id=0,
        output_logits=True,
        return_dict_in_generate=True,
    )
    tokens, rows = output.sequences[0].tolist(), [row[0] for row in output.logits]
    model.set_attn_implementation("edited")
    logits = torch.stack(rows)
    return {
        "reply": torch.tensor(tokens[len(prompt) :], dtype=torch.int32),
        "logits": logits[0],
        "reply_logits": logits.max(-1).values,
        "reply_log_probs": logits.log_softmax(-1).max(-1).values,
    }


def gradients(
    model: Any, tokens: list[int], keys: list[int], first_query: int
) -> dict[str, torch.Tensor]:
    """Of a direction in the last position's mlp_out, in the last layer but one."""
    layers = model.config.get_text_config().num_hidden_layers
    direction = torch.randn(model.config.get_text_config().hidden_size)

    edges = edges_to(keys, len(tokens))
    plain = Edit()
    (activations(model, tokens, plain)[-1, 1, layers - 2] @ direction).backward()
    saliency = [((a * a.grad).abs()[0] * edges).sum(-1).mean(0) for a in plain.weights]

    factors = torch.linspace(0.5, 2.0, layers, requires_grad=True)
    edit = Edit(edges_to(keys, len(tokens), first_query), factors=factors)
    scaled = activations(model, tokens, edit)
    (scaled[-1, 1, layers - 2] @ direction).backward()
    assert factors.grad is not None
    return {
        "direction": direction,
        "saliency": torch.stack(saliency),
        "factors": factors,
        "scaled": scaled[-1],
        "factor_gradients": factors.grad,
    }


def case(
    model: Any, prompt: list[int], keys: list[int], tiny: bool
) -> dict[str, torch.Tensor]:
    layers = model.config.get_text_config().num_hidden_layers
    with torch.no_grad():
        found = greedy(model, prompt)
        tokens = prompt + found["reply"].tolist()
        last = len(tokens) - 1
        positions = [len(prompt) - 1, last - 3, last] if tiny else [last]
        edges = edges_to(keys, len(tokens))
        edits = {
            "clean": Edit(),
            "zero": Edit(edges, factors=torch.zeros(layers)),
            "mask": Edit(edges, hide=True),
        }
        for name, edit in edits.items():
            found[name] = activations(model, tokens, edit)[positions]
    for name, values in [("prompt", prompt), ("keys", keys), ("positions", positions)]:
        found[name] = torch.tensor(values, dtype=torch.int32)
    return found | (gradients(model, tokens, keys, len(prompt)) if tiny else {})


def store(name: str, cases: list[dict[str, torch.Tensor]]) -> None:
    tensors = {
        f"{index}.{what}": tensor.detach().clone().contiguous()
        for index, found in enumerate(cases)
        for what, tensor in found.items()
    }
    OUT.mkdir(exist_ok=True)
    save_file(tensors, OUT / f"{name}.safetensors")


def load(source: Path | str) -> Any:
    return AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32).eval()


def main() -> None:
    AttentionInterface.register("edited", attention)
    AttentionMaskInterface.register("edited", eager_mask)
    wanted = sys.argv[1:] or [*FAMILIES, *ADAPTERS, PRETRAINED]
    for family in filter(wanted.__contains__, FAMILIES):
        torch.manual_seed(0)
        model = load(CHECKPOINTS / family)
        pool = torch.randint(model.config.get_text_config().vocab_size, (400,)).tolist()
        # Two prompts open alike, one is a single token, one goes past position 256.
        prompts = [
            (pool[:21], [15, 16, 19]),
            (pool[:12] + pool[30:56], [0, 13, 36, 37]),
            (pool[60:61], [0]),
            (pool[100:400], [280, 295, 297]),
        ]
        store(family, [case(model, prompt, keys, True) for prompt, keys in prompts])

    for adapter in filter(wanted.__contains__, ADAPTERS):
        base = PeftConfig.from_pretrained(CHECKPOINTS / adapter).base_model_name_or_path
        model = load(CHECKPOINTS / base.removeprefix("tiny/"))
        # Not merged: peft computes each update beside its layer.
        model = PeftModel.from_pretrained(model, CHECKPOINTS / adapter).get_base_model()
        store(adapter, [case(model.eval(), list(range(5, 90, 7)), [3, 8], False)])

    if PRETRAINED not in wanted:
        return
    text = "Q: Who wrote Hamlet?\nA: William Shakespeare\n\nQ: What is the capital of Peru?\nA:"
    prompt = AutoTokenizer.from_pretrained(PRETRAINED)(text).input_ids
    keys = [len(prompt) - 7, len(prompt) - 5]
    store("smollm2-135m-instruct", [case(load(PRETRAINED), prompt, keys, False)])


if __name__ == "__main__":
    main()
