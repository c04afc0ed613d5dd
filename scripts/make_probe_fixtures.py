"""Writes the scikit-learn and SciPy values that truthpath-probe's tests compare with.

Run it from anywhere: python scripts/make_probe_fixtures.py
"""

import itertools
import json
from pathlib import Path
from typing import Any

import numpy as np
import scipy
import sklearn
from numpy.typing import NDArray
from scipy.stats import binomtest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import cohen_kappa_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

ROOT = Path(__file__).resolve().parent.parent
OUT = ROOT / "crates/truthpath-probe/tests/fixtures/scikit_learn.json"
STRENGTHS = [10 ** (half / 2) for half in range(-8, 3)]

Floats = NDArray[np.float64]
Labels = NDArray[np.bool_]
Groups = NDArray[np.int64]
Json = dict[str, Any]


def activations(
    rng: np.random.Generator, rows: int, columns: int
) -> tuple[Floats, Labels]:
    """Correlated features of unequal scale, one far from zero and one constant."""
    labels = rng.permutation(np.arange(rows) % 3 == 0)
    factors = rng.normal(size=(rows, columns))
    factors[:, 1:4] += 0.9 * labels[:, None]
    mixing = rng.normal(size=(columns, columns)) / np.arange(1, columns + 1)[:, None]
    x = factors @ mixing * np.exp(rng.normal(size=columns))
    x[:, 0] += 300
    x[:, 1] = 2.5
    # Sixty-fourths are short in JSON and exact in f32.
    return np.round(x * 64) / 64, labels


def pipeline(strength: float, standardise: bool, balanced: bool) -> Pipeline:
    """Newton's method in f64, so that the stored values are the optimum itself."""
    model = LogisticRegression(
        C=strength,
        class_weight="balanced" if balanced else None,
        solver="newton-cholesky",
        tol=1e-11,
    )
    return Pipeline([("scale", StandardScaler(with_std=standardise)), ("model", model)])


def rounded(values: Floats) -> list[float]:
    return [float(f"{value:.7g}") for value in values]


def fixed_fit(
    x: Floats, labels: Labels, strength: float, standardise: bool, balanced: bool
) -> Json:
    fitted = pipeline(strength, standardise, balanced).fit(x, labels)
    scale = fitted["scale"].scale_ if standardise else 1.0
    return {
        "strength": strength,
        "standardise": standardise,
        "balanced": balanced,
        "weights": rounded(fitted["model"].coef_[0] / scale),
        "probabilities": rounded(fitted.predict_proba(x)[:, 1]),
    }


def tuned(x: Floats, labels: Labels, groups: Groups) -> GridSearchCV:
    search = GridSearchCV(
        pipeline(1.0, standardise=True, balanced=False),
        {"model__C": STRENGTHS},
        scoring="neg_log_loss",
        cv=LeaveOneGroupOut(),
    )
    return search.fit(x, labels, groups=groups)


def nested(x: Floats, labels: Labels, count: int) -> Json:
    """With as many groups as folds, any grouped split leaves out one group at a time."""
    groups = np.arange(len(labels), dtype=np.int64) % count
    probabilities = np.zeros(len(labels))
    strengths, aurocs = [], []
    for train, test in LeaveOneGroupOut().split(x, labels, groups):
        search = tuned(x[train], labels[train], groups[train])
        probabilities[test] = search.predict_proba(x[test])[:, 1]
        strengths.append(search.best_params_["model__C"])
        aurocs.append(roc_auc_score(labels[test], probabilities[test]))
    return {
        "groups": count,
        "strengths": strengths,
        "strength_on_all_rows": tuned(x, labels, groups).best_params_["model__C"],
        "probabilities": rounded(probabilities),
        "fold_auroc": np.mean(aurocs),
    }


def dataset(rng: np.random.Generator, rows: int, columns: int) -> Json:
    x, labels = activations(rng, rows, columns)
    settings = itertools.product([0.01, 1.0], [True, False], [False, True])
    return {
        "columns": columns,
        "values": x.ravel().tolist(),
        "labels": labels.tolist(),
        "fits": [fixed_fit(x, labels, *setting) for setting in settings],
        "nested": [nested(x, labels, count) for count in (3, 5)],
    }


def ranking(rng: np.random.Generator, decimals: int) -> Json:
    """Rounding the scores makes ties."""
    labels = rng.random(50) < 0.3
    scores = np.round(rng.normal(size=50) + labels, decimals)
    return {
        "scores": scores.tolist(),
        "labels": labels.tolist(),
        "auroc": roc_auc_score(labels, scores),
        "kappa_of_positive_scores": cohen_kappa_score(labels, scores > 0),
    }


def wilson(successes: int, n: int) -> Json:
    interval = binomtest(successes, n).proportion_ci(method="wilson")
    return {"successes": successes, "n": n, "low": interval.low, "high": interval.high}


def main() -> None:
    rng = np.random.default_rng(0)
    shares = [(0, 10), (1, 1), (3, 10), (10, 10), (142, 1494)]
    fixture = {
        "made_with": f"scikit-learn {sklearn.__version__}, SciPy {scipy.__version__}",
        "strengths": STRENGTHS,
        "datasets": [dataset(rng, 150, 19), dataset(rng, 75, 90)],
        "rankings": [ranking(rng, decimals) for decimals in (0, 1, 6)],
        "intervals": [wilson(*share) for share in shares],
    }
    OUT.write_text(json.dumps(fixture, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
