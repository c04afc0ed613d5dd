//! One model on one dataset after probing: what every experiment starts from.

use std::iter::zip;

use truthpath_probe::detection::logistic;
use truthpath_probe::{Bootstrap, Folds, Ranking};

use super::measures::{Stat, stat};
use super::{Chunks, Rankings, Scored};
use crate::base::Result;
use crate::config::{Position, Sample, Site};
use crate::store::Pair;
use crate::store::rows::{Question, WEIGHTS, weights_tensor};
use crate::store::tensors::LayerFile;

/// A probe says "correct" from this probability up.
const THRESHOLD: f64 = 0.5;
pub const RESAMPLES: usize = 1000;

pub struct Probed<'a> {
    pub pair: Pair<'a>,
    pub chunks: Chunks<'a>,
    /// The questions that are not left out. An "index" counts these; a "row" counts all.
    pub questions: Vec<Question>,
    pub labels: Vec<bool>,
    /// Equal for equal questions and equal subjects.
    pub groups: Vec<usize>,
    /// One for each seed.
    pub repeats: Vec<Scored>,
    /// Where claims are judged: the layer with the highest AUROC under the first seed.
    pub layer: Option<usize>,
    /// Resamples `groups`.
    pub bootstrap: Bootstrap,
}

/// One question before one layer's probe, under one seed.
#[derive(Clone, Copy)]
pub struct Case {
    pub repeat: usize,
    pub index: usize,
    pub layer: usize,
    pub correct: bool,
    /// The probe's probability of "correct".
    pub clean: f64,
    pub knockout: f64,
}

impl Case {
    pub fn said_correct(&self) -> bool {
        self.clean >= THRESHOLD
    }

    /// Whether the probability `p` gives another verdict than the clean one.
    pub fn flips(&self, p: f64) -> bool {
        self.said_correct() != (p >= THRESHOLD)
    }

    pub fn q_anchored(&self) -> bool {
        self.flips(self.knockout)
    }

    /// ΔP: how `p` changes the probability of the class that was first predicted.
    pub fn delta(&self, p: f64) -> f64 {
        if self.said_correct() {
            p - self.clean
        } else {
            self.clean - p
        }
    }
}

/// One layer's stored probes: for each fold, its weights and then its bias.
pub struct LayerWeights {
    values: Vec<f32>,
    width: usize,
}

impl LayerWeights {
    pub fn direction(&self, fold: usize) -> &[f32] {
        &self.values[fold * (self.width + 1)..][..self.width]
    }

    /// The probability of "correct" from the probe that left out `fold`.
    pub fn probability(&self, fold: usize, activation: &[f32]) -> f64 {
        let bias = f64::from(self.values[fold * (self.width + 1) + self.width]);
        let terms = zip(self.direction(fold), activation);
        logistic(terms.fold(bias, |sum, (&w, &x)| sum + f64::from(w) * f64::from(x)))
    }
}

impl<'a> Probed<'a> {
    /// The scores of every seed must be sound.
    pub fn open(chunks: Chunks<'a>) -> Result<Self> {
        let pair = chunks.pair;
        let read = |repeat| Scored::read(&chunks.folder.scores(pair, repeat));
        let repeats: Vec<_> = pair.repeats().map(read).collect::<Result<_>>()?;
        let mut questions = repeats[0].questions.clone();
        questions.retain(|question| question.left_out.is_none());
        let groups: Vec<_> = questions.iter().filter_map(|q| q.group).collect();
        let best = repeats[0]
            .probes
            .iter()
            .filter(|probe| (probe.site, probe.position) == pair.reading())
            .filter_map(|probe| Some((probe.layer, probe.auroc?)))
            .max_by(|a, b| a.1.total_cmp(&b.1));
        Ok(Self {
            pair,
            chunks,
            labels: questions.iter().filter_map(|q| q.correct).collect(),
            bootstrap: Bootstrap::new(&groups, RESAMPLES, pair.manifest.seed),
            questions,
            groups,
            repeats,
            layer: best.map(|(layer, _)| layer),
        })
    }

