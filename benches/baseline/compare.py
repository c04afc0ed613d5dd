"""Times truthpath, transformers, nnsight, TransformerLens, llama.cpp and scikit-learn in turn, on the CPU.

`cargo xtask bench --compare` builds the programs and starts this script.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any, TypeVar

import libraries
import numpy as np
import prefill
import probes
import pyarrow.parquet as pq
import torch
from extraction import Baseline, Question
from transformers import AutoTokenizer

T = TypeVar("T")
PARTS = [
    "short",
    "plain",
    "shape",
    "prefill",
    "capture",
    "detect",
    "probes",
    "libraries",
]
MAX_NEW_TOKENS = {"short": 16, "plain": 48}
# Two sound f32 programs may break a near tie differently, but hardly ever.
LEAST_AGREEMENT = 0.95
PRECISIONS = {"f32": torch.float32, "bf16": torch.bfloat16}
RATE = "questions_per_second"
TRIAL_QUESTIONS = 2
TRAINING_QUESTIONS = 100
SWEEP_TOKENS = 10
LIBRARY_BATCHES = {"read": [4, 8, 16, 32], "sweep": [32, 64, 160, 320]}


def timed(work: Callable[[], T]) -> tuple[float, T]:
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def report(what: str, ratios: list[float], detail: str) -> None:
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    print(f"| {what} | {median(ratios):.2f} | {spread} | {detail} |", flush=True)


def report_pair(what: str, ours: list[float], theirs: list[float], unit: str) -> None:
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    report(what, ratios, f"{median(ours):.4g} and {median(theirs):.4g} {unit}")


def run(*command: object) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr.strip())
    return done.stdout


def output_of(*command: object) -> dict[str, Any]:
    return dict(json.loads(run(*command)))


@torch.inference_mode()
def best_matmul_rate() -> float:
    """PyTorch's best FLOP/s over square products and the shapes of the models' layers."""
    best = 0.0
    shapes = [(2048, 2048, 2048), (1024, 960, 5120), (1024, 2048, 8192)]
    for rows, inputs, outputs in shapes:
        x, out = torch.randn(rows, inputs), torch.empty(rows, outputs)
        for weights in torch.randn(inputs, outputs), torch.randn(outputs, inputs).T:
            product = partial(torch.mm, x, weights, out=out)
            seconds = min(timed(product)[0] for _ in range(3))
            best = max(best, 2 * rows * inputs * outputs / seconds)
    return best


@dataclass
class Comparison:
    args: argparse.Namespace
    folder: Path

    def bench(self, *flags: object) -> dict[str, Any]:
        return output_of(self.args.truthpath, "bench", "--json", "--device=cpu", *flags)

    def ours(
        self, prompt: str, *flags: object
    ) -> tuple[dict[str, Any], list[Question]]:
        args, path = self.args, self.folder / "answers.parquet"
        found = self.bench(
            *("--model", args.model, "--data", args.data, "--prompt", prompt),
            *("--limit", args.questions, "--answers", path, *flags),
        )
        return found, [
            Question(
                row["question"],
                row["prompt_tokens"],
                row["key_positions"],
                row["reply_tokens"],
                row["answer_positions"][-1],
            )
            for row in pq.read_table(path).to_pylist()
            if row["left_out"] is None
        ]

    def timer(self, task: str, **job: object) -> dict[str, Any]:
        path = self.folder / "job.json"
        path.write_text(json.dumps(job))
        return output_of(self.args.timer, task, path)

    def extraction(self, prompt: str) -> None:
        baselines = {
            name: Baseline.pretrained(self.args.model, dtype)
            for name, dtype in PRECISIONS.items()
        }

        def theirs(questions: list[Question], dtype: str, size: int) -> float:
            extract = baselines[dtype].extract
            work = partial(extract, questions, size, MAX_NEW_TOKENS[prompt])
            seconds, replies = timed(work)
            same = sum(replies[i] == q.reply for i, q in enumerate(questions))
            say(
                f"{prompt}, {dtype}, batches of {size}: {len(questions) / seconds:.2f} questions/s; "
                f"{same} of {len(questions)} replies equal truthpath's"
            )
            if dtype == "f32" and same < LEAST_AGREEMENT * len(questions):
                sys.exit("error: the replies differ, so the times cannot be compared")
            return len(questions) / seconds

        # The first round tries every precision and batch size, and the others keep its best.
        dtypes, sizes = list(PRECISIONS), self.args.batch_sizes
        runs: dict[str, list[dict[str, Any]]] = {"int16": [], "f32": []}
        batched, products = [], []
        for _ in range(self.args.rounds):
            for dtype, own in runs.items():
                found, questions = self.ours(prompt, "--dtype", dtype)
                say(f"{prompt}, truthpath in {dtype}: {found[RATE]:.2f} questions/s")
                own.append(found)
            products.append(best_matmul_rate())
            if len(dtypes) > 1:
                # The slower can be so by ten times, so a few questions decide. They also warm up.
                few = questions[:TRIAL_QUESTIONS]
                dtypes = [max(dtypes, key=lambda one: theirs(few, one, len(few)))]
            rate, size = max(
                (theirs(questions, dtypes[0], size), size) for size in sizes
            )
            batched.append(rate)
            sizes = [size]

        rates = {dtype: [found[RATE] for found in own] for dtype, own in runs.items()}
        peer = f"transformers ({dtypes[0]}, batches of {sizes[0]})"
        for what, first, second in [
            (f"int16 over {peer}", rates["int16"], batched),
            (f"f32 over {peer}", rates["f32"], batched),
            ("int16 over f32", rates["int16"], rates["f32"]),
        ]:
            report_pair(f"Extraction, `{prompt}`, {what}", first, second, "questions/s")
        exact, rounded = (
            [found["peak_memory"] / 1e6 for found in runs[dtype]]
            for dtype in ("f32", "int16")
        )
        report_pair(f"Peak memory, `{prompt}`, int16 over f32", rounded, exact, "MB")
        report_flops(f"`{prompt}` in f32", runs["f32"], products)

    def shape(self) -> None:
        runs, products = [], []
        for _ in range(self.args.rounds):
            flags = ("--shape", "llama-3.2-1b", "--limit", self.args.questions // 2)
            runs.append(self.bench(*flags, "--dtype", "f32"))
            products.append(best_matmul_rate())
        report_flops("Llama-3.2-1B's shape in f32", runs, products)

    def prefill(self) -> None:
        args, models = self.args, {}
        for name in prefill.FORMATS:
            path = self.folder / f"{name}.gguf"
            vocabulary = prefill.convert(args.model, path, name)
            models[name] = prefill.load(path, args.threads)
        prompts = prefill.prompts(6, vocabulary)
        tokens, ours = len(prompts) * prefill.TOKENS, []
        theirs: dict[str, list[float]] = {name: [] for name in models}
        for _ in range(args.rounds):
            found = self.timer("prefill", model=args.model, prompts=prompts)
            ours.append(tokens / found["seconds"])
            for name, model in models.items():
                prefill.best_logits(model, prompts[:1])
                seconds, logits = timed(partial(prefill.best_logits, model, prompts))
                apart = max(
                    abs(a - b) for a, b in zip(logits, found["logits"], strict=True)
                )
                say(
                    f"llama.cpp, {name}: {tokens / seconds:.0f} tokens/s, logits {apart:.0e} apart"
                )
                if apart > prefill.FORMATS[name]:
                    sys.exit(
                        "error: the logits differ, so the times cannot be compared"
                    )
                theirs[name].append(tokens / seconds)
        for name, rates in theirs.items():
            report_pair(f"Prefill, over llama.cpp ({name})", ours, rates, "tokens/s")

    def over_generating(self, task: str, **job: object) -> list[float]:
        """The task's time over that of generating the same replies alone, each round."""
        questions = self.ours("short")[1][: self.args.questions // 2]
        # A reply that is not cut off is followed by its line end.
        limit = MAX_NEW_TOKENS["short"]
        found = self.timer(
            task,
            model=self.args.model,
            questions=[q.text for q in questions],
            prompts=[(q.prompt, min(len(q.reply) + 1, limit)) for q in questions],
            rounds=2 * self.args.rounds,
            **job,
        )
        return list(found["ratios"])

    def capture(self) -> None:
        ratios = self.over_generating("capture")
        report("Time with capture, over generating alone", ratios, "all sites")

    def detect(self) -> None:
        args, folder = self.args, self.folder / "detector"
        run(
            *(args.truthpath, "train", "--device=cpu", "--model", args.model),
            *("--data", args.data, "--limit", TRAINING_QUESTIONS, "--out", folder),
        )
        ratios = self.over_generating("detect", detector=str(folder))
        report("Time with a detector, over generating alone", ratios, "`ensemble`")

    def probes(self) -> None:
        values, labels = probes.activations(16, 4000, 2048)
        path = self.folder / "features.f32"
        values.tofile(path)
        ours, theirs = [], []
        for _ in range(self.args.rounds):
            found = self.timer(
                "probes",
                features=str(path),
                width=values.shape[2],
                labels=labels.tolist(),
                strength=probes.STRENGTH,
            )
            fit = partial(probes.cross_fit, values, labels, found["folds"])
            seconds, aurocs = timed(fit)
            apart = max(
                abs(a - b) for a, b in zip(aurocs, found["aurocs"], strict=True)
            )
            say(
                f"probes: {found['seconds']:.1f} s and {seconds:.1f} s, AUROC {apart:.0e} apart"
            )
            if apart > 2e-3:
                sys.exit("error: the probes differ, so the times cannot be compared")
            ours.append(found["seconds"])
            theirs.append(seconds)
        report(
            "Probes, 16 × 4,000 × 2,048, over scikit-learn",
            [b / a for a, b in zip(ours, theirs, strict=True)],
            f"{median(ours):.1f} and {median(theirs):.1f} s",
        )

    def libraries(self) -> None:
        args, path = self.args, self.folder / "found.f32"
        rows = run(args.truthpath, "data", args.data, "--limit", 2 * args.questions)
        questions = [json.loads(row)["question"] for row in rows.splitlines()]
        texts = AutoTokenizer.from_pretrained(args.model)(questions).input_ids
        pair = [text[:SWEEP_TOKENS] for text in texts if len(text) >= SWEEP_TOKENS][:2]
        peers: dict[str, libraries.Library] = {
            "nnsight": libraries.Nnsight(args.model),
            "TransformerLens": libraries.TransformerLens(args.model),
        }
        for what, task, given, work in [
            (f"Activations of {len(texts)} texts", "read", texts, libraries.extract),
            (f"A sweep over {SWEEP_TOKENS} tokens", "sweep", pair, libraries.sweep),
        ]:
            sizes = {}
            for name, peer in peers.items():
                libraries.extract(peer, pair, 2)
                tried = {
                    size: timed(partial(work, peer, given, size))[0]
                    for size in LIBRARY_BATCHES[task]
                }
                say(f"{task}, {name}: {tried} s by batch size")
                sizes[name] = min(tried, key=tried.__getitem__)
            seconds: dict[str, list[float]] = {
                name: [] for name in ["int16", "f32", *peers]
            }
            for _ in range(args.rounds):
                for dtype in ["int16", "f32"]:
                    found = self.timer(
                        task, model=args.model, dtype=dtype, texts=given, out=str(path)
                    )
                    seconds[dtype].append(found["seconds"])
                for name, peer in peers.items():
                    taken, theirs = timed(partial(work, peer, given, sizes[name]))
                    ours = torch.from_numpy(np.fromfile(path, np.float32)).reshape(
                        theirs.shape
                    )
                    apart = ((ours - theirs).norm(dim=-1) / theirs.norm(dim=-1)).max()
                    say(f"{task}, {name}: {taken:.1f} s, results {apart:.0e} apart")
                    if not apart < 1e-4:
                        sys.exit(
                            "error: the results differ, so the times cannot be compared"
                        )
                    seconds[name].append(taken)
            for dtype, name in product(["f32", "int16"], peers):
                title = f"{what}, {dtype} over {name} (batches of {sizes[name]})"
                report(
                    title,
                    [b / a for a, b in zip(seconds[dtype], seconds[name], strict=True)],
                    f"{median(seconds[dtype]):.1f} and {median(seconds[name]):.1f} s",
                )


def report_flops(what: str, runs: list[dict[str, Any]], products: list[float]) -> None:
    rates = [found["flops_per_second"] for found in runs]
    report(
        f"Useful FLOP/s, {what}, over PyTorch's best product",
        [a / b for a, b in zip(rates, products, strict=True)],
        f"{median(rates) / 1e9:.0f} and {median(products) / 1e9:.0f} GFLOP/s",
    )


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="cargo xtask bench --compare")
    parser.add_argument("--truthpath", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--timer", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M")
    parser.add_argument(
        "--data", help="default: triviaqa if it can be had, else starter"
    )
    parser.add_argument("--data-dir", help="a folder that holds the benchmarks")
    parser.add_argument("--questions", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[8, 16, 32])
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    args = parser.parse_args()
    if min(args.questions // 2, args.rounds, args.threads, *args.batch_sizes) < 1:
        parser.error("give at least 2 questions, and 1 round, thread and row a batch")
    return args


def default_data(truthpath: str) -> str:
    command = [truthpath, "data", "triviaqa", "--limit", "1"]
    trial = subprocess.run(command, capture_output=True, text=True, check=False)
    if trial.returncode == 0 or "TRUTHPATH_DATA_DIR" in os.environ:
        return "triviaqa"
    say(f"{trial.stderr.strip()}\nGoing on with the starter set.")
    return "starter"


def main() -> None:
    args = arguments()
    torch.set_num_threads(args.threads)
    os.environ.update(RAYON_NUM_THREADS=str(args.threads), TRUTHPATH_DEVICE="cpu")
    if args.data_dir:
        os.environ["TRUTHPATH_DATA_DIR"] = args.data_dir
    args.data = args.data or default_data(args.truthpath)

    print(
        f"{args.model}, {args.questions} questions of {args.data}, "
        f"{args.threads} threads, {args.rounds} rounds\n\n"
        "| What | Median ratio | Range | Medians |\n|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as folder:
        comparison = Comparison(args, Path(folder))
        parts: dict[str, Callable[[], None]] = {
            "short": partial(comparison.extraction, "short"),
            "plain": partial(comparison.extraction, "plain"),
            "shape": comparison.shape,
            "prefill": comparison.prefill,
            "capture": comparison.capture,
            "detect": comparison.detect,
            "probes": comparison.probes,
            "libraries": comparison.libraries,
        }
        for part in args.only:
            parts[part]()


if __name__ == "__main__":
    main()
