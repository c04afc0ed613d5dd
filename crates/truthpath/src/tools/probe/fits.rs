//! Each layer's probe, and the controls that it is read against.

use truthpath_probe::{CrossFit, Folds, Matrix, Params, Ranking, for_each_layer};

use super::ProbeJob;
use super::examples::Examples;
use crate::base::{Error, Events, Result, SeededRng, Unit};
use crate::config::Site;
use crate::probing::layer_probe::{Classes, Fitted, LayerProbe};
use crate::probing::measures::Stat;
use crate::probing::rivals::{SHUFFLES, control_layers};
use crate::probing::{Rankings, bag_of_words, bytes_per_layer};

/// Gives one layer's activations as `[rows, width]`.
pub type Read<'a> = &'a (dyn Fn(Site, usize) -> Result<Vec<f32>> + Sync);

pub struct Fits {
    pub sites: Vec<SiteFits>,
    /// Of a probe that sees only which words a text holds.
    pub words: Stat,
    /// Of a probe that sees only how long a text is.
    pub length: Stat,
}

pub struct SiteFits {
    pub site: Site,
    pub layers: Vec<LayerProbe>,
    pub best_layer: Option<usize>,
    pub shuffled: Vec<(usize, Stat)>,
    /// Each fold is scored at the layer that is best on the other folds.
    pub chosen_layer: Stat,
    pub chosen_minus_words: Stat,
}

impl Fits {
    pub fn new(
        job: &ProbeJob,
        examples: &Examples,
        shape: [usize; 3],
        read: Read,
        events: &Events,
    ) -> Result<Self> {
        let classes @ Classes { labels, folds, .. } = &examples.classes;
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
            classes,
            shape,
            read,
            events,
            words: classes.rank(&words),
        };
        Ok(Self {
            sites: job
                .sites
                .iter()
                .map(|&site| fitter.site(site))
                .collect::<Result<_>>()?,
            words: classes.auroc(&fitter.words),
            length: classes.auroc(&classes.rank(&held_out(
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
    classes: &'a Classes,
    shape: [usize; 3],
    read: Read<'a>,
    events: &'a Events,
    words: Result<Rankings, String>,
}

impl Fitter<'_> {
    fn site(&self, site: Site) -> Result<SiteFits> {
        let [count, rows, width] = self.shape;
        let bytes = bytes_per_layer(rows, width);
        let advance = self
            .events
            .counting(format!("Probing {site}"), Unit::Layers, count);
        let read = |layer| (self.read)(site, layer);
        let layers = LayerProbe::of_layers([count, width], self.classes, read, advance)?;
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
            (Ok(probe), Ok(words)) => probe.lead(words, &self.classes.bootstrap),
            (Err(reason), _) | (_, Err(reason)) => Err(reason.clone()),
        };
        Ok(SiteFits {
            site,
            layers,
            best_layer,
            shuffled,
            chosen_layer: self.classes.auroc(&chosen),
            chosen_minus_words,
        })
    }

    fn shuffled(&self, values: &[f32]) -> Stat {
        let (Classes { labels, groups, .. }, job) = (self.classes, self.job);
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
        self.classes
            .auroc(&rankings.map(Rankings).map_err(|why| why.to_string()))
    }

    /// The best layer's own AUROC flatters it, because the same scores picked it.
    fn at_chosen_layers(&self, layers: &[LayerProbe]) -> Result<Rankings, String> {
        let fits: Vec<_> = layers.iter().flat_map(|fit| &fit.nested).collect();
        let choose =
            |fold: usize| Some(fits[best(fits.iter().map(|fit| Some(fit.validation[fold])))?]);
        let chosen: Option<Vec<_>> = (0..self.job.folds).map(choose).collect();
        let chosen = chosen.ok_or(match self.job.folds {
            2 => "choosing a layer needs 3 folds or more",
            _ => "no layer has a probe",
        })?;
        let folds = self.classes.folds.by_row().iter().enumerate();
        let scores = folds.map(|(row, &fold)| chosen[fold].scores[row]);
        self.classes.rank(&Ok(scores.collect()))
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
