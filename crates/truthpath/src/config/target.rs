//! Which tokens, layers and heads a knockout reaches.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use truthpath_data::{QuestionSpans, Record, SpanRule, SpanSource};
use truthpath_extract::{Intervention, Knockout};
use truthpath_model::Config;

use crate::base::{Error, Result, list, named};

named! {
    /// Which of a question's words are blocked.
    #[derive(Default)]
    KnockoutTokens {
        /// The subject and the property.
        #[default]
        Exact = "exact",
        /// What the question is about.
        Subject = "subject",
        /// What it asks of the subject.
        Property = "property",
    }
}

impl KnockoutTokens {
    fn is_exact(&self) -> bool {
        *self == Self::Exact
    }

    /// These words among those that were found; none if the question has no such part.
    pub(crate) fn spans(self, found: QuestionSpans) -> Vec<Range<usize>> {
        match self {
            Self::Exact => found.spans,
            Self::Subject => Vec::from_iter(found.subject),
            Self::Property => found.property,
        }
    }

    /// Who marked these words.
    pub(crate) fn source(self, rule: SpanRule, record: &Record) -> SpanSource {
        match self {
            Self::Exact => rule.question_spans(record).source,
            Self::Subject => span_sources(rule, record)[0],
            Self::Property => span_sources(rule, record)[1],
        }
    }
}

/// Where the marks of the subject and of the property come from. The data may give only one.
pub fn span_sources(rule: SpanRule, record: &Record) -> [SpanSource; 2] {
    let source = |subject: Option<&String>, property: Option<&String>| {
        let mut marked = Record::new("", &*record.question, Vec::new());
        (marked.subject, marked.property) = (subject.cloned(), property.cloned());
        rule.question_spans(&marked).source
    };
    let subject = source(record.subject.as_ref(), None);
    // A property is not looked for inside the subject.
    let found = (record.subject.as_ref()).filter(|_| subject == SpanSource::Data);
    let property = (record.property.as_ref()).map(|property| source(found, Some(property)));
    [subject, property.unwrap_or(SpanSource::Rule)]
}

/// Consecutive layers, counted from 0. It is written `10-15`, which includes both ends, or `12`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Layers {
    pub(crate) first: usize,
    pub(crate) last: usize,
}

impl Layers {
    pub(crate) fn range(self) -> Range<usize> {
        self.first..self.last.saturating_add(1)
    }
}

impl FromStr for Layers {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (first, last) = text.split_once(['-', '–']).unwrap_or((text, text));
        match numbers(first, last) {
            Some((first, last)) if first <= last => Ok(Self { first, last }),
            _ => Err(Error::Setting(format!(
                "`{text}` is not a range of layers; write FIRST-LAST, such as 10-15, or one layer"
            ))),
        }
    }
}

impl fmt::Display for Layers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.first, self.last)
    }
}

/// A query head. It is written `12.3` for head 3 of layer 12, both counted from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Head {
    layer: usize,
    head: usize,
}

impl FromStr for Head {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text
            .split_once('.')
            .and_then(|(layer, head)| numbers(layer, head))
        {
            Some((layer, head)) => Ok(Self { layer, head }),
            None => Err(Error::Setting(format!(
                "`{text}` is not a head; write LAYER.HEAD, such as 12.3"
            ))),
        }
    }
}

impl fmt::Display for Head {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.layer, self.head)
    }
}

fn numbers(first: &str, second: &str) -> Option<(usize, usize)> {
    first.trim().parse().ok().zip(second.trim().parse().ok())
}

/// As a number, the head 12.10 would be 12.1.
macro_rules! stored_as_text {
    ($($name:ident),*) => {$(
        impl TryFrom<String> for $name {
            type Error = Error;

            fn try_from(text: String) -> Result<Self> {
                text.parse()
            }
        }

        impl From<$name> for String {
            fn from(value: $name) -> Self {
                value.to_string()
            }
        }
    )*};
}
stored_as_text!(Layers, Head);

/// By default, the exact tokens in every head of every layer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Target {
    /// The words that are blocked.
    #[serde(
        rename = "knockout_tokens",
        skip_serializing_if = "KnockoutTokens::is_exact"
    )]
    pub tokens: KnockoutTokens,
    /// Without them or `heads`, all layers.
    #[serde(rename = "knockout_layers", skip_serializing_if = "Option::is_none")]
    pub layers: Option<Layers>,
    /// In order, and each once.
    #[serde(rename = "knockout_heads", skip_serializing_if = "Vec::is_empty")]
    pub heads: Vec<Head>,
}

impl Target {
    /// Sorts the heads, so that their order makes no other target.
    pub fn new(tokens: KnockoutTokens, layers: Option<Layers>, heads: &[Head]) -> Self {
        let mut heads = heads.to_vec();
        heads.sort_unstable();
        heads.dedup();
        Self {
            tokens,
            layers,
            heads,
        }
    }

    /// Whether it is the paper's knockout.
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }

    /// Refuses layers and heads that the model lacks.
    pub fn check(&self, model: &str, config: &Config) -> Result<()> {
        let (layers, heads) = (config.layers, config.heads);
        let is_missing = |one: &&Head| one.layer >= layers || one.head >= heads;
        let fault = match (self.layers, self.heads.iter().find(is_missing)) {
            (Some(_), _) if !self.heads.is_empty() => {
                "`knockout_heads` names its own layers; leave out `knockout_layers`".into()
            }
            (Some(named), _) if named.last >= layers => format!(
                "`knockout_layers` is {named}, but {model} has the layers 0 to {}",
                layers - 1
            ),
            (_, Some(head)) => format!(
                "`knockout_heads` holds {head}, but {model} has the layers 0 to {}, each with the \
                 heads 0 to {}",
                layers - 1,
                heads - 1
            ),
            _ => return Ok(()),
        };
        Err(Error::Setting(fault))
    }

    /// Blocks attention to these positions in the target's layers or heads.
    pub fn knockout(&self, keys: Vec<usize>, mode: Knockout) -> Intervention {
        let knockout = Intervention::knockout(keys, mode);
        match self.layers {
            Some(layers) => knockout.layers(layers.range()),
            None if self.heads.is_empty() => knockout,
            None => knockout.heads(self.heads.iter().map(|one| (one.layer, one.head)).collect()),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} tokens in ", self.tokens)?;
        match self.layers {
            Some(Layers { first, last }) if first == last => write!(f, "layer {first}"),
            Some(layers) => write!(f, "layers {layers}"),
            None if self.heads.is_empty() => write!(f, "all layers"),
            None => write!(f, "the heads {}", list(&self.heads)),
        }
    }
}
