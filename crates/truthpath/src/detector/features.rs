//! What a detector reads of a reply: activations, and how sure the model was of each token.

use serde::{Deserialize, Serialize};

use crate::base::Result;
use crate::config::{Position, Site};
use crate::store::rows::{Answer, Capture};

/// Replies with their activations, from a run folder or fresh from the model.
pub trait Features {
    fn answers(&self) -> &[Answer];

    fn width(&self) -> usize;

    /// `[answers, width]`.
    fn layer(&self, source: Source, layer: usize) -> Result<Vec<f32>>;
}

/// One vector a layer, named like its tensor in a chunk.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Source {
    pub site: Site,
    pub capture: Capture,
}

impl Source {
    pub fn all(sites: &[Site], positions: &[Position]) -> Vec<Self> {
        let at = |&site| {
            let captures = Capture::all(positions).into_iter();
            captures.map(move |capture| Self { site, capture })
        };
        sites.iter().flat_map(at).collect()
    }

    pub fn position(self) -> Option<Position> {
        match self.capture {
            Capture::Clean(position) | Capture::Knockout(position) => Some(position),
            Capture::Prompt => None,
        }
    }

    pub fn is_knocked_out(self) -> bool {
        matches!(self.capture, Capture::Knockout(_))
    }

    pub fn knocked_out(self) -> Self {
        let capture = self.position().map_or(self.capture, Capture::Knockout);
        Self { capture, ..self }
    }
}

impl From<Source> for String {
    fn from(source: Source) -> Self {
        source.capture.tensor(source.site)
    }
}

impl TryFrom<String> for Source {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let mut known = Self::all(Site::ALL, Position::ALL).into_iter();
        known
            .find(|&source| String::from(source) == name)
            .ok_or_else(|| format!("unknown activation `{name}`"))
    }
}

/// A summary of the reply's tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TokenStat {
    LogitMean,
    LogitMin,
    LogitMax,
    ProbMean,
    ProbMin,
    ProbMax,
    LogProbMean,
    LogProbMin,
    LogProbSum,
    LogLength,
}

impl TokenStat {
    /// Of the tokens after any reasoning block. NaN or infinite where they were not scored.
    pub fn of(self, answer: &Answer) -> f64 {
        let block = answer.reasoning_tokens;
        let [logits, logs] = [&answer.token_logits, &answer.token_log_probs]
            .map(|values| values.iter().skip(block).map(|&value| f64::from(value)));
        let count = logs.len() as f64;
        match self {
            Self::LogitMean => logits.sum::<f64>() / count,
            Self::LogitMin => logits.fold(f64::NAN, f64::min),
            Self::LogitMax => logits.fold(f64::NAN, f64::max),
            Self::ProbMean => logs.map(f64::exp).sum::<f64>() / count,
            Self::ProbMin => Self::LogProbMin.of(answer).exp(),
            Self::ProbMax => logs.fold(f64::NAN, f64::max).exp(),
            Self::LogProbMean => logs.sum::<f64>() / count,
            Self::LogProbMin => logs.fold(f64::NAN, f64::min),
            Self::LogProbSum => Self::LogProbMean.of(answer) * count,
            Self::LogLength => ((answer.reply_tokens.len() - block) as f64).ln(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::TokenStat::*;
    use super::*;

    #[test]
    fn token_summaries_match_arithmetic_by_hand() {
        let answer = Answer {
            reasoning_tokens: 1,
            reply_tokens: vec![6, 7, 8, 9],
            token_logits: vec![9.0, 3.0, -1.0, 4.0],
            token_log_probs: [0.01_f32, 0.5, 0.125, 1.0].map(f32::ln).into(),
            ..Answer::default()
        };
        let half = 0.5_f64.ln();
        for (stat, expected) in [
            (LogitMean, 2.0),
            (LogitMin, -1.0),
            (LogitMax, 4.0),
            (ProbMean, 1.625 / 3.0),
            (ProbMin, 0.125),
            (ProbMax, 1.0),
            (LogProbMean, 4.0 * half / 3.0),
            (LogProbMin, 3.0 * half),
            (LogProbSum, 4.0 * half),
            (LogLength, 3.0_f64.ln()),
        ] {
            assert!((stat.of(&answer) - expected).abs() < 1e-6, "{stat:?}");
            assert!(!stat.of(&Answer::default()).is_finite(), "{stat:?}");
        }
    }
}
