//! Further cross-fitted probes, stored as each question's held-out score.

use std::collections::HashMap;
use std::path::Path;

use truthpath_probe::{CrossFit, Folds, Matrix, Params, Ranking};

use crate::base::Result;
use crate::experiments::steps::{self, Step};
use crate::probing::{Probed, Rankings};
use crate::store::rows::Question;
use crate::store::table::{self, row};

const HELD_OUT: &str = "held_out.parquet";
const UNFITTED: &str = "unfitted.parquet";

row! {
    /// A row of [`HELD_OUT`].
    HeldOutScore {
        row: usize,
        id: String,
        probe: String,
        layer: Option<usize>,
        /// What this probe predicts.
        label: bool,
        fold: usize,
        score: f64,
    }
}

row! {
    /// A row of [`UNFITTED`].
    Unfitted {
        probe: String,
        layer: Option<usize>,
        reason: String,
    }
}

/// One value for each probed question.
#[derive(Clone, Default)]
pub struct HeldOut {
    pub labels: Vec<bool>,
    pub folds: Vec<usize>,
    pub scores: Vec<f64>,
}

/// A probe's name and layer, with its scores or the reason why it has none.
pub type Refit = (&'static str, Option<usize>, Result<HeldOut, String>);

/// `values` has a row for each label.
pub fn cross_fit(
    values: &[f32],
    labels: &[bool],
    folds: &Result<Folds, String>,
    params: &Params,
) -> Result<HeldOut, String> {
    let folds = folds.as_ref().map_err(Clone::clone)?;
    let scores = Matrix::new(values, values.len() / folds.rows())
        .and_then(|x| CrossFit::new(x, labels, folds, params)?.predict(x));
    Ok(HeldOut {
        labels: labels.to_vec(),
        folds: (0..folds.rows()).map(|index| folds.of(index)).collect(),
        scores: scores.map_err(|reason| reason.to_string())?,
    })
}

pub fn write(into: &Path, probed: &Probed, refits: impl IntoIterator<Item = Refit>) -> Result<()> {
    write_for(into, &Vec::from_iter(&probed.questions), refits)
}

/// For probes that were fitted to only some of the questions, in their order.
pub fn write_for(
    into: &Path,
    questions: &[&Question],
    refits: impl IntoIterator<Item = Refit>,
) -> Result<()> {
    let (mut scores, mut unfitted) = (Vec::new(), Vec::new());
    for (probe, layer, fit) in refits {
        match fit {
            Ok(fit) => {
                scores.extend(
                    questions
                        .iter()
                        .enumerate()
                        .map(|(index, question)| HeldOutScore {
                            row: question.row,
                            id: question.id.clone(),
                            probe: probe.into(),
                            layer,
                            label: fit.labels[index],
                            fold: fit.folds[index],
                            score: fit.scores[index],
                        }),
                )
            }
            Err(reason) => unfitted.push(Unfitted {
                probe: probe.into(),
                layer,
                reason,
            }),
        }
    }
    table::write_parquet(&into.join(HELD_OUT), &scores)?;
    table::write_parquet(&into.join(UNFITTED), &unfitted)
}

/// Stored refits. Those of one name and layer, as from several seeds, are averaged.
pub struct Refits {
    fitted: HashMap<(String, Option<usize>), Vec<HeldOut>>,
    unfitted: Vec<Unfitted>,
    /// Those of the questions that were scored.
    pub rows: Vec<usize>,
}

impl Refits {
    /// `None` if a step is not done.
    pub fn read(probed: &Probed, steps: &[Step]) -> Result<Option<Self>> {
        let scores = steps::read::<HeldOutScore>(probed, steps, HELD_OUT)?;
        let Some((scores, unfitted)) = scores.zip(steps::read(probed, steps, UNFITTED)?) else {
            return Ok(None);
        };
        let mut fitted = HashMap::<_, Vec<_>>::new();
        let mut scored = Vec::new();
        for rows in scores
            .iter()
            .flat_map(|rows| rows.chunk_by(|a, b| a.row < b.row))
        {
            scored = rows.iter().map(|row| row.row).collect();
            let key = (rows[0].probe.clone(), rows[0].layer);
            fitted.entry(key).or_default().push(HeldOut {
                labels: rows.iter().map(|row| row.label).collect(),
                folds: rows.iter().map(|row| row.fold).collect(),
                scores: rows.iter().map(|row| row.score).collect(),
            });
        }
        Ok(Some(Self {
            fitted,
            unfitted: unfitted.concat(),
            rows: scored,
        }))
    }

    /// The error says why the probe could not be fitted under some seed.
    pub fn rankings(&self, probe: &str, layer: Option<usize>) -> Result<Rankings, String> {
        let mut unfitted = self.unfitted.iter();
        if let Some(one) = unfitted.find(|one| one.probe == probe && one.layer == layer) {
            return Err(one.reason.clone());
        }
        let fits = self.fitted.get(&(probe.to_owned(), layer));
        let rank = |fit: &HeldOut| {
            Ranking::new(&fit.scores, &fit.labels, &fit.folds).map_err(|why| why.to_string())
        };
        let fits = fits.ok_or("it was not fitted at this layer")?;
        fits.iter()
            .map(rank)
            .collect::<Result<_, _>>()
            .map(Rankings)
    }
}
