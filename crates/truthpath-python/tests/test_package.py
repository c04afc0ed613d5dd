import _thread
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import truthpath
from safetensors.numpy import load_file
from truthpath import Ablate, Add, Knockout, Replace

CRATES = Path(__file__).resolve().parents[2]
LLAMA = CRATES / "truthpath-model/tests/fixtures/llama"
STORED = CRATES / "truthpath/tests/fixtures/format-1"
SITES = ["attn_out", "mlp_out", "resid_post"]
TEXTS = ["The capital of Peru is", "Iron is a metal"]


@pytest.fixture(scope="module")
def model():
    return truthpath.Model(LLAMA, device="cpu")


def assert_close(found, expected):
    assert found.shape == expected.shape
    gaps = np.linalg.norm(found - expected, axis=-1)
    assert (gaps < 1e-4 * np.linalg.norm(expected, axis=-1)).all()


def test_reads_and_edits_match_pytorchs_hooks(model):
    stored = load_file(CRATES / "truthpath-extract/tests/fixtures/llama-edits.safetensors")
    prompt, variants = stored["0.prompt"], []
    for case in range(6):
        writes = zip(stored[f"{case}.writes"], stored[f"{case}.vectors"], strict=True)
        edits = [
            [Add, Replace, Ablate][op](vector, layer, SITES[site], "all" if at < 0 else at)
            for (op, site, layer, at), vector in writes
            if at < len(prompt)
        ]
        variants.append([*edits, Knockout(stored[f"{case}.keys"], mode="mask")])
    found = model.activations([prompt] * 6, SITES, positions="all", edits=variants)
    lens = model.logits([prompt] * 6, range(3), [4, -1], edits=variants)
    for case in range(6):
        assert_close(found[case], stored[f"{case}.activations"])
        assert_close(lens[case], stored[f"{case}.lens"])


def test_one_value_leaves_its_axis_out(model):
    whole = model.activations(TEXTS, SITES, positions=[0, -1])
    assert whole.shape == (2, 2, 3, 3, 40)
    assert (model.activations(pd.Series(TEXTS), layers=[2, 0]) == whole[:, 1, 2, [2, 0]]).all()
    assert (model.activations(TEXTS[1], "mlp_out", -1, 0) == whole[1, 0, 1, 2]).all()
    assert model.logits(TEXTS).shape == (2, 445)
    assert model.logits([]).shape == (0, 445)
    assert "".join(model.tokens(TEXTS[0])) == TEXTS[0]


def test_a_whole_stream_replaced_gives_the_other_texts_reply(model):
    first, second = [5, 6, 7], [8, 9, 10]
    source = model.activations([first], layers=0, positions="all")[0]
    patched = model.logits([second], edits=[Replace(source, 0, positions=range(3))])
    assert_close(patched, model.logits([first]))
    plain = model.generate(TEXTS, 6)
    assert model.generate(TEXTS[0], 6) == plain[0]
    assert model.generate(TEXTS, 6, edits=[Replace(source[0], layer=2)]) != plain


def test_faults_are_exceptions_and_a_long_text_can_fail_alone(model):
    for call, words in [
        (lambda: truthpath.Model(LLAMA, dtype="f8"), "f32"),
        (lambda: model.activations(TEXTS, layers=[3]), "no layer 3"),
        (lambda: model.activations(TEXTS, "resid"), "resid_post"),
        (lambda: model.activations(["a", float("nan")]), "text 1 is nan"),
        (lambda: model.logits(TEXTS, edits=[Add([1, 2], 0)]), "has 2 values"),
        (lambda: model.logits(TEXTS, edits=[[]]), "2 texts and 1 lists"),
        (lambda: model.logits(["a", "word " * 3000]), "text 1: it has"),
        (lambda: model.activations(pd.DataFrame({"text": TEXTS})), "one of its columns"),
        (lambda: model.generate({"input_ids": [[5]]}), "one of its columns"),
        (lambda: model.activations([b"text"]), "text 0 is"),
        (lambda: model.activations("\ud83d"), "surrogate"),
        (lambda: model.activations(TEXTS, None), "site is None"),
        (lambda: Knockout([False, False, True]), "whole number"),
        (lambda: Add([1], 0, -1), "one site"),
        (lambda: truthpath.probe(np.ones((2, 3)), ["no", "yes"]), "label 0"),
        (lambda: truthpath.run(modles="llama"), "`modles`"),
    ]:
        with pytest.raises(truthpath.Error, match=words):
            call()
    with pytest.warns(match="text 0: it has"):
        found = model.activations(["word " * 3000, TEXTS[0]], errors="warn")
    assert np.isnan(found[0]).all()
    assert (found[1] == model.activations(TEXTS[0])).all()


