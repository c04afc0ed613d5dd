"""The study's extraction as a careful user of transformers would write it.

Each batch is generated with the key-value cache and SDPA, then read in one hooked clean pass and
one knockout pass that serves all layers. Neither pass computes logits.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from transformers import AttentionInterface, AutoModelForCausalLM, AutoTokenizer
from transformers.masking_utils import AttentionMaskInterface, eager_mask


@dataclass(frozen=True)
class Question:
    text: str
    prompt: list[int]
    # The positions to knock out.
    keys: list[int]
    # What truthpath generated, and the position that it read.
    reply: list[int]
    position: int


def knockout_attention(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor,
    scaling: float,
    blocked: torch.Tensor,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    """SDPA cannot zero a weight after the softmax."""
    key, value = (
        part.repeat_interleave(module.num_key_value_groups, dim=1)
        for part in (key, value)
    )
    weights = (query @ key.mT * scaling + attention_mask).softmax(-1)
    return (weights.masked_fill_(blocked, 0) @ value).transpose(1, 2), None


class Baseline:
    def __init__(self, model: Any, tokenizer: Any = None) -> None:
        AttentionInterface.register("knockout", knockout_attention)
        AttentionMaskInterface.register("knockout", eager_mask)
        self.model, self.tokenizer = model, tokenizer
        ends = self.model.generation_config.eos_token_id
        self.ends: list[int] = ends if isinstance(ends, list) else [ends or 0]

    @classmethod
    def pretrained(cls, name: str, dtype: torch.dtype) -> "Baseline":
        model = AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
        return cls(model, AutoTokenizer.from_pretrained(name))

    @torch.inference_mode()
    def extract(
        self, questions: list[Question], batch_size: int, max_new_tokens: int
    ) -> dict[int, list[int]]:
        """Does all of the work, and returns each question's reply by its index."""
        order = sorted(range(len(questions)), key=lambda i: len(questions[i].prompt))
        replies: dict[int, list[int]] = {}
        for start in range(0, len(order), batch_size):
            rows = order[start : start + batch_size]
            batch = [questions[row] for row in rows]
            replies.update(zip(rows, self.generate(batch, max_new_tokens), strict=True))
        # Sorted again, so that long replies do not pad the short ones.
        order.sort(key=lambda i: len(questions[i].prompt) + len(replies[i]))
        for start in range(0, len(order), batch_size):
            rows = order[start : start + batch_size]
            self.read([(questions[row], replies[row]) for row in rows])
        return replies

    def line(self, tokens: list[int]) -> list[int] | None:
        """The reply, if it has met an end id or the end of its first line of text."""
        for length, token in enumerate(tokens):
            text = self.tokenizer.decode(tokens[: length + 1]).lstrip()
            if token in self.ends:
                return tokens[:length]
            if "\n" in text:
                before = self.tokenizer.decode(tokens[:length]).strip()
                adds_text = text.split("\n")[0].strip() != before
                return tokens[: length + adds_text]
        return None

    def generate(self, questions: list[Question], limit: int) -> list[list[int]]:
        def ended(new: torch.Tensor) -> torch.Tensor:
            texts = self.tokenizer.batch_decode(new)
            return torch.tensor(["\n" in text.lstrip() for text in texts])

        rows = self.continued(questions, limit, ended)
        return [row if (line := self.line(row)) is None else line for row in rows]

    def continued(
        self,
        questions: list[Question],
        limit: int,
        ended: Callable[[torch.Tensor], torch.Tensor],
    ) -> list[list[int]]:
        """The tokens after each prompt. `ended` is given them, and tells which rows are done."""
        prompts, device = [q.prompt for q in questions], self.model.device
        width = max(map(len, prompts))
        self.model.set_attn_implementation("sdpa")
        generated = self.model.generate(
            torch.tensor([[0] * (width - len(p)) + p for p in prompts]).to(device),
            attention_mask=torch.tensor(
                [[0] * (width - len(p)) + [1] * len(p) for p in prompts]
            ).to(device),
            max_new_tokens=limit,
            do_sample=False,
            stopping_criteria=[lambda tokens, *_, **__: ended(tokens[:, width:])],
            pad_token_id=self.ends[0],
        )
        return list(generated[:, width:].tolist())

    def read(self, batch: list[tuple[Question, list[int]]]) -> torch.Tensor:
        """The MLP's outputs, clean and then knocked out: [2 * layers, rows, width]."""
        # Nothing after the position read can matter, and padding on the right needs no mask.
        texts = [(q.prompt + reply)[: q.position + 1] for q, reply in batch]
        width = max(map(len, texts))
        tokens = torch.tensor([text + [0] * (width - len(text)) for text in texts])
        at = (torch.arange(len(texts)), torch.tensor([len(t) - 1 for t in texts]))
        blocked = torch.zeros(len(batch), 1, width, width, dtype=torch.bool)
        for row, (question, _) in enumerate(batch):
            blocked[row, 0, :, question.keys] = True

        device = self.model.device
        tokens, blocked = tokens.to(device), blocked.to(device)
        at = (at[0].to(device), at[1].to(device))

        found: list[torch.Tensor] = []
        hooks = [
            layer.mlp.register_forward_hook(lambda _m, _i, out: found.append(out[at]))
            for layer in self.model.model.layers
        ]
        self.model.set_attn_implementation("sdpa")
        self.model.model(tokens, use_cache=False)
        self.model.set_attn_implementation("knockout")
        self.model.model(tokens, use_cache=False, blocked=blocked.tril(-1))
        for hook in hooks:
            hook.remove()
        return torch.stack(found).cpu()
