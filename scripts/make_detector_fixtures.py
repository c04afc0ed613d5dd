"""Stores what scikit-learn and PyTorch compute, for the tests of the detectors.

Run it from anywhere: python scripts/make_detector_fixtures.py
"""

import json
from pathlib import Path
from typing import Any

import make_activation_fixtures as decoder
import numpy as np
import torch
from make_probe_fixtures import Floats, Labels, activations, pipeline, rounded
from sklearn import metrics
from sklearn.calibration import _SigmoidCalibration, calibration_curve
from transformers import AttentionInterface
from transformers.masking_utils import AttentionMaskInterface, eager_mask

CRATES = Path(__file__).resolve().parent.parent / "crates"
Json = dict[str, Any]


def ranking(scores: Floats, labels: Labels) -> Json:
    calibrated = rounded(_SigmoidCalibration().fit(scores, labels).predict(scores))
    observed, predicted = calibration_curve(labels, calibrated, n_bins=10)
    weights = np.arange(len(labels)) % 3
    drawn = np.repeat(labels, weights), np.repeat(calibrated, weights)
    counts = np.histogram(drawn[1], bins=10, range=(0, 1))[0]
    distances = abs(np.subtract(*calibration_curve(*drawn, n_bins=10)))

    def area(truth: Labels, order: Floats) -> float:
        folds = [slice(0, None, 2), slice(1, None, 2)]
        areas = [
            metrics.average_precision_score(
                truth[f], order[f], sample_weight=weights[f]
            )
            for f in folds
        ]
        return float(np.mean(areas))

    false_alarms, recall, thresholds = metrics.roc_curve(
        labels, scores, drop_intermediate=False
    )
    precision = metrics.precision_recall_curve(labels, scores)[0]
    return {
        "scores": scores.tolist(),
        "labels": labels.tolist(),
        "calibrated": calibrated,
        "weights": weights.tolist(),
        "average_precision": [area(~labels, -scores), area(labels, scores)],
        "brier": metrics.brier_score_loss(*drawn),
        "calibration_error": np.average(distances, weights=counts[counts > 0]),
        "bin_predicted": rounded(predicted),
        "bin_observed": rounded(observed),
        "thresholds": thresholds[1:].tolist(),
        "precision": rounded(precision[-2::-1]),
        "recall": rounded(recall[1:]),
        "false_positive_rate": rounded(false_alarms[1:]),
    }


def rankings(rng: np.random.Generator) -> list[Json]:
    """Distinct scores far from zero, tied scores, and classes that do not overlap."""
    labels = rng.random(60) < 0.3
    noise = rng.normal(size=60)
    cases: list[Any] = [
        np.round(20 + 3 * noise + 4 * labels, 3),
        np.round(noise + labels) + 0.0,
        np.round(noise + 9 * labels, 2),
    ]
    return [ranking(scores, labels) for scores in cases]


def nested(rng: np.random.Generator) -> Json:
    """Group 0 is held out; each other group is scored by a fit that saw neither."""
    x, labels = activations(rng, 100, 6)
    groups = np.arange(100) % 5

    def logits(strength: float, among: Labels) -> Floats:
        found = np.zeros(len(labels))
        for group in range(5):
            rows = among & (groups != 0) & (groups != group)
            fitted = pipeline(strength, True, False).fit(x[rows], labels[rows])
            found[groups == group] = fitted.decision_function(x[groups == group])
        return found

    def fit(strengths: list[float], among: Labels | None) -> Json:
        marked = np.ones(100, dtype=bool) if among is None else among
        signs = np.where(labels, -1, 1)
        best = min(
            (logits(strength, marked) for strength in strengths),
            key=lambda z: np.logaddexp(0, signs * z)[marked & (groups != 0)].sum(),
        )
        return {
            "strengths": strengths,
            "among": None if among is None else among.tolist(),
            "logits": rounded(best),
        }

    return {
        "columns": 6,
        "values": x.ravel().tolist(),
        "labels": labels.tolist(),
        "groups": groups.tolist(),
        "fits": [
            fit([1.0], None),
            fit([0.001, 0.03, 1.0], None),
            fit([0.1], (groups != 3) & (rng.random(100) < 0.8)),
        ],
    }


def reweighting() -> Json:
    """The gradient of a probe's weighted log-loss with respect to both alphas."""
    AttentionInterface.register("edited", decoder.attention)
    AttentionMaskInterface.register("edited", eager_mask)
    torch.manual_seed(0)
    model = decoder.load(decoder.CHECKPOINTS / "llama")
    model.set_attn_implementation("edited")
    alpha = torch.tensor([[0.4, 0.0, 0.9], [0.1, 0.6, 0.3]], requires_grad=True)
    weights, bias = 0.3 * torch.randn(model.config.hidden_size), -0.2
    rows, loss = [], torch.zeros(())
    for length, keys, answer, gate, correct, share in [
        (12, [3, 4, 8], [12, 13, 14], 0.8, True, 0.5),
        (20, [15], [22, 23], 0.1, False, 0.3),
        (9, [1, 6], [9], 0.5, False, 0.2),
    ]:
        tokens = torch.randint(model.config.vocab_size, (length + 5,)).tolist()
        edit = decoder.Edit(
            decoder.edges_to(keys, len(tokens), first_query=answer[0]),
            factors=1 + gate * alpha[0] - (1 - gate) * alpha[1],
        )
        logit = decoder.activations(model, tokens, edit)[answer[-1], 1, 2] @ weights
        loss = loss + share * torch.nn.functional.binary_cross_entropy_with_logits(
            logit + bias, torch.tensor(float(correct))
        )
        rows.append(
            {
                "prompt": tokens[:length],
                "reply": tokens[length:],
                "keys": keys,
                "answer": answer,
                "gate": gate,
                "correct": correct,
                "share": share,
                "logit": logit.item() + bias,
            }
        )
    (gradient,) = torch.autograd.grad(loss, alpha)
    return {
        "alpha": alpha.tolist(),
        "weights": weights.tolist(),
        "bias": bias,
        "rows": rows,
        "gradient": gradient.tolist(),
    }


def store(path: Path, value: Json) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value, separators=(",", ":")) + "\n")


def main() -> None:
    rng = np.random.default_rng(0)
    store(
        CRATES / "truthpath-probe/tests/fixtures/detection.json",
        {"rankings": rankings(rng), "nested": nested(rng)},
    )
    store(CRATES / "truthpath/tests/fixtures/reweighting.json", reweighting())


if __name__ == "__main__":
    main()
