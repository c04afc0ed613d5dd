//! Training on labels that the tiny checkpoint gives under a known α.

use truthpath_extract::Options;
use truthpath_model::{Checkpoint, Hub};
use truthpath_probe::{Folds, Matrix, auroc};

use super::STEPS;
use super::trainer::{Learner, Trainer};
use crate::base::{Events, SeededRng};
use crate::config::Site;
use crate::detector::corpus::FOLDS;
use crate::detector::reweighting::{Alpha, activations};
use crate::inference::ModelLoader;
use crate::store::rows::Answer;

const ROWS: usize = 800;
const WIDTH: usize = 40;
const SITE: Site = Site::MlpOut;

/// Returns the learned α, and the held-out AUROC before and after the training.
fn learn(planted: &Alpha) -> (Alpha, [f64; 2]) {
    let folder = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../truthpath-model/tests/fixtures/llama"
    );
    let loader = ModelLoader {
        checkpoint: Checkpoint::open(folder, &Hub::from_vars(|_| None)).unwrap(),
        name: "llama".into(),
        options: Options::default(),
        events: Events::new(|_| {}),
    };
    let mut rng = SeededRng::new("planted α", 0, 0);
    let answer = |_| Answer {
        prompt_tokens: (0..4).map(|_| 10 + rng.below(200) as u32).collect(),
        reply_tokens: vec![7],
        key_positions: vec![1, 2],
        answer_positions: vec![4],
        ..Answer::default()
    };
    let answers = Vec::from_iter((0..ROWS).map(answer));
    let gates = Vec::from_iter((0..ROWS).map(|row| (row % 2) as f64));
    let layers = planted.q.len();
    let variants = [(&Alpha::zeros(layers), &gates[..]), (planted, &gates)];
    let mut engine = loader.engine(layers, false).unwrap();
    let read = activations(&mut engine, &answers, &variants, SITE, WIDTH).unwrap();

    // A reply is correct if its activation under the planted α lies far enough along one direction.
    let direction = Vec::from_iter((0..WIDTH).map(|_| rng.below(3) as f32 - 1.0));
    let x = |values| Matrix::new(values, WIDTH).unwrap();
    let scores = x(&read[1]).dots(&direction).unwrap();
    let mean = scores.iter().sum::<f64>() / ROWS as f64;
    let labels = Vec::from_iter(scores.iter().map(|&score| score > mean));
    let folds = Folds::stratified(&labels, &Vec::from_iter(0..ROWS), FOLDS, 0).unwrap();
    let trainer = Trainer {
        loader: &loader,
        label: String::new(),
        answers: &answers,
        labels: &labels,
        folds: &folds,
        site: SITE,
        width: WIDTH,
        seed: 0,
    };
    let held_out_auroc = |learner: &Learner| {
        let x = Matrix::new(&learner.best.values, WIDTH).unwrap();
        let rows = learner
            .best
            .probes
            .logits(x)
            .unwrap()
            .into_iter()
            .enumerate();
        let held_out = rows.filter(|&(row, _)| folds.of(row) == 0);
        let (logits, labels): (Vec<_>, Vec<_>) = held_out.map(|(row, z)| (z, labels[row])).unzip();
        auroc(&logits, &labels).unwrap()
    };
    let probes = trainer.probes(&read[0], 0).unwrap();
    let mut learners = [Learner::new(0, gates, layers - 1, read[0].clone(), probes)];
    let before = held_out_auroc(&learners[0]);
    trainer.train(&mut learners, STEPS).unwrap();
    let [learner] = learners;
    assert!(learner.has_converged());
    let after = held_out_auroc(&learner);
    (learner.best.alpha, [before, after])
}

#[test]
fn a_planted_alpha_is_recovered() {
    // Six steps of 0.1 could not reach these.
    let planted = Alpha {
        q: vec![0.0, 2.0],
        a: vec![0.8, 0.0],
    };
    let (found, [before, after]) = learn(&planted);
    let values = |alpha: &Alpha| [alpha.q.clone(), alpha.a.clone()].concat();
    for (value, expected) in values(&found).into_iter().zip(values(&planted)) {
        assert!((value - expected).abs() < 0.25, "{found:?}");
    }
    assert!(after > 0.98 && after > before + 0.03, "{before} to {after}");
}

#[test]
fn with_nothing_planted_alpha_stays_at_zero() {
    let (found, [before, after]) = learn(&Alpha::zeros(2));
    assert!(
        found.q.iter().chain(&found.a).all(|&value| value < 0.1),
        "{found:?}"
    );
    assert!((after - before).abs() < 0.01, "{before} to {after}");
}
