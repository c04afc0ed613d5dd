"""Times batched transformers in bf16 on the work of `truthpath bench --shape S --prompt plain`."""

import argparse
import json
import time
from collections.abc import Callable
from functools import partial

import torch
from extraction import Baseline, Question
from transformers import AutoModelForCausalLM, LlamaConfig

# Layers, width, MLP width, and whether the embeddings are tied.
SHAPES = {
    "llama-3.2-1b": (16, 2048, 8192, True),
    "llama-3-8b": (32, 4096, 14336, False),
}
VOCABULARY = 128_256


class Scripted(Baseline):
    """Random weights never end a reply, so each ends at the length that truthpath's bench gives it."""

    def generate(self, questions: list[Question], limit: int) -> list[list[int]]:
        lengths = [len(question.reply) for question in questions]
        wanted = torch.tensor(lengths, device=self.model.device)
        # The token after a reply stands for its line end.
        rows = self.continued(questions, limit, lambda new: new.shape[1] > wanted)
        return [row[:length] for row, length in zip(rows, lengths, strict=True)]


def question(row: int) -> Question:
    """The lengths in `tools/bench/synthetic.rs`."""
    own = [(row + 7919 * at) % VOCABULARY for at in range(12 + row * 7 % 19)]
    prompt, reply = [0, 1, 2, *own], [0] * (1 + row * 5 % 24)
    last = len(prompt) - 1
    return Question("", prompt, list(range(4, last - 2, 2)), reply, last + len(reply))


def seconds(work: Callable[[], object], device: str) -> float:
    def wait() -> None:
        if device != "cpu":
            torch.cuda.synchronize(device)

    wait()
    started = time.perf_counter()
    work()
    wait()
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--layers", type=int)
    parser.add_argument("--questions", type=int, default=2048)
    parser.add_argument(
        "--batch-sizes", type=int, nargs="+", default=[128, 256, 512, 1024]
    )
    args = parser.parse_args()
    layers, width, ffn, tied = SHAPES[args.shape]
    config = LlamaConfig(
        num_hidden_layers=args.layers or layers,
        hidden_size=width,
        intermediate_size=ffn,
        num_attention_heads=32,
        num_key_value_heads=8,
        vocab_size=VOCABULARY,
        tie_word_embeddings=tied,
        eos_token_id=None,
    )
    with torch.device(args.device):
        baseline = Scripted(
            AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
        )

    questions = [question(row) for row in range(args.questions)]
    rates = {}
    for size in args.batch_sizes:
        try:
            baseline.extract(questions[:size], size, 48)
            work = partial(baseline.extract, questions, size, 48)
            rates[size] = len(questions) / seconds(work, args.device)
        except torch.OutOfMemoryError:
            break
    best = max(rates, key=lambda size: rates[size])

    side = 256 if args.device == "cpu" else 8192
    x = torch.randn(side, side, device=args.device, dtype=torch.bfloat16)
    product = min(
        seconds(lambda: [x @ x.T for _ in range(8)], args.device) for _ in range(10)
    )
    found = {
        "questions_per_second": rates[best],
        "batch_size": best,
        "matmul_flops_per_second": 8 * 2 * side**3 / product,
    }
    print(json.dumps(found))


if __name__ == "__main__":
    main()
