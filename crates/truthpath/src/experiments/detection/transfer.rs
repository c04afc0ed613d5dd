//! Detectors of one dataset, tested on another.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::Path;

use serde_json::json;
use truthpath_data::fold_groups;
use truthpath_probe::detection::Measure;
use truthpath_probe::{Ranking, auroc_trials};

use super::scores::MethodScores;
use super::scoring_steps;
use crate::base::{At, Error, Result};
use crate::detector::card::{WEIGHTS, read_weights, write_weights};
use crate::detector::corpus::Corpus;
use crate::detector::judge::Judge;
use crate::detector::methods::{Entry, Fitted, METHODS, Stage};
use crate::detector::scorer::Scorer;
use crate::experiments::steps::{self, Step, StepContext};
use crate::probing::Probed;
use crate::probing::measures::{Stat, parts, stat};
use crate::store::rows::Answer;
use crate::store::table::{self, row};
use crate::store::{DatasetEntry, atomic, folder_name};

const SCORERS: &str = "scorers.json";
const SCORES: &str = "scores.parquet";

row! {
    /// A row of [`SCORES`]. Each fold of the other dataset gets the detector of the same number.
    Transferred {
        row: usize,
        id: String,
        method: String,
        fold: usize,
        correct: bool,
        /// Whether its question or subject is in the training data too.
        seen: bool,
        logit: f64,
    }
}

row! {
    /// A row of the table `detection_transfer`.
    Transfer {
        model: String,
        /// The one that is tested on.
        dataset: String,
        trained_on: String,
        method: String,
        n: usize,
        auroc: Option<f64>,
        ci_low: Option<f64>,
        ci_high: Option<f64>,
        reason: Option<String>,
    }
}

pub fn transferred() -> impl Iterator<Item = &'static Entry> {
    METHODS.iter().filter(|method| method.transferred)
}

/// Each method's scorers, by fold.
type Scorers = BTreeMap<String, Vec<Scorer>>;

fn prefix(method: &str, fold: usize) -> String {
    format!("{method}.{fold}.")
}

/// Stores the scorers, so that a dataset that is added later needs no refit of this one.
pub fn save_scorers(into: &Path, fitted: &[(&Entry, Vec<Fitted>)]) -> Result<()> {
    let (mut scorers, mut named) = (BTreeMap::new(), Vec::new());
    for (method, folds) in fitted.iter().filter(|(method, _)| method.transferred) {
        let own: Vec<_> = folds.iter().map(|one| &one.scorer).collect();
        named.extend((0..own.len()).map(|fold| (prefix(method.name, fold), own[fold].clone())));
        scorers.insert(method.name, own);
    }
    let named = named
        .iter_mut()
        .map(|(prefix, scorer)| (&**prefix, scorer as &mut dyn Judge));
    write_weights(into, named)?;
    atomic::write_json(&into.join(SCORERS), &scorers)
}

fn read_scorers(probed: &Probed) -> Result<Scorers> {
    let sealed = scoring_steps(probed.pair)[0].sealed(probed.chunks.folder, probed.pair);
    let [json, weights] = [SCORERS, WEIGHTS].map(|name| sealed.path().join(name));
    let mut scorers: Scorers = serde_json::from_slice(&fs::read(&json).at(&json)?)
        .map_err(|fault| Error::content(&json, fault))?;
    let (bytes, width) = (fs::read(&weights).at(&weights)?, probed.pair.model.width);
    for (method, folds) in &mut scorers {
        for (fold, scorer) in folds.iter_mut().enumerate() {
            read_weights(&bytes, &prefix(method, fold), scorer, width)
                .map_err(|fault| Error::content(&weights, fault))?;
        }
    }
    Ok(scorers)
}

pub fn step(target: &DatasetEntry) -> Step {
    let name = format!("detection-on-{}", folder_name(&target.name));
    Step {
        key: json!(target.sha256),
        // It applies the detectors of that stage.
        version: Stage::Activations.version(),
        partner: Some(target.name.clone()),
        every_reply: true,
        ..Step::new(name, 0, apply)
    }
}

