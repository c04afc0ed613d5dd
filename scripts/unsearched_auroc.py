"""The detectors' AUROC on the questions that had no part in choosing the default recipe.

    python scripts/unsearched_auroc.py RUN

RUN holds the `detection` experiment on the four benchmarks. Needs pandas and pyarrow, `truthpath` on
the path, and TRUTHPATH_DATA_DIR set as it was for the run.
"""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd

# The samples of docs/detectors.md, "How the default was chosen", as (limit, seed).
SEARCHED = {
    "popqa": [(700, 0)],
    "triviaqa": [(700, 0), (500, 7)],
    "hotpotqa": [(700, 0)],
    "nq": [(700, 0)],
}
METHODS = ["literature_probe", "probe", "ensemble"]


def searched_ids(dataset: str) -> set[str]:
    ids: set[str] = set()
    for limit, seed in SEARCHED[dataset]:
        command = ["truthpath", "data", dataset, f"--limit={limit}", f"--seed={seed}"]
        output = subprocess.run(command, capture_output=True, check=True).stdout
        ids.update(json.loads(line)["id"] for line in output.splitlines())
    return ids


def auroc(rows: pd.DataFrame) -> float:
    """From the rank sum of the correct replies."""
    right, wrong = rows.correct.sum(), (~rows.correct).sum()
    ranks = rows.p_correct.rank()[rows.correct].sum()
    return float((ranks - right * (right + 1) / 2) / (right * wrong))


def main() -> None:
    found = {}
    for path in sorted(
        Path(sys.argv[1]).glob("results/*/*/detection/held_out.parquet")
    ):
        dataset, rows = path.parts[-3], pd.read_parquet(path)
        rows = rows[rows.method.isin(METHODS) & ~rows.id.isin(searched_ids(dataset))]
        by_fold = rows.groupby(["method", "fold"])[["correct", "p_correct"]].apply(
            auroc
        )
        means = 100 * by_fold.groupby("method").mean()
        found[dataset] = {"questions": rows.id.nunique(), **means[METHODS]}
    table = pd.DataFrame(found).T
    table.loc["mean"] = table.mean()
    print(table.round(1).to_string())


if __name__ == "__main__":
    main()
