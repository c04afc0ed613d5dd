//! Chunks in, grades and probe scores out. Activations are read one layer at a time.

use std::path::Path;

use truthpath_probe::{CrossFit, Folds, Matrix, Params, fold_auroc, for_each_layer};

use super::restating::restates_subject;
use super::rivals::NestedFit;
use super::{Labels, Sample};
use crate::base::{At, Error, Events, Result, Unit};
use crate::config::{Position, Site};
use crate::inference::{grade, reasoning};
use crate::store::rows::{
    Answer, Capture, LayerProbe, PROBES, QUESTIONS, Question, SCORES, Score, WEIGHTS,
    weights_tensor,
};
use crate::store::tensors::{self, VALUE_BYTES};
use crate::store::{Pair, Sealed, atomic, table};

/// The size of one layer's clean and knocked-out activations.
pub fn bytes_per_layer(questions: usize, width: usize) -> usize {
    2 * questions * width * VALUE_BYTES
}

/// What probing leaves of one model on one dataset, under one seed.
pub struct Scored {
    pub questions: Vec<Question>,
    pub probes: Vec<LayerProbe>,
    pub scores: Vec<Score>,
}

impl Scored {
    pub fn read(sealed: &Sealed) -> Result<Self> {
        let mut questions: Vec<Question> = table::read_parquet(&sealed.path().join(QUESTIONS))?;
        // Older folders lack this column.
        for question in &mut questions {
            question.restates_subject =
                (question.restates_subject).or_else(|| restates_subject(question));
        }
        Ok(Self {
            questions,
            probes: table::read_parquet(&sealed.path().join(PROBES))?,
            scores: table::read_parquet(&sealed.path().join(SCORES))?,
        })
    }

    /// The probed questions' scores at one site and position.
    pub fn at(&self, place: (Site, Position)) -> impl Iterator<Item = &Score> {
        let there = move |score: &&Score| (score.site, score.position) == place;
        self.scores.iter().filter(there)
    }
}

pub fn params(pair: Pair) -> Params {
    let mut params = Params::default();
    params.balanced = pair.manifest.settings.probing.balanced;
    params
}

/// Grades and probes a pair under one seed, and writes the result into `folder`.
pub fn probe(
    folder: &Path,
    pair: Pair,
    repeat: usize,
    sample: &Sample,
    events: &Events,
) -> Result<()> {
    let answers = sample.answers.iter().enumerate();
    let mut questions: Vec<_> = answers.map(|(row, one)| question(pair, row, one)).collect();
    let count = pair.manifest.settings.probing.folds;
    let labels = Labels::new(pair, sample.answers.iter(), count, repeat);
    if let Some(notice) = labels.notice.as_ref().filter(|_| repeat == 0) {
        events.notice(format!("{}: {notice}", pair.label()));
    }
    let (folds, rows, params) = (&labels.folds, labels.correct.len(), params(pair));
    let graded = questions.iter_mut().filter(|one| one.correct.is_some());
    for (question, &group) in graded.zip(&labels.groups) {
        question.group = Some(group);
    }
    let kept = questions.iter_mut().filter(|one| one.left_out.is_none());
    for (index, question) in kept.enumerate() {
        question.fold = folds.as_ref().ok().map(|folds| folds.of(index));
    }

    let (layers, width, extraction) = (pair.model.layers, pair.model.width, pair.extraction());
    let advance = events.counting(
        format!("Probing {}", pair.label_under(repeat)),
        Unit::Layers,
        extraction.sites.len() * extraction.positions.len() * layers,
    );
    let mut scored = Scored {
        questions,
        probes: Vec::new(),
        scores: Vec::new(),
    };
    let shape = [layers, folds.as_ref().map_or(0, Folds::count), width + 1];
    let (mut names, mut weights) = (Vec::new(), Vec::new());
    for &site in &extraction.sites {
        for &position in &extraction.positions {
            let fits = for_each_layer(layers, bytes_per_layer(rows, width), |layer| {
                let read = |capture| sample.layer(site, capture, layer);
                let fit = match folds {
                    Ok(folds) => fit(read, position, width, &labels.correct, folds, &params)?,
                    Err(reason) => Err(reason.clone()),
                };
                advance();
                Ok::<_, Error>(fit)
            })?;
            scored.add(pair, site, position, &fits);
            names.push(weights_tensor(site, position));
            for fit in fits {
                weights.extend(fit.map_or(vec![0.0; shape[1] * shape[2]], |fit| fit.weights));
            }
        }
    }

    table::write_parquet(&folder.join(QUESTIONS), &scored.questions)?;
    table::write_parquet(&folder.join(PROBES), &scored.probes)?;
    table::write_parquet(&folder.join(SCORES), &scored.scores)?;
    let path = folder.join(WEIGHTS);
    atomic::write_with(&path, |file| {
        tensors::write_header(file, &names, shape)
            .and_then(|()| tensors::write_values(file, &weights))
            .at(&path)
    })
}

