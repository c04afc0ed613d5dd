"""Stores what PyTorch's hooks give under edits of activations, for the parity tests.

Needs torch, transformers, peft and safetensors; run it from anywhere.
"""

from collections.abc import Callable
from typing import Any

import torch
from make_activation_fixtures import (
    CHECKPOINTS,
    Edit,
    activations,
    attention,
    edges_to,
    load,
    site_modules,
    store,
)
from transformers import AttentionInterface
from transformers.masking_utils import AttentionMaskInterface, eager_mask

ADD, REPLACE, ABLATE = range(3)
ATTN_OUT, MLP_OUT, RESID_POST = range(3)
EVERY = -1
PROMPT_TOKENS, REPLY_TOKENS = 9, 5
LENS_POSITIONS = [4, PROMPT_TOKENS - 1]

# An operation, a site, a layer and a position. The layer -1 is the last.
Write = tuple[int, int, int, int]
# The edits of each case, and the keys that it knocks out.
CASES: list[tuple[list[Write], list[int]]] = [
    ([], []),
    ([(ADD, RESID_POST, 0, EVERY)], []),
    ([(REPLACE, RESID_POST, 1, 3)], []),
    ([(ABLATE, MLP_OUT, 1, EVERY)], []),
    (
        [
            (REPLACE, ATTN_OUT, -1, 8),
            (ADD, MLP_OUT, -1, 4),
            (ABLATE, RESID_POST, -1, 8),
        ],
        [],
    ),
    (
        [
            (ADD, ATTN_OUT, 0, 2),
            (REPLACE, RESID_POST, 1, 5),
            (ADD, RESID_POST, 1, EVERY),
            (ABLATE, RESID_POST, 1, EVERY),
            (ADD, MLP_OUT, 0, PROMPT_TOKENS + 1),
        ],
        [1, 6],
    ),
]


def hook(
    operation: int, position: int, vector: torch.Tensor
) -> Callable[[Any, Any, Any], Any]:
    def edit(_module: Any, _inputs: Any, output: Any) -> Any:
        values = (output[0] if isinstance(output, tuple) else output).clone()
        rows = values[0] if position == EVERY else values[0, position : position + 1]
        if operation == ADD:
            rows += vector
        elif operation == REPLACE:
            rows[:] = vector
        else:
            rows -= torch.outer(rows @ vector, vector) / (vector @ vector)
        return (values, *output[1:]) if isinstance(output, tuple) else values

    return edit


def lens(model: Any, streams: torch.Tensor) -> torch.Tensor:
    logits: torch.Tensor = model.lm_head(model.get_decoder().norm(streams))
    cap = getattr(model.config, "final_logit_softcapping", None)
    return logits if cap is None else cap * (logits / cap).tanh()


@torch.no_grad()
def case(
    model: Any, prompt: list[int], writes: list[Write], keys: list[int]
) -> dict[str, torch.Tensor]:
    layers = model.get_decoder().layers
    writes = [(op, site, layer % len(layers), at) for op, site, layer, at in writes]
    vectors = torch.randn(len(writes), model.config.hidden_size)
    hooks = [
        site_modules(layers[layer])[site].register_forward_hook(hook(op, at, vector))
        for (op, site, layer, at), vector in zip(writes, vectors, strict=True)
    ]

    def read(tokens: list[int]) -> torch.Tensor:
        return activations(model, tokens, Edit(edges_to(keys, len(tokens)), hide=True))

    found, tokens, log_probs = read(prompt), list(prompt), []
    for _ in range(REPLY_TOKENS):
        best = lens(model, read(tokens)[-1, RESID_POST, -1]).log_softmax(-1).max(-1)
        tokens.append(int(best.indices))
        log_probs.append(best.values)
    for one in hooks:
        one.remove()
    return {
        "prompt": torch.tensor(prompt, dtype=torch.int32),
        "writes": torch.tensor(writes, dtype=torch.int32),
        "vectors": vectors,
        "keys": torch.tensor(keys, dtype=torch.int32),
        "activations": found,
        "lens": lens(model, found[LENS_POSITIONS, RESID_POST]),
        "reply": torch.tensor(tokens[len(prompt) :], dtype=torch.int32),
        "reply_log_probs": torch.stack(log_probs),
    }


def main() -> None:
    AttentionInterface.register("edited", attention)
    AttentionMaskInterface.register("edited", eager_mask)
    for family in ["llama", "gemma2"]:
        torch.manual_seed(0)
        model = load(CHECKPOINTS / family)
        model.set_attn_implementation("eager")
        prompt = torch.randint(model.config.vocab_size, (PROMPT_TOKENS,)).tolist()
        own = model(torch.tensor([prompt])).logits[0, LENS_POSITIONS]
        model.set_attn_implementation("edited")
        cases = [case(model, prompt, *one) for one in CASES]
        assert torch.allclose(cases[0]["lens"][:, -1], own, atol=1e-4)
        store(f"{family}-edits", cases)


if __name__ == "__main__":
    main()
