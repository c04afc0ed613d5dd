//! The closed sets that a study chooses from.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result};

/// Declares an enum whose variants have one name on the command line and in every file.
macro_rules! named {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_doc])* #[serde(rename = $text)] $variant,)*
        }

        impl $name {
            /// Every choice.
            pub const ALL: &[Self] = &[$(Self::$variant),*];
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(match self { $(Self::$variant => $text,)* })
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::Error;

            fn from_str(text: &str) -> $crate::Result<Self> {
                match text {
                    $($text => Ok(Self::$variant),)*
                    _ => Err($crate::Error::Setting(format!(
                        "`{text}` is not one of {}",
                        $crate::text::list(Self::ALL)
                    ))),
                }
            }
        }
    };
}
pub(crate) use named;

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
