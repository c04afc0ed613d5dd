//! Each layer's probe, and the controls that it is read against.

use truthpath_probe::{Bootstrap, CrossFit, Folds, Matrix, Params, Probe, Ranking, for_each_layer};

use super::ProbeJob;
use super::examples::Examples;
use crate::base::{Error, Events, Result, SeededRng, Unit};
use crate::config::Site;
use crate::probing::measures::Stat;
use crate::probing::rivals::{NestedFit, SHUFFLES, control_layers};
use crate::probing::{RESAMPLES, Rankings, bag_of_words, bytes_per_layer};

type Fitted<T> = truthpath_probe::Result<T>;
/// Gives one layer's activations as `[rows, width]`.
type Read<'a> = &'a (dyn Fn(Site, usize) -> Result<Vec<f32>> + Sync);

pub struct Fits {
    pub sites: Vec<SiteFits>,
    /// Of a probe that sees only which words a text holds.
    pub words: Stat,
    /// Of a probe that sees only how long a text is.
    pub length: Stat,
}

pub struct SiteFits {
    pub site: Site,
    pub layers: Vec<LayerFit>,
    pub best_layer: Option<usize>,
    pub shuffled: Vec<(usize, Stat)>,
    /// Each fold is scored at the layer that is best on the other folds.
    pub chosen_layer: Stat,
    pub chosen_minus_words: Stat,
}

pub struct LayerFit {
    /// Each text's held-out logit.
    pub logits: Option<Vec<f64>>,
    pub auroc: Stat,
    nested: Fitted<NestedFit>,
    /// Fitted to all texts.
    pub probe: Option<Probe>,
    /// The mean activation of the positive class, less that of the other.
    pub mean_difference: Vec<f32>,
}

impl Fits {
    pub fn new(
        job: &ProbeJob,
        examples: &Examples,
        shape: [usize; 3],
        read: Read,
        events: &Events,
    ) -> Result<Self> {
        let (labels, folds) = (&examples.labels, &examples.folds);
        let texts = || examples.rows.iter().map(|row| row.record.question.as_str());
        let lengths: Vec<_> = texts()
            .map(|text| (text.chars().count() as f32).ln_1p())
            .collect();
        let mut unscaled = Params::default();
        // Scaling would blow up the rarest words.
        unscaled.standardise = false;
        let words = held_out(&bag_of_words(texts()), labels, folds, &unscaled);
        let fitter = Fitter {
            job,
            examples,
            shape,
            read,
            events,
            bootstrap: Bootstrap::new(&examples.groups, RESAMPLES, job.seed),
            words: words
                .and_then(|logits| Ranking::new(&logits, labels, folds.by_row()))
                .map(|one| Rankings(vec![one]))
                .map_err(|why| why.to_string()),
        };
        Ok(Self {
            sites: job
                .sites
                .iter()
                .map(|&site| fitter.site(site))
                .collect::<Result<_>>()?,
            words: fitter.auroc(&fitter.words),
            length: fitter.auroc(&fitter.rank(&held_out(
                &lengths,
                labels,
                folds,
                &Params::default(),
            ))),
        })
    }
}

struct Fitter<'a> {
    job: &'a ProbeJob,
    examples: &'a Examples,
    shape: [usize; 3],
    read: Read<'a>,
    events: &'a Events,
    bootstrap: Bootstrap,
    words: Result<Rankings, String>,
}

