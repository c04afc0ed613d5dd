//! The body of a request for a chat completion.

use std::hash::{BuildHasher, RandomState};

use axum::http::StatusCode;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use truthpath_data::{ReadOptions, Record};
use truthpath_extract::Sampling;

use super::failure::Failure;
use super::routes::{Shared, record};
use crate::detector::intake::Passages;
use crate::inference::Draft;

/// OpenAI's own limit.
const MOST_STOPS: usize = 4;
/// Holds a passage. It is no part of OpenAI's protocol.
pub const CONTEXT: &str = "context";

type Fields = Map<String, Value>;

pub struct ChatRequest {
    pub record: Record,
    pub draft: Draft,
    pub streams: bool,
    /// Whether a stream ends with the counts of tokens.
    pub with_usage: bool,
}

impl ChatRequest {
    pub fn new(body: &Fields, shared: &Shared) -> Result<Self, Failure> {
        let is_served = |name: &String| {
            shared
                .model
                .iter()
                .any(|own| own.eq_ignore_ascii_case(name))
        };
        if let Some(name) = field(body, "model")?.filter(|name| !is_served(name)) {
            let message = format!(
                "there is no model `{name:.80}` here; ask for `{}`, or start the service with --upstream",
                shared.model[0]
            );
            return Err(Failure::new(
                StatusCode::NOT_FOUND,
                "model_not_found",
                message,
            ));
        }
        refuse_unsupported(body)?;
        let stream_options = field::<Fields>(body, "stream_options")?.unwrap_or_default();
        let (record, most) = (
            conversation(body, shared)?,
            max_tokens(body, shared.options.max_new_tokens)?,
        );
        let draft = shared.intake.generator().draft(&record, most);
        let mut draft = draft.map_err(|why| Failure::of_row(&why))?;
        (draft.sampling, draft.stops) = (sampling(body)?, stops(body)?);
        Ok(Self {
            record,
            draft,
            streams: field(body, "stream")?.unwrap_or(false),
            with_usage: field(&stream_options, "include_usage")?.unwrap_or(false),
        })
    }
}

/// `None` where it is missing or null.
fn field<T: DeserializeOwned>(body: &Fields, name: &'static str) -> Result<Option<T>, Failure> {
    let value = body.get(name).cloned().unwrap_or_default();
    serde_json::from_value(value).map_err(|fault| Failure::in_field(name, fault))
}

/// Ignoring one of these would give another reply than the caller asked for.
fn refuse_unsupported(body: &Fields) -> Result<(), Failure> {
    for (name, harmless) in [
        ("n", json!(1)),
        ("tools", json!([])),
        ("functions", json!([])),
        ("response_format", json!({"type": "text"})),
        ("modalities", json!(["text"])),
        ("logprobs", json!(false)),
        ("logit_bias", json!({})),
        ("presence_penalty", json!(0)),
        ("frequency_penalty", json!(0)),
    ] {
        let is_harmless = |value: &Value| {
            value.is_null()
                || *value == harmless
                || value.is_number() && value.as_f64() == harmless.as_f64()
        };
        if !body.get(name).is_none_or(is_harmless) {
            let fault = format!("this service supports only {harmless}; leave the field out");
            return Err(Failure::in_field(name, fault));
        }
    }
    Ok(())
}

pub fn conversation(body: &Fields, shared: &Shared) -> Result<Record, Failure> {
    let context_field = shared.row_options.context_field.as_deref();
    let refusal = |fault: &str| Failure::in_field("messages", fault);
    let messages = field::<Vec<Fields>>(body, "messages")?.unwrap_or_default();
    if !messages.iter().any(|message| message.contains_key("role")) {
        return Err(refusal(
            r#"give a list such as [{"role": "user", "content": "Hello"}]"#,
        ));
    }
    let (mut row, mut options) = (json!({"messages": messages}), ReadOptions::default());
    options.for_scoring = true;
    let names = context_field.into_iter().chain([CONTEXT]);
    let passage = names
        .filter_map(|name| body.get(name))
        .find(|value| !value.is_null());
    if context_field.is_some() || shared.intake.passages != Passages::Unused {
        // It may be missing, since a caller may have put it into the messages.
        row[CONTEXT] = passage.cloned().unwrap_or(json!(""));
        options.context_field = Some(CONTEXT.into());
    } else if passage.is_some() {
        let fault = "the detector was trained without passages; put the text into a message";
        return Err(Failure::in_field(CONTEXT, fault));
    }
    let (record, _) = record(&row.to_string(), &options).map_err(|fault| refusal(&fault))?;
    match record.reply {
        None => Ok(record),
        Some(_) => Err(refusal(
            "the last message must be the user's; send a finished reply to /v1/score",
        )),
    }
}

/// A reply that runs into the service's `most` ends as any other that is too long.
fn max_tokens(body: &Fields, most: usize) -> Result<usize, Failure> {
    for name in ["max_completion_tokens", "max_tokens"] {
        match field::<usize>(body, name)? {
            Some(0) => return Err(Failure::in_field(name, "ask for 1 or more")),
            Some(asked) => return Ok(asked.min(most)),
            None => {}
        }
    }
    Ok(most)
}

/// Without a temperature the reply is greedy, as the replies in training are.
fn sampling(body: &Fields) -> Result<Option<Sampling>, Failure> {
    let within = |name, most: f32| match field::<f32>(body, name)? {
        Some(value) if !(0.0..=most).contains(&value) => Err(Failure::in_field(
            name,
            format!("choose a number from 0 to {most}"),
        )),
        value => Ok(value),
    };
    let seed = field::<i64>(body, "seed")?.map(i64::cast_unsigned);
    let mut sampling = Sampling::new(seed.unwrap_or_else(|| RandomState::new().hash_one(0)));
    sampling.temperature = within("temperature", 2.0)?.unwrap_or(0.0);
    sampling.top_p = within("top_p", 1.0)?.unwrap_or(1.0);
    Ok((sampling.temperature > 0.0).then_some(sampling))
}

fn stops(body: &Fields) -> Result<Vec<String>, Failure> {
    let stops = match body.get("stop") {
        Some(Value::String(stop)) => vec![stop.clone()],
        _ => field(body, "stop")?.unwrap_or_default(),
    };
    if stops.len() > MOST_STOPS || stops.iter().any(String::is_empty) {
        let fault = format!("give at most {MOST_STOPS} texts, none of them empty");
        return Err(Failure::in_field("stop", fault));
    }
    Ok(stops)
}
