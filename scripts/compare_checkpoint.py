"""Does truthpath read a real checkpoint as transformers does?

    python scripts/compare_checkpoint.py MODEL --truthpath PROGRAM

It compares the prompts' tokens, the greedy replies and the activations, in f32 on the CPU, and exits
with 1 if they differ. Needs torch, transformers, safetensors and pyarrow.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from make_token_fixtures import fixed_date
from pyarrow.parquet import read_table
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

QUESTIONS = ["What is the capital of Peru?", "Who wrote “Les Misérables” in 1862?"]
SETTINGS = [("plain", "off"), ("chat", "off"), ("chat", "on")]
REPLY_TOKENS = 10
BOUND = 1e-4


def from_truthpath(
    args: argparse.Namespace, folder: Path, prompt: str, thinking: str
) -> list[dict[str, Any]]:
    """The rows of `answers.parquet`."""
    data, out = folder / "questions.jsonl", folder / f"{prompt}-{thinking}"
    rows = (json.dumps({"question": text, "answer": "Lima"}) for text in QUESTIONS)
    data.write_text("\n".join(rows))
    command = [args.truthpath, "run", "--model", args.model, "--data", data]
    command += ["--out", out, "--prompt", prompt, "--thinking", thinking]
    command += ["--max-new-tokens", str(REPLY_TOKENS), "--device", "cpu"]
    # A shard stops before the probes, which need more questions.
    subprocess.run([*command, "--shard", "0/1"], check=True)
    (chunk,) = out.glob("chunks/*/*/00000")
    answers: list[dict[str, Any]] = read_table(chunk / "answers.parquet").to_pylist()
    return answers


def extracted(
    args: argparse.Namespace, folder: Path, texts: list[list[int]]
) -> torch.Tensor:
    rows, out = folder / "texts.jsonl", folder / "texts.safetensors"
    rows.write_text("\n".join(json.dumps({"tokens": text}) for text in texts))
    command = [args.truthpath, "extract", "--model", args.model, "--input", rows]
    subprocess.run([*command, "--out", out, "--device", "cpu"], check=True)
    return load_file(out)["mlp_out"].clone()


def prompt_tokens(tokenizer: Any, question: str, prompt: str, thinking: str) -> Any:
    if prompt == "plain":
        return tokenizer(f"Q: {question}\nA:").input_ids
    with fixed_date():
        return tokenizer.apply_chat_template(
            [{"role": "user", "content": question}],
            add_generation_prompt=True,
            enable_thinking=thinking == "on",
        ).input_ids


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--truthpath", default="truthpath")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        cases = [
            (setting, answer)
            for setting in SETTINGS
            for answer in from_truthpath(args, Path(folder), *setting)
        ]
        texts = [row["prompt_tokens"] + row["reply_tokens"] for _, row in cases]
        ours = extracted(args, Path(folder), texts)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
    print(f"truthpath's peak memory: {peak / 1e9:.1f} GB")

    tokenizer = AutoTokenizer.from_pretrained(args.model)
    model = AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32)
    found: list[torch.Tensor] = []
    for layer in model.model.layers:
        layer.mlp.register_forward_hook(lambda _m, _i, out: found.append(out[0, -1]))
    agrees = True
    for (setting, answer), text, values in zip(cases, texts, ours, strict=True):
        found.clear()
        reply = answer["reply_tokens"]
        # A reply is greedy if each of its tokens is the best after those before it.
        logits = model(torch.tensor([text]), logits_to_keep=len(reply) + 1).logits
        is_greedy = bool(reply) and logits[0, :-1].argmax(-1).tolist() == reply
        tokens = prompt_tokens(tokenizer, answer["question"], *setting)
        is_same = tokens == answer["prompt_tokens"]
        expected = torch.stack(found)
        error = ((values - expected).norm(dim=-1) / expected.norm(dim=-1)).max().item()
        print(
            f"{setting[0]}, thinking {setting[1]}: {len(tokens)} tokens, equal: {is_same}; "
            f"{tokenizer.decode(reply)!r}, greedy: {is_greedy}; worst layer: {error:.1e}"
        )
        agrees = agrees and is_same and is_greedy and error < BOUND
    sys.exit(not agrees)


if __name__ == "__main__":
    main()
