//! Chunks in, grades and probe scores out. Activations are read one layer at a time.

use std::sync::Mutex;
use std::time::Instant;

use truthpath_data::fold_groups;
use truthpath_probe::{CrossFit, Folds, Matrix, Params, fold_auroc, for_each_layer};

use crate::event::Events;
use crate::store::manifest::Pair;
use crate::store::rows::{
    ACTIVATIONS, ANSWERS, Answer, Capture, LayerProbe, PROBES, QUESTIONS, Question, SCORES, Score,
};
use crate::store::sealed::Sealed;
use crate::store::tensors::{LayerFile, VALUE_BYTES};
use crate::store::{Folder, table};
use crate::{Error, Position, Result, Site, Unit};

/// The size of one layer's clean and knocked-out activations.
pub fn bytes_per_layer(questions: usize, width: usize) -> usize {
    2 * questions * width * VALUE_BYTES
}

/// What probing leaves of one model on one dataset.
pub struct Scored {
    pub questions: Vec<Question>,
    pub probes: Vec<LayerProbe>,
    pub scores: Vec<Score>,
}

impl Scored {
    pub fn read(sealed: &Sealed) -> Result<Self> {
        Ok(Self {
            questions: table::read_parquet(&sealed.path().join(QUESTIONS))?,
            probes: table::read_parquet(&sealed.path().join(PROBES))?,
            scores: table::read_parquet(&sealed.path().join(SCORES))?,
        })
    }

    fn write(&self, sealed: &Sealed, seconds: f64) -> Result<()> {
        sealed.write(seconds, |folder| {
            table::write_parquet(&folder.join(QUESTIONS), &self.questions)?;
            table::write_parquet(&folder.join(PROBES), &self.probes)?;
            table::write_parquet(&folder.join(SCORES), &self.scores)
        })
    }
}

/// Grades and probes a pair whose chunks are all sound, and stores the result.
pub fn probe(pair: Pair, folder: &Folder, events: &Events) -> Result<()> {
    let start = Instant::now();
    let (answers, sample) = Sample::open(pair, folder)?;
    let mut questions: Vec<_> = answers
        .iter()
        .enumerate()
        .map(|(row, answer)| grade(pair, row, answer))
        .collect();
    let (rows, labels): (Vec<_>, Vec<_>) = questions
        .iter()
        .filter_map(|q| Some((q.row, q.correct?)))
        .unzip();

    let settings = &pair.manifest.settings.probing;
    let records: Vec<_> = rows.iter().map(|&row| answers[row].record()).collect();
    let folds = Folds::stratified(
        &labels,
        &fold_groups(&records),
        settings.folds,
        pair.manifest.seed,
    );
    if let Ok(folds) = &folds {
        rows.iter()
            .enumerate()
            .for_each(|(index, &row)| questions[row].fold = Some(folds.of(index)));
    }
    let mut params = Params::default();
    params.balanced = settings.balanced;

    let (layers, extraction) = (pair.model.layers, pair.extraction());
    let (task, done) = (format!("Probing {}", pair.label()), Mutex::new(0));
    let total = extraction.sites.len() * extraction.positions.len() * layers;
    events.progress(&task, Unit::Layers, 0, total);
    let mut scored = Scored {
        questions,
        probes: Vec::new(),
        scores: Vec::new(),
    };
    for &site in &extraction.sites {
        for &position in &extraction.positions {
            let fits = for_each_layer(
                layers,
                bytes_per_layer(rows.len(), pair.model.width),
                |layer| {
                    let read = |capture| sample.layer(site, capture, layer);
                    let fit = match &folds {
                        Ok(folds) => {
                            fit(read, position, pair.model.width, &labels, folds, &params)?
                        }
                        Err(reason) => Err(reason.to_string()),
                    };
                    if let Ok(mut done) = done.lock() {
                        *done += 1;
                        events.progress(&task, Unit::Layers, *done, total);
                    }
                    Ok::<_, Error>(fit)
                },
            )?;
            scored.add(pair, site, position, &fits);
        }
    }
    scored.write(&folder.scores(pair), start.elapsed().as_secs_f64())
}

fn grade(pair: Pair, row: usize, answer: &Answer) -> Question {
    let rule = pair.manifest.settings.probing.grading;
    let grade = answer
        .left_out
        .is_none()
        .then(|| rule.grade(&answer.record(), &answer.reply));
    let (correct, grade_reason) = grade
        .map(|grade| (grade.correct, grade.reason.to_string()))
        .unzip();
    let answer = answer.clone();
    Question {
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
        correct,
        grade_reason,
        truncated: answer.truncated,
        left_out: answer.left_out,
        fold: None,
    }
}

/// One layer's held-out probabilities that a reply is correct.
struct Fit {
    clean: Vec<f64>,
    knockout: Vec<f64>,
    auroc: f64,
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
        let (clean, knockout) = (probes.predict(clean)?, probes.predict(knockout)?);
        Ok(Fit {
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
            .filter_map(|q| Some((q, q.correct?)))
            .collect();
        self.probes
            .extend(fits.iter().enumerate().map(|(layer, fit)| LayerProbe {
                model: pair.model.name.clone(),
                dataset: pair.dataset.name.clone(),
                site,
                position,
                layer,
                n: probed.len(),
                auroc: fit.as_ref().ok().map(|fit| fit.auroc),
                reason: fit.as_ref().err().cloned(),
            }));
        self.scores.extend(
            probed
                .iter()
                .enumerate()
                .map(|(index, &(question, correct))| Score {
                    row: question.row,
                    id: question.id.clone(),
                    site,
                    position,
                    correct,
                    p_clean: fits
                        .iter()
                        .map(|fit| Some(fit.as_ref().ok()?.clean[index]))
                        .collect(),
                    p_knockout: fits
                        .iter()
                        .map(|fit| Some(fit.as_ref().ok()?.knockout[index]))
                        .collect(),
                }),
        );
    }
}

/// The activations of the questions that are not left out, across a pair's chunks.
struct Sample<'a> {
    pair: Pair<'a>,
    /// Each chunk's file, and which of its rows count.
    chunks: Vec<(LayerFile, Vec<bool>)>,
}

impl<'a> Sample<'a> {
    fn open(pair: Pair<'a>, folder: &Folder) -> Result<(Vec<Answer>, Self)> {
        let (mut answers, mut chunks) = (Vec::new(), Vec::new());
        for chunk in folder.chunks(pair) {
            let rows: Vec<Answer> = table::read_parquet(&chunk.path().join(ANSWERS))?;
            let kept = rows.iter().map(|row| row.left_out.is_none()).collect();
            chunks.push((LayerFile::open(&chunk.path().join(ACTIVATIONS))?, kept));
            answers.extend(rows);
        }
        Ok((answers, Self { pair, chunks }))
    }

    fn layer(&self, site: Site, capture: Capture, layer: usize) -> Result<Vec<f32>> {
        let (layers, width) = (self.pair.model.layers, self.pair.model.width);
        let mut matrix = Vec::with_capacity(self.pair.dataset.questions * width);
        for (file, kept) in &self.chunks {
            let values = file.layer(&capture.tensor(site), [layers, kept.len(), width], layer)?;
            for (row, _) in values
                .chunks_exact(width)
                .zip(kept)
                .filter(|(_, kept)| **kept)
            {
                matrix.extend_from_slice(row);
            }
        }
        Ok(matrix)
    }
}
