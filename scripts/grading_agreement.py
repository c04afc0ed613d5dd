"""Measures the grading rules of truthpath-data against labels given without seeing a grade.

Usage: grading_agreement.py QUESTIONS ROUND                 prints 50 replies a dataset to label
       grading_agreement.py QUESTIONS ROUND RECORDS LABELS  compares the rules with the labels

QUESTIONS is a run's tables/questions.parquet. Each ROUND, from 0, is a new sample of it.
RECORDS is the built example: cargo build -p truthpath-data --example records
LABELS has a reply's key and 1 or 0 on each line. grading_labels.tsv is model-labelled.
"""

import hashlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.metrics import cohen_kappa_score

PER_DATASET = 50
RULES = ["words", "exact", "substring"]


def key(question: str, reply: str) -> str:
    return hashlib.sha256(f"{question}\n{reply}".encode()).hexdigest()[:12]


def sample(path: str, round_number: int) -> list[dict[str, Any]]:
    """In the order of their keys, which is as good as random and needs no generator."""
    table = pd.read_parquet(path, columns=["dataset", "question", "answers", "reply"])
    table = table[table.reply.str.strip() != ""]
    table["id"] = list(map(key, table.question, table.reply))
    table = table.sort_values(["dataset", "id"])
    chosen = table[table.groupby("dataset").cumcount() // PER_DATASET == round_number]
    return list(json.loads(chosen.to_json(orient="records")))


def grades(program: str, rows: list[dict[str, Any]]) -> pd.DataFrame:
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump(rows, file)
        file.flush()
        command = [program, file.name, "--marks"]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    return pd.DataFrame(map(json.loads, output.splitlines()))


def main() -> None:
    rows = sample(sys.argv[1], int(sys.argv[2]))
    if len(sys.argv) == 3:
        for row in rows:
            print(json.dumps(row, ensure_ascii=False))
        return
    table = grades(sys.argv[3], rows)
    labels = dict(line.split() for line in Path(sys.argv[4]).read_text().splitlines())
    right = pd.Series([labels[reply] == "1" for reply in table["id"]])
    print(f"{len(right)} replies, {right.sum()} labelled correct")
    for rule in RULES:
        graded = table[rule]
        print(
            f"{rule}: agrees on {(graded == right).sum()},"
            f" kappa {cohen_kappa_score(graded, right):.2f},"
            f" passes {(graded & ~right).sum()} wrong replies,"
            f" fails {(~graded & right).sum()} correct ones"
        )


if __name__ == "__main__":
    main()
