"""Measures the grading rules of truthpath-data against people's judgements in EVOUNA.

Usage: grading_agreement.py RECORDS EVOUNA HALF
RECORDS is the built example: cargo build -p truthpath-data --example records
EVOUNA is gzipped JSON Lines with `question`, `answers`, `reply`, `judged_correct`
and an `id` that ends in the system that wrote the reply, as `NQ-0-chatgpt` does.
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
from numpy.typing import NDArray
from sklearn.metrics import cohen_kappa_score

HALVES = ["tuning", "held-out"]
RULES = ["overlap", "words", "substring", "exact"]


def half(question: str) -> str:
    return HALVES[hashlib.sha256(question.encode()).digest()[0] % 2]


def grades(program: str, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The rules never see the judgement."""
    with tempfile.NamedTemporaryFile("w") as file:
        for row in rows:
            shown = {key: row[key] for key in ("question", "answers", "reply")}
            print(json.dumps(shown), file=file)
        file.flush()
        command = [program, file.name, "--marks"]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    graded = [json.loads(line) for line in output.splitlines()]
    assert len(graded) == len(rows), "the reader dropped rows"
    return graded


def interval(agrees: NDArray[np.bool_], questions: NDArray[np.intp]) -> str:
    """A 95% bootstrap over questions, since a question's replies are alike."""
    sums, counts = np.bincount(questions, agrees), np.bincount(questions)
    draws = np.random.default_rng(0).integers(len(sums), size=(1000, len(sums)))
    shares = sums[draws].sum(axis=1) / counts[draws].sum(axis=1)
    low, high = np.quantile(shares, [0.025, 0.975])
    return f"{low:.1%} to {high:.1%}"


def main() -> None:
    program, path, wanted = sys.argv[1:]
    if wanted not in HALVES:
        sys.exit(f"HALF must be {' or '.join(HALVES)}")
    with gzip.open(path, "rt") as file:
        rows = [row for row in map(json.loads, file) if half(row["question"]) == wanted]
    lines = grades(program, rows)
    right = np.array([row["judged_correct"] for row in rows])
    systems = np.array([row["id"].rsplit("-", 1)[-1] for row in rows])
    _, questions = np.unique([row["question"] for row in rows], return_inverse=True)
    print(
        f"{len(rows)} replies to {questions.max() + 1} questions,"
        f" {right.sum()} judged correct"
    )
    for rule in RULES:
        graded = np.array([line.get(rule, False) for line in lines])
        agrees = graded == right
        print(
            f"{rule}: agrees on {agrees.mean():.1%} ({interval(agrees, questions)}),"
            f" kappa {cohen_kappa_score(graded, right):.2f},"
            f" fails {(~graded)[right].mean():.1%} of correct replies,"
            f" passes {graded[~right].mean():.1%} of wrong ones"
        )
        for system in np.unique(systems):
            print(f"  {system}: {agrees[systems == system].mean():.1%}")


if __name__ == "__main__":
    main()
