"""Stores what PyTorch computes for knockouts of some tokens, layers and heads.

One file is for truthpath-extract's parity tests. The other is for the command's: targeted
knockouts, the sweep and the echo knockout, on the first questions of `experiments.jsonl`.
Needs torch, transformers and safetensors; run it from anywhere.
"""

from collections.abc import Iterable
from typing import Any

import torch
from make_activation_fixtures import CHECKPOINTS, OUT, Edit, activations, edges_to, load
from make_experiment_fixtures import FACTS, MLP_OUT, ask, covering
from make_experiment_fixtures import OUT as STUDY_OUT
from safetensors.torch import save_file
from transformers import AttentionInterface, AutoTokenizer
from transformers.masking_utils import AttentionMaskInterface, eager_mask

ROWS = 4
LAYERS, HEADS = 3, 4
NAMED_HEADS = [(0, 1), (2, 2), (2, 3)]


def in_layers(layers: Iterable[int]) -> list[tuple[int, int]]:
    return [(layer, head) for layer in layers for head in range(HEADS)]


class Model:
    """The tiny Llama, with an attention that can block edges head by head."""

    def __init__(self) -> None:
        AttentionInterface.register("blocked", self.attention)
        AttentionMaskInterface.register("blocked", eager_mask)
        self.model = load(CHECKPOINTS / "llama")
        self.model.set_attn_implementation("blocked")
        self.blocked, self.hide = torch.empty(0), False

    def attention(
        self,
        module: Any,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        attention_mask: torch.Tensor,
        scaling: float,
        **_: Any,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        key = key.repeat_interleave(module.num_key_value_groups, dim=1)
        value = value.repeat_interleave(module.num_key_value_groups, dim=1)
        blocked = self.blocked[module.layer_idx]
        scores = query @ key.transpose(2, 3) * scaling + attention_mask
        if self.hide:
            scores = scores.masked_fill(blocked, -torch.inf)
        weights = scores.softmax(-1).masked_fill(blocked, 0.0)
        return (weights @ value).transpose(1, 2), weights

    @torch.no_grad()
    def read(
        self,
        tokens: list[int],
        keys: list[int],
        heads: list[tuple[int, int]] | None = None,
        hide: bool = False,
    ) -> torch.Tensor:
        """[sites, layers, width] at the last token."""
        length = len(tokens)
        self.blocked = torch.zeros(LAYERS, HEADS, length, length, dtype=torch.bool)
        for layer, head in heads or in_layers(range(LAYERS)):
            self.blocked[layer, head] = edges_to(keys, length)
        self.hide = hide
        return activations(self.model, tokens, Edit())[-1].clone()


def for_engine(model: Model) -> dict[str, torch.Tensor]:
    torch.manual_seed(0)
    tokens = torch.randint(model.model.config.vocab_size, (40,)).tolist()
    keys = [3, 15, 16, 37]
    return {
        "0.prompt": torch.tensor(tokens, dtype=torch.int32),
        "0.keys": torch.tensor(keys, dtype=torch.int32),
        "0.layers": model.read(tokens, keys, in_layers([1])),
        "0.heads": model.read(tokens, keys, NAMED_HEADS),
        "0.masked_heads": model.read(tokens, keys, NAMED_HEADS, hide=True),
    }


def for_question(model: Model, tokenizer: Any, row: int) -> dict[str, torch.Tensor]:
    relation, subject, answer = FACTS[row]
    prompt = f"Q: {ask(FACTS[row])}\nA:"

    def opening(name: str) -> str:
        return f"{prompt} The {relation} of {name} is"

    def encode(text: str) -> list[int]:
        return list(tokenizer(text).input_ids)

    def places(text: str, words: str) -> list[int]:
        return covering(tokenizer(text, return_offsets_mapping=True), text, words)

    def before_answer(name: str) -> list[int]:
        text = f"{opening(name)} {answer}"
        return encode(text)[: places(text, answer)[0]]

    tokens = encode(f"{opening(subject)} {answer}")
    of_subject, of_relation = places(prompt, subject), places(prompt, relation)
    keys = of_relation + of_subject
    echo = places(opening(subject), relation) + places(opening(subject), subject)
    reply = range(len(encode(prompt)), len(before_answer(subject)))
    others = [at for at in reply if at not in echo]
    found = {
        "subject": model.read(tokens, of_subject),
        "property": model.read(tokens, of_relation),
        "masked_layers": model.read(tokens, keys, in_layers([1, 2]), hide=True),
        "heads": model.read(tokens, keys, NAMED_HEADS),
        "echo": model.read(tokens, echo),
        "both": model.read(tokens, keys + echo),
        "question_other_words": model.read(tokens, keys + others),
        "question_neutral_before": model.read(before_answer("this one"), keys),
    }
    for layer in range(LAYERS):
        found[f"layers_{layer}-{layer}"] = model.read(tokens, keys, in_layers([layer]))
    names = {f"swapped.{at}": FACTS[at][1] for at in range(ROWS) if at != row}
    for variant, name in (names | {"neutral": "this one"}).items():
        rewritten = encode(f"{opening(name)} {answer}")
        found[variant] = model.read(rewritten, [])
        found[f"question_{variant}"] = model.read(rewritten, keys)
    return {f"{row}.{name}": sites[MLP_OUT].clone() for name, sites in found.items()}


def main() -> None:
    model = Model()
    save_file(for_engine(model), OUT / "targeted.safetensors")
    tokenizer = AutoTokenizer.from_pretrained(CHECKPOINTS / "llama")
    tensors: dict[str, torch.Tensor] = {}
    for row in range(ROWS):
        tensors |= for_question(model, tokenizer, row)
    save_file(tensors, STUDY_OUT / "knockouts.safetensors")


if __name__ == "__main__":
    main()
