"""Measures the grading rules of truthpath-data against people's judgements in EVOUNA.

Usage: grading_agreement.py RECORDS EVOUNA HALF
RECORDS is the built example: cargo build -p truthpath-data --example records
EVOUNA is gzipped JSON Lines with `question`, `answers`, `reply` and `judged_correct`.
HALF is `tuning` or `held-out`. Look only at the first while you change a rule.
"""

import gzip
import hashlib
import json
import subprocess
import sys
import tempfile
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import cohen_kappa_score

HALVES = ["tuning", "held-out"]
RULES = ["overlap", "words", "substring", "exact"]


def half(question: str) -> str:
    return HALVES[hashlib.sha256(question.encode()).digest()[0] % 2]


def grades(program: str, rows: list[dict[str, Any]]) -> pd.DataFrame:
    """The rules never see the judgement."""
    with tempfile.NamedTemporaryFile("w") as file:
        for row in rows:
            shown = {key: row[key] for key in ("question", "answers", "reply")}
            print(json.dumps(shown), file=file)
        file.flush()
        command = [program, file.name, "--marks"]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    table = pd.DataFrame(map(json.loads, output.splitlines()))
    assert len(table) == len(rows), "the reader dropped rows"
    return table


def interval(agrees: pd.Series, questions: pd.Series) -> str:
    """A 95% bootstrap over questions, since a question's replies are alike."""
    groups = agrees.groupby(questions).agg(["sum", "count"]).to_numpy()
    draws = np.random.default_rng(0).integers(len(groups), size=(1000, len(groups)))
    totals = groups[draws].sum(axis=1)
    low, high = np.quantile(totals[:, 0] / totals[:, 1], [0.025, 0.975])
    return f"{low:.1%} to {high:.1%}"


def main() -> None:
    program, path, wanted = sys.argv[1:]
    with gzip.open(path, "rt") as file:
        rows = [row for row in map(json.loads, file) if half(row["question"]) == wanted]
    table = grades(program, rows)
    right = pd.Series([row["judged_correct"] for row in rows])
    print(
        f"{len(rows)} replies to {table.question.nunique()} questions,"
        f" {right.sum()} judged correct"
    )
    for rule in RULES:
        graded = table[rule].eq(True)
        agrees = graded == right
        print(
            f"{rule}: agrees on {agrees.mean():.1%} ({interval(agrees, table.question)}),"
            f" kappa {cohen_kappa_score(graded, right):.2f},"
            f" fails {(~graded)[right].mean():.1%} of correct replies,"
            f" passes {graded[~right].mean():.1%} of wrong ones"
        )


if __name__ == "__main__":
    main()
