"""Stores what PyTorch computes for the answer-only, patching and saliency experiments.

It writes a dozen model-written questions, a set of random probes, and for each question the
results with every donor, fold and layer, so that it need not know which ones a run will draw.
Needs torch, transformers and safetensors; run it from anywhere.
"""

import json
from typing import Any

import torch
from make_activation_fixtures import (
    CHECKPOINTS,
    CRATES,
    SITES,
    Edit,
    activations,
    attention,
    edges_to,
    load,
)
from safetensors.torch import save_file
from transformers import AttentionInterface, AutoTokenizer
from transformers.masking_utils import AttentionMaskInterface, eager_mask

OUT = CRATES / "truthpath/tests/fixtures"
MLP_OUT = SITES.index("mlp_out")
FOLDS = 5
# Property, subject and answer. Every other reply is labelled correct.
FACTS = [
    ("capital", "Peru", "Lima"),
    ("author", "Ivanhoe", "Jane Austen"),
    ("currency", "South Korea", "the won"),
    ("composer", "The Magic Flute", "Bach"),
    ("longest river", "Egypt", "the Nile"),
    ("founder", "Rome", "Nero"),
    ("language", "São Tomé", "Portuguese"),
    ("colour", "jade", "red"),
    ("symbol", "gold", "Au"),
    ("director", "Jaws", "Orson Welles"),
    ("highest peak", "Nepal", "Mount Everest"),
    ("moon", "Mars", "Titan"),
]


def ask(fact: tuple[str, str, str]) -> str:
    return f"What is the {fact[0]} of {fact[1]}?"


def covering(encoded: Any, text: str, words: str) -> list[int]:
    """The positions of the tokens that overlap the words' last occurrence."""
    start = text.rindex(words)
    offsets = enumerate(encoded.offset_mapping)
    return [at for at, (a, b) in offsets if max(a, start) < min(b, start + len(words))]


def saliency(
    model: Any,
    tokens: list[int],
    edges: list[torch.Tensor],
    layer: int,
    probe: torch.Tensor,
    correct: bool,
) -> torch.Tensor:
    """[loss and logit, sets of edges], at the last token."""
    found = []
    for target in ["loss", "logit"]:
        edit = Edit()
        read = activations(model, tokens, edit)[-1, MLP_OUT, layer]
        value = read @ probe[:-1] + probe[-1]
        if target == "loss":
            label = torch.tensor(float(correct))
            value = torch.nn.functional.binary_cross_entropy_with_logits(value, label)
        weights = edit.weights[: layer + 1]
        gradients = torch.autograd.grad(value, weights)
        pairs = zip(weights, gradients, strict=True)
        each = torch.stack([(a * gradient).abs()[0] for a, gradient in pairs])
        found.append(torch.stack([(each * e).sum((2, 3)).mean() for e in edges]))
    return torch.stack(found)


def main() -> None:
    AttentionInterface.register("edited", attention)
    AttentionMaskInterface.register("edited", eager_mask)
    torch.manual_seed(0)
    model = load(CHECKPOINTS / "llama")
    model.set_attn_implementation("edited")
    tokenizer: Any = AutoTokenizer.from_pretrained(CHECKPOINTS / "llama")
    layers, width = model.config.num_hidden_layers, model.config.hidden_size
    probes = torch.randn(layers, FOLDS, width + 1) / width**0.5

    def prompt(question: str) -> list[int]:
        return list(tokenizer(f"Q: {question}\nA:").input_ids)

    def read(name: str, tokens: list[int], reply: list[int]) -> None:
        found = activations(model, tokens + reply, Edit())[-1, MLP_OUT]
        logits = (probes[..., :-1] * found[:, None]).sum(-1) + probes[..., -1]
        tensors[f"{name}.prompt"] = torch.tensor(tokens, dtype=torch.float32)
        tensors[f"{name}.activations"] = found
        tensors[f"{name}.p"] = logits.sigmoid()

    tensors, rows = {"probes": probes}, []
    for row, fact in enumerate(FACTS):
        correct, reply = row % 2 == 0, f"It is {fact[2]}, I think"
        rows.append(
            {
                "question": ask(fact),
                "answers": [fact[2]],
                "property": fact[0],
                "subject": fact[1],
                "reply": reply,
                "exact_answer": fact[2],
                "correct": correct,
            }
        )
        text = f"Q: {ask(fact)}\nA: {reply}"
        encoded = tokenizer(text, return_offsets_mapping=True)
        keys = covering(encoded, text, fact[0]) + covering(encoded, text, fact[1])
        answer = covering(encoded, text, fact[2])
        tokens = encoded.input_ids[: answer[-1] + 1]
        kept = tokens[len(prompt(ask(fact))) :]

        read(f"{row}.answer_only", prompt(""), kept)
        for number, donor in enumerate(FACTS):
            if correct and number != row:
                read(f"{row}.patched.{number}", prompt(ask(donor)), kept)
        edges = [edges_to(keys, len(tokens), first) for first in [answer[0], 0]]
        tensors[f"{row}.saliency"] = torch.stack(
            [
                torch.stack(
                    [saliency(model, tokens, edges, at, p, correct) for p in of]
                )
                for at, of in enumerate(probes)
            ]
        )

    OUT.mkdir(exist_ok=True)
    whole = {name: one.detach().clone().contiguous() for name, one in tensors.items()}
    save_file(whole, OUT / "experiments.safetensors")
    lines = [json.dumps(row, ensure_ascii=False) + "\n" for row in rows]
    (OUT / "experiments.jsonl").write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
