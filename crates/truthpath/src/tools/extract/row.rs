//! One row of `extract`: its tokens, the position that is read, and what is knocked out.

use std::ops::Range;

use serde_json::Value;
use truthpath_data::TextRow;
use truthpath_extract::Intervention;
use truthpath_model::{Config, Text, Tokenizer};

use super::ExtractJob;
use crate::tools::texts::Sequence;

/// What a row may have besides its text and its id.
pub const FIELDS: [&str; 3] = ["tokens", "position", "knockout"];

pub struct Row {
    pub id: String,
    pub place: String,
    pub sequence: Sequence,
    /// Whether a key is at or after the position that is read.
    pub has_idle_keys: bool,
}

impl Row {
    pub fn new(
        row: &TextRow,
        tokenizer: Option<&Tokenizer>,
        config: &Config,
        job: &ExtractJob,
    ) -> Result<Self, String> {
        let [tokens, position, knockout] = FIELDS.map(|name| {
            let value = row.others.get(name);
            value.filter(|value| !value.is_null() && value.as_str() != Some(""))
        });
        let text = row
            .text
            .as_ref()
            .zip(tokenizer)
            .map(|(text, tokenizer)| tokenizer.encode_text(text));
        let text = text.transpose().map_err(|error| error.to_string())?;
        let mut tokens = match (&text, tokens) {
            (Some(text), None) => text.tokens.clone(),
            (None, Some(ids)) => serde_json::from_value(ids.clone())
                .map_err(|_| "`tokens` is not a list of token ids")?,
            _ => return Err("give either `text` or `tokens`".into()),
        };

        let last = tokens.len().checked_sub(1).ok_or("it has no tokens")?;
        let position = position.map_or(Ok(last), |value| index(value, last, "`position` is"))?;
        let items = match knockout {
            Some(Value::Array(items)) => items.iter().collect(),
            one => Vec::from_iter(one),
        };
        let mut keys = Vec::new();
        for item in items {
            match item {
                Value::String(words) => keys.extend(tokens_of(words, text.as_ref())?),
                number => keys.push(index(number, last, "`knockout` holds")?),
            }
        }
        // A token still attends to itself, so only earlier keys matter.
        let has_idle_keys = keys.iter().any(|&key| key >= position);
        keys.retain(|&key| key < position);

        tokens.truncate(position + 1);
        let mut sequence = Sequence::new(tokens, config)?;
        sequence.intervention =
            (!keys.is_empty()).then(|| Intervention::knockout(keys, job.knockout));
        Ok(Self {
            id: row.id.clone(),
            place: row.place.to_string(),
            sequence,
            has_idle_keys,
        })
    }
}

/// A position from 0 or, as in Python, back from -1.
fn index(value: &Value, last: usize, what: &str) -> Result<usize, String> {
    let count = last as i64 + 1;
    // pandas writes 3 as 3.0 in a column that has gaps.
    match value
        .as_f64()
        .filter(|number| number.fract() == 0.0)
        .map(|number| number as i64)
    {
        Some(number) if (-count..count).contains(&number) => Ok(number.rem_euclid(count) as usize),
        _ => Err(format!(
            "{what} {value}, and the tokens are at 0 to {last}, or -{count} to -1"
        )),
    }
}

/// The tokens of every place where the text has these words.
fn tokens_of(words: &str, text: Option<&Text>) -> Result<Vec<usize>, String> {
    let text = text.ok_or("`knockout` holds words, which need a `text` in place of `tokens`")?;
    let places = occurrences(words.trim(), &text.text);
    let keys: Vec<_> = places
        .into_iter()
        .flat_map(|bytes| text.tokens_in(bytes))
        .collect();
    if keys.is_empty() {
        let words: String = words.chars().take(80).collect();
        return Err(format!(
            "`knockout` holds {words:?}, and the text does not have it as whole words in that case"
        ));
    }
    Ok(keys)
}

fn occurrences(words: &str, text: &str) -> Vec<Range<usize>> {
    // Scripts without case, such as Chinese, may have no spaces between their words.
    let joins = |c: char| c.is_lowercase() || c.is_uppercase() || c.is_ascii_digit();
    let is_edge = |at: usize| !(text[..at].ends_with(joins) && text[at..].starts_with(joins));
    let places = text
        .match_indices(words)
        .map(|(start, _)| start..start + words.len());
    places
        .filter(|place| is_edge(place.start) && is_edge(place.end))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::occurrences;

    #[test]
    fn words_are_found_whole_and_everywhere() {
        assert_eq!(occurrences("Peru", "Peru, Perugia, Peru's"), [0..4, 15..19]);
        assert_eq!(occurrences("秘鲁", "秘鲁的首都在秘鲁"), [0..6, 18..24]);
        assert!(occurrences("19", "in 1945").is_empty());
    }
}