fn apply(context: &mut StepContext, into: &Path) -> Result<()> {
    let mut rows = Vec::new();
    if let Some((target, sample)) = context.partner
        && let Ok(corpus) = Corpus::new(&[(target.pair, sample)])
    {
        let answers = corpus.answers.iter().chain(context.sample.kept());
        let records: Vec<_> = answers.map(Answer::record).collect();
        let groups = fold_groups(&records);
        let seen: HashSet<_> = groups[corpus.answers.len()..].iter().collect();
        for (method, scorers) in read_scorers(context.probed)? {
            let scores = Scorer::scores(&Vec::from_iter(&scorers), &corpus)?;
            for (index, question) in target.graded().enumerate() {
                let fold = corpus.folds.of(index);
                rows.push(Transferred {
                    row: question.row,
                    id: question.id.clone(),
                    method: method.clone(),
                    fold,
                    correct: corpus.labels[index],
                    seen: seen.contains(&groups[index]),
                    logit: scores[fold][index].logit,
                });
            }
        }
    }
    // An ensemble has no score for replies without token probabilities.
    rows.retain(|row| row.logit.is_finite());
    table::write_parquet(&into.join(SCORES), &rows)
}

/// By model, training data, test data and method. The diagonal has the held-out figures.
pub fn measure(compared: &[MethodScores]) -> Result<Vec<Transfer>> {
    let mut table = Vec::new();
    for source in compared {
        let pair = source.probed.pair;
        for target in compared
            .iter()
            .filter(|other| other.probed.pair.model.name == pair.model.name)
        {
            let dataset = target.probed.pair.dataset;
            let stored: Vec<Transferred> = steps::read_rows(source.probed, &step(dataset), SCORES)?;
            for method in transferred().map(|method| method.name) {
                let rows: Vec<_> = stored.iter().filter(|row| row.method == method).collect();
                let (n, auroc) = match source.methods.get(method) {
                    None => (0, Err(source.note(method).unwrap_or_default())),
                    Some((p, own)) if dataset.name == pair.dataset.name => (
                        p.len(),
                        stat(target.bootstrap.estimate(|weights| own.auroc(weights)))
                            .map(|found| Measure::Auroc.interval(found.cross_fitted(), &[own])),
                    ),
                    Some(_) if rows.len() < target.labels.len().max(1) => (
                        0,
                        Err(target
                            .note(method)
                            .unwrap_or("it has not been computed yet".into())),
                    ),
                    Some(_) => on_unseen(target, &rows)?,
                };
                let [auroc_value, ci_low, ci_high] = parts(&auroc);
                table.push(Transfer {
                    model: pair.model.name.clone(),
                    dataset: dataset.name.clone(),
                    trained_on: pair.dataset.name.clone(),
                    method: method.into(),
                    n,
                    auroc: auroc_value,
                    ci_low,
                    ci_high,
                    reason: auroc.err(),
                });
            }
        }
    }
    Ok(table)
}

fn on_unseen(target: &MethodScores, rows: &[&Transferred]) -> Result<(usize, Stat)> {
    let (logits, folds): (Vec<_>, Vec<_>) = rows.iter().map(|row| (row.logit, row.fold)).unzip();
    let ranking = Ranking::new(&logits, &target.labels, &folds)?;
    let seen: Vec<_> = (0..rows.len()).filter(|&index| rows[index].seen).collect();
    let auroc = target.bootstrap.estimate(|weights| {
        let mut weights = weights.to_vec();
        seen.iter().for_each(|&index| weights[index] = 0.0);
        ranking.auroc(&weights)
    });
    let unseen = rows.iter().filter(|row| !row.seen).map(|row| row.correct);
    let auroc = auroc.map(|found| found.cross_fitted().as_share(auroc_trials(unseen)));
    let too_few = "too few of its questions are not in the training data as well";
    Ok((rows.len() - seen.len(), auroc.map_err(|_| too_few.into())))
}
