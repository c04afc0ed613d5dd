"""Reading and patching activations with nnsight and with TransformerLens, in f32.

Each gets its cheapest way: texts sorted by length, no output head where only activations are read,
and logits at the last position alone.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, Protocol

import torch
from nnsight import TransformersModel
from transformer_lens.model_bridge import TransformerBridge

# A layer and a position.
Patch = tuple[int, int]


class Library(Protocol):
    def streams(self, tokens: torch.Tensor) -> torch.Tensor:
        """The residual stream after each layer: [texts, positions, layers, width]."""

    def patched(
        self, tokens: torch.Tensor, patches: list[Patch], source: torch.Tensor
    ) -> torch.Tensor:
        """The last logits of each row of `tokens`, with one patch from `source` in each."""


def patch_rows(
    stream: torch.Tensor, layer: int, patches: list[Patch], source: torch.Tensor
) -> None:
    for row, (own, position) in enumerate(patches):
        if own == layer:
            stream[row, position] = source[position, layer]


class Nnsight:
    def __init__(self, name: str) -> None:
        self.model: Any = TransformersModel(
            name, task="text-generation", dtype=torch.float32, dispatch=True
        )

    def streams(self, tokens: torch.Tensor) -> torch.Tensor:
        found: list[torch.Tensor] = []
        with self.model.trace({"input_ids": tokens}, use_cache=False) as tracer:
            for layer in self.model.model.layers:
                found.append(layer.output)
            tracer.stop()
        return torch.stack(found, 2)

    def patched(
        self, tokens: torch.Tensor, patches: list[Patch], source: torch.Tensor
    ) -> torch.Tensor:
        found: list[torch.Tensor] = []
        with self.model.trace({"input_ids": tokens}, use_cache=False, logits_to_keep=1):
            for layer in sorted({layer for layer, _ in patches}):
                patch_rows(
                    self.model.model.layers[layer].output, layer, patches, source
                )
            found.append(self.model.lm_head.output[:, -1])
        return found[0]


class TransformerLens:
    def __init__(self, name: str) -> None:
        self.model: Any = TransformerBridge.boot_transformers(
            name, device="cpu", dtype=torch.float32
        )
        self.names = [
            f"blocks.{layer}.hook_out" for layer in range(self.model.cfg.n_layers)
        ]

    def streams(self, tokens: torch.Tensor) -> torch.Tensor:
        _, cache = self.model.run_with_cache(
            tokens, names_filter=self.names, logits_to_keep=1
        )
        return torch.stack([cache[name] for name in self.names], 2)

    def patched(
        self, tokens: torch.Tensor, patches: list[Patch], source: torch.Tensor
    ) -> torch.Tensor:
        def edit(stream: torch.Tensor, hook: object, layer: int) -> torch.Tensor:
            patch_rows(stream, layer, patches, source)
            return stream

        hooks = [
            (self.names[layer], partial(edit, layer=layer))
            for layer in {layer for layer, _ in patches}
        ]
        logits: torch.Tensor = self.model.run_with_hooks(
            tokens, fwd_hooks=hooks, logits_to_keep=1
        )
        return logits[:, -1]


def batches(items: list[Any], size: int) -> Iterator[list[Any]]:
    return (items[start : start + size] for start in range(0, len(items), size))


@torch.no_grad()
def extract(library: Library, texts: list[list[int]], size: int) -> torch.Tensor:
    """[texts, layers, width] at each text's last token."""
    found = {}
    for batch in batches(
        sorted(range(len(texts)), key=lambda at: len(texts[at])), size
    ):
        # Padding on the right needs no mask, since no token sees a later one.
        longest = len(texts[batch[-1]])
        padded = [texts[at] + [0] * (longest - len(texts[at])) for at in batch]
        for at, stream in zip(
            batch, library.streams(torch.tensor(padded)), strict=True
        ):
            found[at] = stream[len(texts[at]) - 1].clone()
    return torch.stack([found[at] for at in range(len(texts))])


@torch.no_grad()
def sweep(library: Library, texts: list[list[int]], size: int) -> torch.Tensor:
    """The second text's logits, with each layer and position of the first patched into it in turn."""
    clean, corrupt = texts
    source = library.streams(torch.tensor([clean]))[0]
    patches = [
        (layer, at) for layer in range(source.shape[1]) for at in range(len(clean))
    ]
    return torch.cat(
        [
            library.patched(torch.tensor([corrupt] * len(batch)), batch, source)
            for batch in batches(patches, size)
        ]
    )
