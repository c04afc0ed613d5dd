//! The arithmetic of a span detector, from its probes' logits to those of tokens, sentences and the
//! reply. Every logit is that of being right.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use truthpath_extract::Site;
use truthpath_probe::detection::{Mlp, logistic};

use super::novelty::Novelty;
use super::reply::{Reply, Sentence};

pub const SITE: Site = Site::ResidPost;
/// How many tokens on either side the three moving means take in.
const REACHES: [usize; 3] = [2, 7, 20];
/// The features of a token, of a sentence and of a reply, after they are [`crossed`].
pub const WIDTHS: [usize; 3] = [25, 9, 15];
/// Those that format 2 had, which come first.
pub const FIRST_WIDTHS: [usize; 3] = [11, 3, 6];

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
    /// Absent in format 2.
    #[serde(default, with = "stored_network")]
    pub network: Option<Mlp>,
    /// The fewest and the most sentences in a reply of training. Others count as the nearest of these.
    #[serde(default)]
    pub lengths: [usize; 2],
    /// In a flagged reply, the words with a token whose probability is below this are doubtful.
    #[serde(default = "even_odds")]
    pub word_threshold: f64,
}

fn even_odds() -> f64 {
    0.5
}

/// Its weights are stored as a tensor.
mod stored_network {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use truthpath_probe::detection::Mlp;

    #[derive(Serialize, Deserialize)]
    struct Stored {
        biases: Vec<f32>,
        outputs: Vec<f32>,
        bias: f32,
    }

    pub fn serialize<S: Serializer>(network: &Option<Mlp>, to: S) -> Result<S::Ok, S::Error> {
        let stored = |it: &Mlp| Stored {
            biases: it.biases.clone(),
            outputs: it.outputs.clone(),
            bias: it.bias,
        };
        network.as_ref().map(stored).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Mlp>, D::Error> {
        let network = |Stored {
                           biases,
                           outputs,
                           bias,
                       }| Mlp {
            weights: Vec::new(),
            biases,
            outputs,
            bias,
        };
        Ok(Option::deserialize(from)?.map(network))
    }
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
            weights: (0..WIDTHS[2]).map(|at| f64::from(at == 2)).collect(),
        }
    }

    /// Each row has `width` features. Those past the last weight do not count.
    pub fn logits(&self, features: &[f32], width: usize) -> Vec<f64> {
        let logit = |row: &[f32]| {
            let terms = row.iter().zip(&self.weights);
            terms.fold(self.bias, |sum, (&value, weight)| {
                sum + weight * f64::from(value)
            })
        };
        features.chunks(width).map(logit).collect()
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
    /// `activation` gives the vector of a scored token at a layer.
    pub fn logits<'a>(
        &self,
        reply: &Reply,
        activation: impl Fn(usize, usize) -> &'a [f32],
    ) -> Logits {
        let width = self.weights.len() / self.layers.len();
        let probe = |token: usize| {
            let values = self
                .layers
                .iter()
                .flat_map(|&layer| activation(token, layer));
            (values.zip(&self.weights)).fold(self.bias, |sum, (&value, &weight)| {
                sum + f64::from(value * weight)
            })
        };
        let probed = Vec::from_iter((0..reply.token_bytes.len()).map(probe));
        let read = |sentence: &Sentence| {
            let mut pooled = vec![0.0; 2 * width];
            for &layer in &self.layers {
                pool(&mut pooled, sentence, |token| activation(token, layer));
            }
            self.network
                .as_ref()
                .map_or(0.0, |network| network.logit(&pooled))
        };
        let read = Vec::from_iter(reply.sentences.iter().map(read));
        let length = reply
            .sentences
            .len()
            .min(self.lengths[1])
            .max(self.lengths[0])
            .max(1);
        let features = token_features(&probed, &read, &reply.sentences, &reply.novelty, length);
        let tokens = self.token.logits(&features, WIDTHS[0]);
        let features = sentence_features(&tokens, &read, &reply.sentences, length);
        let sentences = self.sentence.logits(&features, WIDTHS[1]);
        let features = reply_features(&tokens, &sentences, &read, &reply.novelty, length);
        Logits {
            reply: self.reply.logits(&features, WIDTHS[2])[0],
            tokens,
            sentences,
        }
    }
}

