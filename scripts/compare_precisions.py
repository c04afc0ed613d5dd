"""How far are truthpath's activations from those of transformers in f32?

    python scripts/compare_precisions.py MODEL --truthpath PROGRAM
    python scripts/compare_precisions.py MODEL --device cpu --data nq --questions 100

The distance of transformers' own bf16 from its f32 is printed beside them, as a yardstick.
With --data the texts are real questions and replies, and the greedy replies are compared too.
Needs torch, transformers, safetensors and pyarrow.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

LENGTHS = [2, 7, 16, 17, 33, 64, 130, 300, 700, 2000]


def answers(args: argparse.Namespace, dtype: str) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "answers.parquet")
        command = [args.truthpath, "bench", "--model", args.model, "--data", args.data]
        flags = [f"--limit={args.questions}", f"--answers={out}", f"--dtype={dtype}"]
        subprocess.run([*command, *flags, "--device", args.device], check=True)
        return list(pq.read_table(out).to_pylist())


def from_truthpath(
    args: argparse.Namespace, texts: list[list[int]], dtype: str
) -> torch.Tensor:
    with tempfile.TemporaryDirectory() as folder:
        rows, out = Path(folder, "rows.jsonl"), Path(folder, "out.safetensors")
        rows.write_text("".join(json.dumps({"tokens": text}) + "\n" for text in texts))
        command = [args.truthpath, "extract", "--model", args.model, "--input", rows]
        flags = ["--out", out, "--device", args.device, "--dtype", dtype]
        subprocess.run(command + flags, check=True)
        return load_file(out)["mlp_out"].clone()


@torch.inference_mode()
def from_transformers(
    args: argparse.Namespace, texts: list[list[int]], dtype: torch.dtype
) -> torch.Tensor:
    """The MLP's outputs at the last token: [texts, layers, width]."""
    model = AutoModelForCausalLM.from_pretrained(
        args.model, dtype=dtype, device_map=args.device
    ).model
    found: list[torch.Tensor] = []
    for layer in model.layers:
        layer.mlp.register_forward_hook(lambda _m, _i, out: found.append(out[0, -1]))
    for text in texts:
        model(torch.tensor([text], device=args.device), use_cache=False)
    return torch.stack(found).float().cpu().view(len(texts), len(model.layers), -1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--truthpath", default="truthpath")
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--data", help="a benchmark or a question file")
    parser.add_argument("--questions", type=int, default=100)
    parser.add_argument("--texts", type=int, default=16, help="of those, to compare")
    args = parser.parse_args()
    dtypes = ["f32", "int16" if args.device == "cpu" else "bf16"]
    torch.manual_seed(0)
    texts = [torch.randint(30_000, (length,)).tolist() for length in LENGTHS]
    if args.data:
        exact, rounded = (answers(args, dtype) for dtype in dtypes)
        pairs = zip(exact, rounded, strict=True)
        same = sum(a["reply_tokens"] == b["reply_tokens"] for a, b in pairs)
        print(f"{same} of {len(exact)} replies are the same in {' and '.join(dtypes)}")
        texts = [row["prompt_tokens"] + row["reply_tokens"] for row in exact]
        texts = texts[: args.texts]

    found = {
        f"truthpath in {dtype}": from_truthpath(args, texts, dtype) for dtype in dtypes
    }
    found["transformers in bf16"] = from_transformers(args, texts, torch.bfloat16)
    expected = from_transformers(args, texts, torch.float32)
    for name, values in found.items():
        errors = (values - expected).norm(dim=-1) / expected.norm(dim=-1)
        print(f"{name}: median {errors.median():.1e}, worst {errors.max():.1e}")


if __name__ == "__main__":
    main()