    /// A statistic of the questions' weights, with its interval from resampling the groups.
    pub fn estimate(&self, statistic: impl Fn(&[f64]) -> Option<f64> + Sync) -> Stat {
        stat(self.bootstrap.estimate(statistic))
    }

    /// The run's folds for other labels of these questions, or why there are none.
    pub fn folds(&self, repeat: usize, labels: &[bool]) -> Result<Folds, String> {
        let (count, seed) = (
            self.pair.manifest.settings.probing.folds,
            self.pair.seed(repeat),
        );
        Folds::stratified(labels, &self.groups, count, seed).map_err(|why| why.to_string())
    }

    /// The sample's questions and the surplus ones.
    pub fn graded(&self) -> impl Iterator<Item = &Question> + Clone {
        (self.repeats[0].questions.iter()).filter(|question| question.correct.is_some())
    }

    /// Whether the sample was drawn so that half of it is right.
    pub fn is_balanced(&self) -> bool {
        let has_both = self.labels.contains(&true) && self.labels.contains(&false);
        self.pair.sample() == Sample::Balanced && has_both
    }

    pub fn index_of(&self, row: usize) -> Option<usize> {
        self.questions.binary_search_by_key(&row, |q| q.row).ok()
    }

    pub fn fold(&self, repeat: usize, index: usize) -> Option<usize> {
        self.repeats[repeat].questions[self.questions[index].row].fold
    }

    /// Why the probe that defines the pathways is missing at this layer, if it is.
    pub fn reason(&self, layer: usize) -> Option<String> {
        self.reason_at(self.pair.reading(), layer)
    }

    fn reason_at(&self, (site, position): (Site, Position), layer: usize) -> Option<String> {
        let probes = self.repeats.iter().flat_map(|scored| &scored.probes);
        probes
            .filter(|probe| (probe.site, probe.position, probe.layer) == (site, position, layer))
            .find_map(|probe| probe.reason.clone())
    }

    /// Every question under every seed; none where the layer has no probe.
    pub fn cases(&self, layer: usize) -> Vec<Case> {
        let mut cases = Vec::new();
        for (repeat, scored) in self.repeats.iter().enumerate() {
            let scores = scored.at(self.pair.reading()).enumerate();
            cases.extend(scores.filter_map(|(index, score)| {
                Some(Case {
                    repeat,
                    index,
                    layer,
                    correct: score.correct,
                    clean: (*score.p_clean.get(layer)?)?,
                    knockout: (*score.p_knockout.get(layer)?)?,
                })
            }));
        }
        cases
    }

    /// One probe's held-out scores, or why there are none.
    pub fn rankings(&self, place: (Site, Position), layer: usize) -> Result<Rankings, String> {
        if let Some(reason) = self.reason_at(place, layer) {
            return Err(reason);
        }
        let rank = |scored: &Scored| {
            let scores: Vec<_> = scored
                .at(place)
                .filter_map(|s| *s.p_clean.get(layer)?)
                .collect();
            let folds: Vec<_> = scored.questions.iter().filter_map(|q| q.fold).collect();
            Ranking::new(&scores, &self.labels, &folds).map_err(|error| error.to_string())
        };
        self.repeats
            .iter()
            .map(rank)
            .collect::<Result<_, _>>()
            .map(Rankings)
    }

    /// The probes that define the pathways at a layer; `None` where there are none.
    pub fn weights(&self, repeat: usize, layer: usize) -> Result<Option<LayerWeights>> {
        let (pair, (site, position)) = (self.pair, self.pair.reading());
        let first = self.repeats[repeat].at((site, position)).next();
        if first.and_then(|score| *score.p_clean.get(layer)?).is_none() {
            return Ok(None);
        }
        let scores = self.chunks.folder.scores(pair, repeat);
        let (folds, width) = (pair.manifest.settings.probing.folds, pair.model.width);
        let values = LayerFile::open(&scores.path().join(WEIGHTS))?.layer(
            &weights_tensor(site, position),
            [pair.model.layers, folds, width + 1],
            layer,
        )?;
        Ok(Some(LayerWeights { values, width }))
    }
}