/// Adds one layer to what the network reads of a sentence: its last token, and its tokens' mean.
pub fn pool<'a>(pooled: &mut [f32], sentence: &Sentence, token: impl Fn(usize) -> &'a [f32]) {
    let (last, mean) = pooled.split_at_mut(pooled.len() / 2);
    let add = |sums: &mut [f32], at, share: f32| {
        (sums.iter_mut().zip(token(at))).for_each(|(sum, value)| *sum += share * value);
    };
    add(last, sentence.tokens.end - 1, 1.0);
    for at in sentence.tokens.clone() {
        add(mean, at, 1.0 / sentence.tokens.len() as f32);
    }
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn least(values: &[f64]) -> f64 {
    values.iter().copied().fold(f64::INFINITY, f64::min)
}

/// Each row, then the logarithm of the reply's `length` in sentences, and then the row times that. A
/// short reply is mostly wrong by a contradiction and a long one by additions, so they need other weights.
fn crossed<const N: usize>(rows: impl Iterator<Item = [f64; N]>, length: usize) -> Vec<f32> {
    let length = (length as f64).ln();
    let cross = |row: [f64; N]| {
        row.into_iter()
            .chain([length])
            .chain(row.map(|it| it * length))
    };
    rows.flat_map(cross).map(|value| value as f32).collect()
}

fn moving_means(values: &[f64], reach: usize) -> Vec<f64> {
    let around =
        |at: usize| mean(&values[at.saturating_sub(reach)..values.len().min(at + reach + 1)]);
    (0..values.len()).map(around).collect()
}

/// For each of `count` tokens, its sentence's value. White space between sentences goes with the one before it.
fn by_token(count: usize, sentences: &[Sentence], value: impl Fn(usize) -> f64) -> Vec<f64> {
    let mut values = vec![value(0); count];
    for (number, sentence) in sentences.iter().enumerate() {
        let Range { start, end } = sentence.tokens;
        let next = sentences
            .get(number + 1)
            .map_or(count, |next| next.tokens.start);
        values[start..next.max(end)].fill(value(number));
    }
    values
}

fn sentence_means(values: &[f64], sentences: &[Sentence]) -> Vec<f64> {
    by_token(values.len(), sentences, |number| {
        mean(&values[sentences[number].tokens.clone()])
    })
}

/// A token's activations cannot show what follows it, so its neighbours' logits count too. `read` has the
/// network's logit for each sentence.
pub fn token_features(
    probed: &[f64],
    read: &[f64],
    sentences: &[Sentence],
    novelty: &Novelty,
    length: usize,
) -> Vec<f32> {
    let moving = REACHES.map(|reach| moving_means(probed, reach));
    let of_sentence = sentence_means(probed, sentences);
    let (whole, worst) = (mean(probed), least(&moving[1]));
    let new_nearby = moving_means(&novelty.tokens, REACHES[1]);
    let new_in_sentence = sentence_means(&novelty.tokens, sentences);
    let read = by_token(probed.len(), sentences, |number| read[number]);
    let rows = (0..probed.len()).map(|at| {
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
            read[at],
        ]
    });
    crossed(rows, length)
}

pub fn sentence_features(
    tokens: &[f64],
    read: &[f64],
    sentences: &[Sentence],
    length: usize,
) -> Vec<f32> {
    let rows = sentences.iter().zip(read).map(|(sentence, &read)| {
        let own = &tokens[sentence.tokens.clone()];
        [mean(own), least(own), (own.len() as f64).ln(), read]
    });
    crossed(rows, length)
}

pub fn reply_features(
    tokens: &[f64],
    sentences: &[f64],
    read: &[f64],
    novelty: &Novelty,
    length: usize,
) -> Vec<f32> {
    let expected_wrong: f64 = sentences.iter().map(|&logit| logistic(-logit)).sum();
    let row = [
        mean(tokens),
        least(tokens),
        least(sentences),
        expected_wrong.max(f64::MIN_POSITIVE).ln(),
        (tokens.len() as f64).ln(),
        (novelty.words as f64).ln_1p(),
        least(read),
    ];
    crossed([row].into_iter(), length)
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
        let (logits, read) = ([1.0, 3.0, 8.0, -2.0, 0.0], [7.0, 6.0]);
        let novelty = Novelty {
            tokens: vec![1.0, 0.0, 0.0, 1.0, 1.0],
            words: 1,
        };
        let tokens = token_features(&logits, &read, &sentences, &novelty, 2);
        let column = |at| Vec::from_iter(tokens.chunks(WIDTHS[0]).map(|row| row[at]));
        assert_eq!(column(1), [4.0, 2.5, 2.0, 2.25, 2.0]);
        assert_eq!(column(4), [2.0, 2.0, 2.0, -1.0, -1.0]);
        assert_eq!(tokens[..8], [1.0, 4.0, 2.0, 2.0, 2.0, 2.0, 2.0, 0.0]);
        assert_eq!(tokens[8..11], [1.0, 0.6, 0.5]);
        assert_eq!(column(10), [0.5, 0.5, 0.5, 1.0, 1.0]);
        assert_eq!(column(11), [7.0, 7.0, 7.0, 6.0, 6.0]);
        let (mut pooled, values) = ([0.0, 10.0], logits.map(|logit| [logit as f32]));
        pool(&mut pooled, &sentences[0], |token| &values[token]);
        assert_eq!(pooled, [3.0, 12.0]);
        let two = 2f32.ln();
        let found = sentence_features(&logits, &read, &sentences, 2);
        assert_eq!(found[..7], [2.0, 1.0, two, 7.0, two, 2.0 * two, two]);
        assert_eq!(found[WIDTHS[1]..][..4], [-1.0, -2.0, two, 6.0]);
        let found = reply_features(&logits, &[0.0, 0.0], &read, &novelty, 2);
        assert_eq!(
            found[..9],
            [2.0, -2.0, 0.0, 0.0, 5f32.ln(), two, 6.0, two, 2.0 * two]
        );
        assert_eq!(found.len(), WIDTHS[2]);
    }
}
