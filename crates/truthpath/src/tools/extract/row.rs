//! One row of `extract`: its tokens, the position that is read, and what is knocked out.

use std::collections::BTreeSet;
use std::ops::Range;

use serde_json::Value;
use truthpath_data::{Record, SpanRule, SpanSource, TextRow, occurrences, question_spans};
use truthpath_extract::Input;
use truthpath_model::{Config, Text, Tokenizer};

use super::ExtractJob;
use crate::config::KnockoutTokens;
use crate::tools::texts::other_text;

/// What is read of a row besides its text and its id.
pub fn fields(job: &ExtractJob) -> Vec<String> {
    let mut fields = vec!["position", "knockout"];
    // Many datasets keep their words in `tokens`, beside the text.
    if job.texts.text_field.is_none() {
        fields.push("tokens");
    }
    if job.blocks_questions {
        fields.extend(["subject", "property"]);
    }
    fields.into_iter().map(String::from).collect()
}

pub struct Row {
    pub id: String,
    pub place: String,
    /// It ends with the token at the row's position, since nothing later can affect that.
    pub input: Input,
    /// The texts of its tokens, if every one is read.
    pub tokens: Vec<String>,
    /// The positions that are blocked, in order.
    pub keys: Vec<usize>,
    /// Whether the row names a key at or after the position that is read.
    pub has_idle_keys: bool,
    /// Who chose the blocked words, if `--knockout-tokens` applies to the row.
    pub marked_by: Option<SpanSource>,
}

impl Row {
    pub fn new(
        row: &TextRow,
        tokenizer: Option<&Tokenizer>,
        config: &Config,
        job: &ExtractJob,
    ) -> Result<Self, String> {
        let [tokens, position, knockout] = ["tokens", "position", "knockout"].map(|name| {
            let value = row.others.get(name);
            value.filter(|value| !value.is_null() && value.as_str() != Some(""))
        });
        let text =
            (row.text.as_ref().zip(tokenizer)).map(|(text, tokenizer)| tokenizer.encode_raw(text));
        let text = text.transpose().map_err(|error| error.to_string())?;
        let mut tokens: Vec<u32> = match (&text, tokens) {
            (Some(text), None) => text.tokens.clone(),
            (None, Some(ids)) => serde_json::from_value(ids.clone())
                .map_err(|_| "`tokens` is not a list of token ids")?,
            _ => {
                return Err(
                    "give either `text` or `tokens`, or name the text with --text-field".into(),
                );
            }
        };

        let last = tokens.len().checked_sub(1).ok_or("it has no tokens")?;
        let position = position.map_or(Ok(last), |value| index(value, last, "`position` is"))?;
        let (mut keys, marked_by) = match knockout {
            Some(own) => (listed_keys(own, text.as_ref(), last)?, None),
            None if job.blocks_questions => {
                let (keys, source) = question_keys(row, text.as_ref(), job.target.tokens)?;
                (keys, Some(source))
            }
            None => (BTreeSet::new(), None),
        };
        // A token still attends to itself, so only earlier keys matter.
        let has_idle_keys = !keys.split_off(&position).is_empty();
        let keys = Vec::from_iter(keys);

        tokens.truncate(position + 1);
        let piece = |at: usize| {
            let text = text.as_ref()?;
            text.text.get(text.token_bytes()[at].clone())
        };
        let pieces = (0..=position).filter(|_| job.every_position);
        let pieces = pieces
            .map(|at| piece(at).unwrap_or_default().to_owned())
            .collect();
        let knockout = job.target.knockout(keys.clone(), job.knockout);
        Ok(Self {
            id: row.id.clone(),
            place: row.place.to_string(),
            input: Input::checked(tokens, config)?.edits([knockout.into()]),
            tokens: pieces,
            keys,
            has_idle_keys,
            marked_by,
        })
    }
}

/// A position from 0 or, as in Python, back from -1.
fn index(value: &Value, last: usize, what: &str) -> Result<usize, String> {
    let count = last as i64 + 1;
    // pandas writes 3 as 3.0 in a column that has gaps.
    let whole = value.as_f64().filter(|number| number.fract() == 0.0);
    match whole.map(|number| number as i64) {
        Some(number) if (-count..count).contains(&number) => Ok(number.rem_euclid(count) as usize),
        _ => Err(format!(
            "{what} {:.80}, and the tokens are at 0 to {last}, or -{count} to -1",
            value.to_string()
        )),
    }
}

/// The keys that a row's `knockout` names: positions, and every place where the text has some words.
fn listed_keys(
    knockout: &Value,
    text: Option<&Text>,
    last: usize,
) -> Result<BTreeSet<usize>, String> {
    let mut keys = BTreeSet::new();
    let items = knockout.as_array();
    for item in items.map_or(std::slice::from_ref(knockout), Vec::as_slice) {
        let Value::String(words) = item else {
            keys.insert(index(item, last, "`knockout` holds")?);
            continue;
        };
        let text =
            text.ok_or("`knockout` holds words, which need a `text` in place of `tokens`")?;
        let found = tokens_in(text, occurrences(&text.text, words));
        if found.is_empty() {
            return Err(format!(
                "`knockout` holds `{words:.80}`, and the text does not have it as whole words"
            ));
        }
        keys.extend(found);
    }
    Ok(keys)
}

/// The keys that a study would block if the text were its question.
fn question_keys(
    row: &TextRow,
    text: Option<&Text>,
    which: KnockoutTokens,
) -> Result<(BTreeSet<usize>, SpanSource), String> {
    let text = text.ok_or("--knockout-tokens needs a `text` in place of `tokens`")?;
    let mut record = Record::new("", text.text.as_str(), Vec::new());
    record.subject = other_text(row, "subject");
    record.property = other_text(row, "property");
    let keys = tokens_in(text, which.spans(question_spans(&record)));
    if keys.is_empty() {
        return Err(format!(
            "--knockout-tokens {which} finds no words in the text; give the row a `subject` and a `property`, or a `knockout`"
        ));
    }
    Ok((keys, which.source(SpanRule::NEWEST, &record)))
}

fn tokens_in(text: &Text, spans: Vec<Range<usize>>) -> BTreeSet<usize> {
    let spans = spans.into_iter();
    spans.flat_map(|bytes| text.tokens_in(bytes)).collect()
}