impl Fitter<'_> {
    fn site(&self, site: Site) -> Result<SiteFits> {
        let [count, rows, width] = self.shape;
        let bytes = bytes_per_layer(rows, width);
        let advance = self
            .events
            .counting(format!("Probing {site}"), Unit::Layers, count);
        let layers = for_each_layer(count, bytes, |layer| {
            let fit = self.layer(&(self.read)(site, layer)?);
            advance();
            Ok::<_, Error>(fit)
        })?;
        let best_layer = best(
            layers
                .iter()
                .map(|fit| fit.auroc.as_ref().ok().map(|found| found.value)),
        );

        let controlled = Vec::from_iter(control_layers(count, self.job.control_layers, best_layer));
        let advance = self.events.counting(
            format!("Controls for {site}"),
            Unit::Layers,
            controlled.len(),
        );
        let shuffled = for_each_layer(controlled.len(), bytes, |index| {
            let found = self.shuffled(&(self.read)(site, controlled[index])?);
            advance();
            Ok::<_, Error>((controlled[index], found))
        })?;

        let chosen = self.at_chosen_layers(&layers);
        let chosen_minus_words = match (&chosen, &self.words) {
            (Ok(probe), Ok(words)) => probe.lead(words, &self.bootstrap),
            (Err(reason), _) | (_, Err(reason)) => Err(reason.clone()),
        };
        Ok(SiteFits {
            site,
            layers,
            best_layer,
            shuffled,
            chosen_layer: self.auroc(&chosen),
            chosen_minus_words,
        })
    }

    fn layer(&self, values: &[f32]) -> LayerFit {
        let Examples {
            labels,
            groups,
            folds,
            ..
        } = self.examples;
        let (width, params) = (self.shape[2], Params::default());
        let x = Matrix::new(values, width);
        let probes = (x.clone()).and_then(|x| Ok((x, CrossFit::new(x, labels, folds, &params)?)));
        let nested = (probes.iter()).find_map(|(x, probes)| Some((*x, probes.as_nested()?)));
        let logits = probes.and_then(|(x, probes)| probes.logits(x));
        LayerFit {
            auroc: self.auroc(&self.rank(&logits)),
            logits: logits.ok(),
            nested: match nested {
                Some((x, fits)) => NestedFit::of(&fits, x, labels, folds),
                None => NestedFit::new(values, labels, folds, &params),
            },
            probe: x.and_then(|x| Probe::fit(x, labels, groups, &params)).ok(),
            mean_difference: mean_difference(values, labels, width),
        }
    }

    fn shuffled(&self, values: &[f32]) -> Stat {
        let (Examples { labels, groups, .. }, job) = (self.examples, self.job);
        let ranking = |number| {
            let labels = SeededRng::new("shuffled labels", job.seed, number)
                .pick(labels.clone(), labels.len());
            // The real folds are balanced for the real labels, and one may lack a shuffled class.
            let folds = Folds::stratified(&labels, groups, job.folds, job.seed)?;
            Ranking::new(
                &held_out(values, &labels, &folds, &Params::default())?,
                &labels,
                folds.by_row(),
            )
        };
        let rankings = (0..SHUFFLES).map(ranking).collect::<Fitted<_>>();
        self.auroc(&rankings.map(Rankings).map_err(|why| why.to_string()))
    }

    /// The best layer's own AUROC flatters it, because the same scores picked it.
    fn at_chosen_layers(&self, layers: &[LayerFit]) -> Result<Rankings, String> {
        let fits: Vec<_> = layers.iter().flat_map(|fit| &fit.nested).collect();
        let choose =
            |fold: usize| Some(fits[best(fits.iter().map(|fit| Some(fit.validation[fold])))?]);
        let chosen: Option<Vec<_>> = (0..self.job.folds).map(choose).collect();
        let chosen = chosen.ok_or(match self.job.folds {
            2 => "choosing a layer needs 3 folds or more",
            _ => "no layer has a probe",
        })?;
        let folds = self.examples.folds.by_row().iter().enumerate();
        let scores = folds.map(|(row, &fold)| chosen[fold].scores[row]);
        self.rank(&Ok(scores.collect()))
    }

    fn rank(&self, logits: &Fitted<Vec<f64>>) -> Result<Rankings, String> {
        let logits = logits.as_ref().map_err(ToString::to_string)?;
        Ranking::new(logits, &self.examples.labels, self.examples.folds.by_row())
            .map(|one| Rankings(vec![one]))
            .map_err(|why| why.to_string())
    }

    fn auroc(&self, ranking: &Result<Rankings, String>) -> Stat {
        let ranking = ranking.as_ref().map_err(Clone::clone)?;
        ranking.estimate(&self.bootstrap)
    }
}

/// Each row's logit, from a probe that never saw it.
fn held_out(values: &[f32], labels: &[bool], folds: &Folds, params: &Params) -> Fitted<Vec<f64>> {
    let x = Matrix::new(values, values.len() / labels.len())?;
    CrossFit::new(x, labels, folds, params)?.logits(x)
}

/// The index of the largest value, or of the first among equals.
fn best(values: impl Iterator<Item = Option<f64>>) -> Option<usize> {
    let known = values
        .enumerate()
        .filter_map(|(index, value)| Some((index, value?)));
    known
        .min_by(|a, b| b.1.total_cmp(&a.1))
        .map(|(index, _)| index)
}

fn mean_difference(values: &[f32], labels: &[bool], width: usize) -> Vec<f32> {
    let positives = labels.iter().filter(|&&label| label).count() as f64;
    let shares = [-1.0 / (labels.len() as f64 - positives), 1.0 / positives];
    let mut sums = vec![0.0; width];
    for (row, &label) in values.chunks(width).zip(labels) {
        for (sum, &value) in sums.iter_mut().zip(row) {
            *sum += shares[usize::from(label)] * f64::from(value);
        }
    }
    sums.into_iter().map(|sum| sum as f32).collect()
}
