"""Cross-fitted probes in scikit-learn, and made-up activations to fit them to."""

import os
from collections.abc import Callable

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler

Floats = NDArray[np.float32]
Labels = NDArray[np.bool_]
STRENGTH = 0.01


def activations(layers: int, rows: int, width: int) -> tuple[Floats, Labels]:
    """Direction k has variance 1/k, roughly as in a model; white noise is far easier to fit."""
    rng = np.random.default_rng(0)
    labels = rng.random(rows) < 0.3
    scales = np.arange(1, width + 1, dtype=np.float32)[:, None] ** -0.5
    mixing = rng.standard_normal((width, width), dtype=np.float32) * scales
    values = np.empty((layers, rows, width), dtype=np.float32)
    for layer in range(layers):
        factors = rng.standard_normal((rows, width), dtype=np.float32)
        factors[labels, :40] += 0.3 * (layer + 1) / layers
        values[layer] = factors @ mixing
    return values, labels


def layer_auroc(x: Floats, labels: Labels, folds: NDArray[np.int64]) -> float:
    aurocs = []
    for fold in np.unique(folds):
        test = folds == fold
        scaler = StandardScaler(copy=False)
        model = LogisticRegression(C=STRENGTH, tol=1e-4, max_iter=1000)
        model.fit(scaler.fit_transform(x[~test]), labels[~test])
        scores = model.decision_function(scaler.transform(x[test]))
        aurocs.append(roc_auc_score(labels[test], scores))
    return float(np.mean(aurocs))


def cross_fit(values: Floats, labels: Labels, folds: list[int]) -> list[float]:
    """One layer on each core, which is faster than threads within a fit."""
    task: Callable[..., object] = delayed(layer_auroc)
    jobs = (task(x, labels, np.array(folds)) for x in values)
    return list(Parallel(n_jobs=int(os.environ["RAYON_NUM_THREADS"]))(jobs))