def test_other_threads_run_and_ctrl_c_stops_the_work(model, tmp_path):
    expected = model.logits(TEXTS)
    # A job in the background starts with Ctrl-C ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Neither would end for many minutes.
    for work in [
        lambda: model.generate([[n % 400, n // 400] for n in range(20000)], 2000, stop_at_end=False),
        lambda: truthpath.run(
            models=LLAMA,
            data="starter",
            seeds=100,
            experiments="all",
            out=tmp_path / "run",
        ),
    ]:
        timer = threading.Timer(0.5, _thread.interrupt_main)
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            work()
    assert (model.logits(TEXTS) == expected).all()


def test_a_probe_finds_a_planted_direction_and_has_a_flipped_set_backwards():
    rng = np.random.default_rng(0)
    labels, x = np.arange(300) % 2, rng.normal(size=(300, 2, 8))
    x[:, 1, 3] += 6 * labels
    probes = truthpath.probe(x, labels, groups=[f"city {n // 2}" for n in range(300)])
    assert probes.best_index == 1 and probes.auroc[1] > 0.99
    assert probes.low[0] < probes.auroc[0] < probes.high[0] < 0.6
    assert probes.directions[1, 3] > 0.9
    means = x[labels == 1].mean(0) - x[labels == 0].mean(0)
    assert np.allclose(probes.mean_difference, means, atol=1e-5)
    x = x + 1
    logits = x[:, 0] @ probes.weights[0]
    pairs = (logits[labels == 0, None] > logits[labels == 1]).mean()
    found = probes.transfer(x, 1 - labels).auroc
    assert found[0] == pytest.approx(pairs, abs=1e-3) and found[1] < 0.01


def test_a_probe_is_not_tested_on_what_it_has_memorised():
    rng, cities = np.random.default_rng(0), range(200)
    labels, x = np.arange(200) % 2, rng.normal(size=(200, 400))
    probes, twins = truthpath.probe(x, labels, cities), x + 0.1 * rng.normal(size=x.shape)
    assert probes.transfer(twins, 1 - labels).auroc[0] < 0.1
    assert 0.35 < probes.transfer(twins, 1 - labels, cities).auroc[0] < 0.65
    assert 0.35 < probes.transfer(x, labels).auroc[0] < 0.65


def test_an_edit_keeps_what_it_was_given(model):
    vector = np.ones(40, dtype=np.float32)
    expected = model.logits(TEXTS, edits=[Add(vector, 1, positions=-1), Knockout([1, 2])])
    edits = [Add(vector, iter([1]), positions=iter([-1])), Knockout(iter([1]), iter([2, 1, 0])), Knockout(2)]
    vector *= 2
    for _ in range(2):
        assert (model.logits(TEXTS, edits=edits) == expected).all()


def test_a_study_and_a_detector(tmp_path):
    settings = {
        "models": STORED / "llama",
        "data": STORED / "quiz.jsonl",
        "max_new_tokens": 4,
    }
    run = truthpath.run(**settings, out=tmp_path / "run")
    assert run.page.is_file() and set(run.table("probe_auroc").layer) == {0, 1, 2}
    detector = truthpath.train(tmp_path / "detector", run=run, method="probe")
    held_out = pd.read_json(tmp_path / "detector/held_out.jsonl", lines=True)
    assert detector.held_out["questions"] == len(held_out)
    rows = pd.read_json(STORED / "quiz.jsonl", lines=True).set_index("id").loc[held_out.id]
    scores = pd.DataFrame(detector.score(rows[["question"]]))
    assert np.allclose(scores.p_correct, held_out.p_correct, atol=1e-3)
    asked = pd.Series({"question": rows.question.iloc[0], "reply": pd.NA})
    assert detector.score([asked])[0]["reply"] == scores.reply[0]
    assert "error" in detector.score([{"reply": "No question"}])[0]


def test_the_example_draws_its_figure(tmp_path):
    for name, word in [("plain", "is"), ("negated", "is not")]:
        rows = [(f"Town {n // 2} {word} in {['Peru', 'Chad'][n % 2]}.", n % 2) for n in range(60)]
        pd.DataFrame(rows, columns=["statement", "label"]).to_csv(tmp_path / name)
    script = Path(__file__).parent.parent / "examples/geometry_of_truth.py"
    files = [tmp_path / name for name in ["plain", "negated", "figure.png"]]
    subprocess.run([sys.executable, script, LLAMA, *files], check=True)
    assert files[2].read_bytes().startswith(b"\x89PNG")
