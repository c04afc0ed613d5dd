"""The AUROC of saved detectors on the replies that they held out, beside the least token probability.

    python scripts/held_out_auroc.py RUN MODEL DETECTOR...

Each detector comes from `truthpath train --run RUN --model MODEL`, so all hold out the same replies.
Each dataset is measured by itself, since telling them apart would count as skill. Needs pyarrow.
Train them with --keep-texts.
"""

import json
import sys
from pathlib import Path
from statistics import mean

import pyarrow.parquet as pq


def auroc(scored: list[tuple[float, bool]]) -> float:
    right = [score for score, correct in scored if correct]
    wrong = [score for score, correct in scored if not correct]
    return 100 * mean((a > b) + (a == b) / 2 for a in right for b in wrong)


def main() -> None:
    run, model, *detectors = sys.argv[1:]
    answers = {
        (row["id"], row["question"]): (path.parts[-3], row["token_log_probs"])
        for path in Path(run, "chunks", model).glob("*/[0-9]*/answers.parquet")
        for row in pq.read_table(path).to_pylist()
    }
    found: dict[str, dict[str, list[tuple[float, bool]]]] = {}
    for detector in detectors:
        own = found[detector] = {}
        least = found["least token probability"] = {}
        for line in Path(detector, "held_out.jsonl").read_text().splitlines():
            row = json.loads(line)
            dataset, log_probs = answers[row["id"], row["question"]]
            own.setdefault(dataset, []).append((row["p_correct"], row["correct"]))
            least.setdefault(dataset, []).append((min(log_probs), row["correct"]))
    for name, datasets in found.items():
        values = {dataset: auroc(rows) for dataset, rows in sorted(datasets.items())}
        each = ", ".join(f"{dataset} {value:.1f}" for dataset, value in values.items())
        replies = sum(map(len, datasets.values()))
        print(f"{name}: mean {mean(values.values()):.1f} on {replies} replies ({each})")


if __name__ == "__main__":
    main()
