//! The arithmetic of a span detector, from its probes' logits to those of tokens, sentences and the
//! reply. Every logit is that of being right.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use truthpath_extract::{Direction, Outcome, Site};
use truthpath_probe::detection::logistic;

use super::novelty::Novelty;
use super::reply::{Reply, Sentence};

pub const SITE: Site = Site::ResidPost;
/// How many tokens on either side the three moving means take in.
const REACHES: [usize; 3] = [2, 7, 20];
/// The features of a token, of a sentence and of a reply.
pub const WIDTHS: [usize; 3] = [11, 3, 6];

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename = "spans")]
pub struct SpanScorer {
    pub layers: Vec<usize>,
    /// `[layers, width]`. Their products with a token's activations, plus `bias`, add up to the mean
    /// logit of the probes. It is stored as a tensor.
    #[serde(skip)]
    pub weights: Vec<f32>,
    pub bias: f64,
    pub token: Regression,
    pub sentence: Regression,
    pub reply: Regression,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Regression {
    pub bias: f64,
    pub weights: Vec<f64>,
}

impl Regression {
    /// Of the [`reply_features`].
    pub fn worst_sentence() -> Self {
        Self {
            bias: 0.0,
            weights: vec![0.0, 0.0, 1.0, 0.0, 0.0, 0.0],
        }
    }

    pub fn logits(&self, features: &[f32]) -> Vec<f64> {
        let logit = |row: &[f32]| {
            let terms = row.iter().zip(&self.weights);
            terms.fold(self.bias, |sum, (&value, weight)| {
                sum + weight * f64::from(value)
            })
        };
        features.chunks(self.weights.len()).map(logit).collect()
    }
}

/// Of one reply.
#[derive(Clone)]
pub struct Logits {
    pub tokens: Vec<f64>,
    pub sentences: Vec<f64>,
    pub reply: f64,
}

impl SpanScorer {
    pub fn directions(&self) -> Vec<Direction> {
        let weights = self.weights.chunks(self.weights.len() / self.layers.len());
        let direction =
            |(&layer, values): (&usize, &[f32])| Direction::new(SITE, layer, values.into());
        self.layers.iter().zip(weights).map(direction).collect()
    }

    /// `outcome` holds the reply's dot products with the [`directions`](Self::directions).
    pub fn logits(&self, reply: &Reply, outcome: &Outcome) -> Logits {
        let dots = (0..).map_while(|token| outcome.clean.dots(token));
        let probed = dots.map(|dots| {
            dots.iter()
                .fold(self.bias, |sum, &dot| sum + f64::from(dot))
        });
        let features = token_features(&Vec::from_iter(probed), &reply.sentences, &reply.novelty);
        let tokens = self.token.logits(&features);
        let sentences = self
            .sentence
            .logits(&sentence_features(&tokens, &reply.sentences));
        let features = reply_features(&tokens, &sentences, &reply.novelty);
        Logits {
            reply: self.reply.logits(&features)[0],
            tokens,
            sentences,
        }
    }
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn least(values: &[f64]) -> f64 {
    values.iter().copied().fold(f64::INFINITY, f64::min)
}

fn narrowed<const N: usize>(rows: impl Iterator<Item = [f64; N]>) -> Vec<f32> {
    rows.flatten().map(|value| value as f32).collect()
}

fn moving_means(values: &[f64], reach: usize) -> Vec<f64> {
    let around =
        |at: usize| mean(&values[at.saturating_sub(reach)..values.len().min(at + reach + 1)]);
    (0..values.len()).map(around).collect()
}

/// For each token, the mean over its sentence. White space between sentences goes with the one before it.
fn sentence_means(values: &[f64], sentences: &[Sentence]) -> Vec<f64> {
    let mut means = vec![mean(&values[sentences[0].tokens.clone()]); values.len()];
    for (number, sentence) in sentences.iter().enumerate() {
        let Range { start, end } = sentence.tokens;
        let next = sentences
            .get(number + 1)
            .map_or(values.len(), |next| next.tokens.start);
        means[start..next.max(end)].fill(mean(&values[start..end]));
    }
    means
}

/// A token's activations cannot show what follows it, so its neighbours' logits count too.
pub fn token_features(probed: &[f64], sentences: &[Sentence], novelty: &Novelty) -> Vec<f32> {
    let moving = REACHES.map(|reach| moving_means(probed, reach));
    let of_sentence = sentence_means(probed, sentences);
    let (whole, worst) = (mean(probed), least(&moving[1]));
    let new_nearby = moving_means(&novelty.tokens, REACHES[1]);
    let new_in_sentence = sentence_means(&novelty.tokens, sentences);
    narrowed((0..probed.len()).map(|at| {
        let [near, middle, far] = moving.each_ref().map(|means| means[at]);
        [
            probed[at],
            near,
            middle,
            far,
            of_sentence[at],
            whole,
            worst,
            (at as f64).ln_1p(),
            novelty.tokens[at],
            new_nearby[at],
            new_in_sentence[at],
        ]
    }))
}

pub fn sentence_features(tokens: &[f64], sentences: &[Sentence]) -> Vec<f32> {
    narrowed(sentences.iter().map(|sentence| {
        let own = &tokens[sentence.tokens.clone()];
        [mean(own), least(own), (own.len() as f64).ln()]
    }))
}

pub fn reply_features(tokens: &[f64], sentences: &[f64], novelty: &Novelty) -> Vec<f32> {
    let expected_wrong: f64 = sentences.iter().map(|&logit| logistic(-logit)).sum();
    let row = [
        mean(tokens),
        least(tokens),
        least(sentences),
        expected_wrong.max(f64::MIN_POSITIVE).ln(),
        (tokens.len() as f64).ln(),
        (novelty.words as f64).ln_1p(),
    ];
    narrowed([row].into_iter())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn features_match_arithmetic_by_hand() {
        // The third token is the white space between two sentences.
        let sentences = [0..2, 3..5].map(|tokens| Sentence {
            bytes: 0..0,
            tokens,
        });
        let logits = [1.0, 3.0, 8.0, -2.0, 0.0];
        let novelty = Novelty {
            tokens: vec![1.0, 0.0, 0.0, 1.0, 1.0],
            words: 1,
        };
        let tokens = token_features(&logits, &sentences, &novelty);
        let column = |at| Vec::from_iter(tokens.chunks(WIDTHS[0]).map(|row| row[at]));
        assert_eq!(column(1), [4.0, 2.5, 2.0, 2.25, 2.0]);
        assert_eq!(column(4), [2.0, 2.0, 2.0, -1.0, -1.0]);
        assert_eq!(tokens[..8], [1.0, 4.0, 2.0, 2.0, 2.0, 2.0, 2.0, 0.0]);
        assert_eq!(tokens[8..11], [1.0, 0.6, 0.5]);
        assert_eq!(column(10), [0.5, 0.5, 0.5, 1.0, 1.0]);
        let two = 2f32.ln();
        assert_eq!(
            sentence_features(&logits, &sentences),
            [2.0, 1.0, two, -1.0, -2.0, two]
        );
        assert_eq!(
            reply_features(&logits, &[0.0, 0.0], &novelty),
            [2.0, -2.0, 0.0, 0.0, 5f32.ln(), two]
        );
    }
}
