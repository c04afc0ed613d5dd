//! The closed sets that a study chooses from.

use std::fmt;
use std::str::FromStr;

use crate::base::{Error, Result, named};

named! {
    /// The token whose activations are probed.
    Position {
        /// The last token of the reply's key entity.
        AnswerLast = "answer_last",
        /// The token before the key entity.
        BeforeAnswer = "before_answer",
        /// The reply's last token.
        ReplyLast = "reply_last",
    }
}

named! {
    /// Whether a chat template asks the model to reason before it answers.
    #[derive(Default)]
    Thinking {
        /// It answers at once, if its template lets it.
        #[default]
        Off = "off",
        /// It first writes a `<think>` block.
        On = "on",
    }
}

impl Thinking {
    pub(crate) fn is_off(&self) -> bool {
        *self == Self::Off
    }
}

named! {
    /// Which of the graded replies a study looks at. Detectors always get them all.
    Sample {
        /// Every reply of the rarer grade, and as many of the other, drawn by the seed.
        Balanced = "balanced",
        /// Every reply.
        All = "all",
    }
}

/// A fixed share of a study's chunks, written `I/N` with `I` counted from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    index: usize,
    count: usize,
}

impl Shard {
    pub(crate) const WHOLE: Self = Self { index: 0, count: 1 };

    /// Share `index` of `count`, unless `index` is not below `count`.
    pub fn new(index: usize, count: usize) -> Option<Self> {
        (index < count).then_some(Self { index, count })
    }

    /// Whether the study's `nth` chunk, counted over models and datasets, is this shard's.
    pub(crate) fn owns(self, nth: usize) -> bool {
        nth % self.count == self.index
    }
}

impl FromStr for Shard {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        text.split_once('/')
            .and_then(|(index, count)| Self::new(index.parse().ok()?, count.parse().ok()?))
            .ok_or_else(|| {
                Error::Setting(format!(
                    "`{text}` is not a shard; write I/N with I from 0 to N-1, such as 0/4"
                ))
            })
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}
