"""Measures a span detector on marked replies that it was not trained on, with scikit-learn.

SCORES is what `truthpath detect --tokens` gives for the rows of MARKED. The 95% intervals come from
resampling passages.
Usage: python scripts/span_auroc.py MARKED SCORES
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

RESAMPLES = 200

Row = dict[str, Any]
# Its first column is the number of a passage.
Table = NDArray[np.float64]


def read(path: str) -> list[Row]:
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def characters(spans: list[Row]) -> set[int]:
    return {at for span in spans for at in range(span["start"], span["end"])}


def auroc(table: Table, weights: Table) -> float:
    return float(roc_auc_score(table[:, 1], table[:, 2], sample_weight=weights))


def f1(table: Table, weights: Table) -> float:
    both, each = weights @ table[:, 1:]
    return float(2 * both / each)


def show(title: str, table: Table, measure: Callable[[Table, Table], float]) -> None:
    passages = table[:, 0].astype(int)
    count = passages.max() + 1
    draws = np.random.default_rng(0).multinomial(count, [1 / count] * count, RESAMPLES)
    low, high = np.quantile(
        [measure(table, draw[passages]) for draw in draws], [0.025, 0.975]
    )
    print(f"{title}: {measure(table, np.ones(len(table))):.3f} ({low:.3f}, {high:.3f})")


def main() -> None:
    passages: dict[str, int] = {}
    parts: dict[str, list[tuple[int, bool, float]]] = {"tokens": [], "spans": []}
    replies, overlaps = [], []
    for row, line in zip(read(sys.argv[1]), read(sys.argv[2]), strict=True):
        passage = passages.setdefault(row["context"], len(passages))
        marked = characters(row["spans"])
        for kind, table in parts.items():
            table.extend(
                (passage, not marked & characters([part]), part["p_correct"])
                for part in line[kind]
            )
        replies.append((passage, not marked, line["p_correct"]))
        flagged = characters([span for span in line["spans"] if span["flagged"]])
        overlaps.append((passage, len(marked & flagged), len(marked) + len(flagged)))
    show("AUROC of tokens", np.array(parts["tokens"]), auroc)
    show("AUROC of sentences", np.array(parts["spans"]), auroc)
    show("AUROC of replies", np.array(replies), auroc)
    show("F1 of the flagged sentences' characters", np.array(overlaps), f1)


if __name__ == "__main__":
    main()