fn question(pair: Pair, row: usize, answer: &Answer) -> Question {
    let grade = answer.is_graded().then(|| grade(pair, answer));
    let (correct, grade_reason) = grade.map(|it| (it.correct, it.reason.to_string())).unzip();
    let answer = answer.clone();
    let mut question = Question {
        model: pair.model.name.clone(),
        dataset: pair.dataset.name.clone(),
        row,
        id: answer.id,
        question: answer.question,
        answers: answer.answers,
        subject: answer.subject,
        property: answer.property,
        popularity: answer.popularity,
        reply: answer.reply,
        exact_question: answer.exact_question,
        exact_answer: answer.exact_answer,
        exact_question_source: answer.exact_question_source,
        exact_answer_source: answer.exact_answer_source,
        correct,
        grade_reason,
        truncated: answer.truncated,
        left_out: answer.left_out,
        group: None,
        fold: None,
        restates_subject: None,
        reasoning: reasoning::text(answer.reasoning.as_deref()),
    };
    question.restates_subject = restates_subject(&question);
    question
}

/// One layer's held-out probabilities that a reply is correct.
struct Fit {
    clean: Vec<f64>,
    knockout: Vec<f64>,
    auroc: f64,
    validation: Vec<f64>,
    /// For each fold, its probe's weights and then its bias.
    weights: Vec<f32>,
}

/// The inner error is the reason why this layer has no probe.
fn fit(
    read: impl Fn(Capture) -> Result<Vec<f32>>,
    position: Position,
    width: usize,
    labels: &[bool],
    folds: &Folds,
    params: &Params,
) -> Result<Result<Fit, String>> {
    let (clean, knockout) = (
        read(Capture::Clean(position))?,
        read(Capture::Knockout(position))?,
    );
    let fit = || -> truthpath_probe::Result<Fit> {
        let (clean, knockout) = (Matrix::new(&clean, width)?, Matrix::new(&knockout, width)?);
        let probes = CrossFit::new(clean, labels, folds, params)?;
        let nested = probes.as_nested();
        let nested = nested.and_then(|fits| NestedFit::of(&fits, clean, labels, folds).ok());
        let (clean, knockout) = (probes.predict(clean)?, probes.predict(knockout)?);
        let weights = probes.probes().iter().flat_map(|probe| {
            let all = probe.weights().iter().copied().chain([probe.bias()]);
            all.map(|value| value as f32)
        });
        Ok(Fit {
            weights: weights.collect(),
            validation: nested.map_or(Vec::new(), |nested| nested.validation),
            auroc: fold_auroc(&clean, labels, folds)?,
            clean,
            knockout,
        })
    };
    Ok(fit().map_err(|reason| reason.to_string()))
}

impl Scored {
    fn add(&mut self, pair: Pair, site: Site, position: Position, fits: &[Result<Fit, String>]) {
        let probed: Vec<_> = self
            .questions
            .iter()
            .filter(|q| q.left_out.is_none())
            .filter_map(|q| Some((q, q.correct?)))
            .collect();
        for (layer, fit) in fits.iter().enumerate() {
            self.probes.push(LayerProbe {
                model: pair.model.name.clone(),
                dataset: pair.dataset.name.clone(),
                site,
                position,
                layer,
                n: probed.len(),
                auroc: fit.as_ref().ok().map(|fit| fit.auroc),
                reason: fit.as_ref().err().cloned(),
                validation_aurocs: fit.iter().flat_map(|fit| fit.validation.clone()).collect(),
            });
        }
        for (index, (question, correct)) in probed.into_iter().enumerate() {
            let both = |fit: &Fit| (fit.clean[index], fit.knockout[index]);
            let by_layer = fits.iter().map(|fit| fit.as_ref().ok().map(both).unzip());
            let (p_clean, p_knockout) = by_layer.unzip();
            self.scores.push(Score {
                row: question.row,
                id: question.id.clone(),
                site,
                position,
                correct,
                p_clean,
                p_knockout,
            });
        }
    }
}
