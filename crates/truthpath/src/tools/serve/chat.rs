//! `/v1/chat/completions`: OpenAI's responses, whole or streamed, with the scores under `truthpath`.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::chat_request::ChatRequest;
use super::failure::Failure;
use super::queue::{Outcome, Task, Ticket, Update};
use super::routes::{Shared, now};
use crate::inference::reasoning;

pub async fn complete(State(shared): State<Arc<Shared>>, body: Body) -> Result<Response, Failure> {
    let (place, _, fields) = shared.admit(body).await?;
    let request = shared
        .prepare(move |shared| ChatRequest::new(&fields, shared))
        .await?;
    let (streams, number) = (
        request.streams,
        shared.completions.fetch_add(1, Ordering::Relaxed),
    );
    let head = json!({
        "id": format!("chatcmpl-{}-{number}", shared.started),
        "object": if streams { "chat.completion.chunk" } else { "chat.completion" },
        "created": now(),
        "model": shared.model[0],
    });
    let ticket = shared.queue.submit(
        place,
        request.record,
        Task::Write {
            draft: request.draft,
            streams,
        },
    )?;
    if streams {
        return streamed(head, ticket, request.with_usage).await;
    }
    let end = End::new(ticket.outcome().await?);
    let mut message = end.reasoning;
    (message["role"], message["content"]) = ("assistant".into(), end.content.into());
    let mut response = with_choice(&head, "message", message, Some(end.finish_reason));
    response["usage"] = end.usage;
    add_scores(&mut response, end.scores);
    Ok(Json(response).into_response())
}

/// Adds a line of `detect` to a response or a chunk. LangChain drops unknown fields but keeps `usage`
/// whole, so that gets a copy of the reply's score.
pub fn add_scores(response: &mut Value, mut line: Value) {
    if let Some(fields) = line.as_object_mut() {
        fields.retain(|name, _| !["id", "question", "reasoning"].contains(&name.as_str()));
    }
    if response["usage"].is_object() {
        response["usage"]["truthpath"] = match line.get("error") {
            Some(fault) => json!({"error": fault}),
            None => json!({"p_correct": line["p_correct"], "flagged": line["flagged"]}),
        };
    }
    response["truthpath"] = line;
}

/// What is known only when the reply is whole.
struct End {
    content: String,
    /// An object, which holds `reasoning_content` if the model reasoned.
    reasoning: Value,
    finish_reason: &'static str,
    usage: Value,
    scores: Value,
}

impl End {
    fn new(Outcome { line, completion }: Outcome) -> Self {
        let completion = completion.unwrap_or_default();
        let thoughts = reasoning::text(Some(&completion.block));
        Self {
            content: completion.text.unwrap_or_default(),
            reasoning: thoughts.map_or(json!({}), |text| json!({"reasoning_content": text})),
            finish_reason: if completion.truncated {
                "length"
            } else {
                "stop"
            },
            usage: json!({
                "prompt_tokens": completion.prompt_tokens,
                "completion_tokens": completion.reply_tokens,
                "total_tokens": completion.prompt_tokens + completion.reply_tokens,
            }),
            scores: line,
        }
    }
}

fn with_choice(head: &Value, name: &str, message: Value, finish_reason: Option<&str>) -> Value {
    let mut response = head.clone();
    response["choices"] =
        json!([{"index": 0, name: message, "logprobs": null, "finish_reason": finish_reason}]);
    response
}

async fn streamed(head: Value, mut ticket: Ticket, with_usage: bool) -> Result<Response, Failure> {
    // Until the first update, a refusal can still have its own status.
    let first = match ticket.next().await {
        Update::Done(Err(failure)) => return Err(failure),
        first => first,
    };
    let opening = with_choice(
        &head,
        "delta",
        json!({"role": "assistant", "content": ""}),
        None,
    );
    let updates = stream::unfold(Some((Some(first), ticket)), async |state| {
        let (first, mut ticket) = state?;
        let update = match first {
            Some(first) => first,
            None => ticket.next().await,
        };
        let rest = matches!(update, Update::Text(_)).then_some((None, ticket));
        Some((update, rest))
    });
    let chunks = updates.flat_map(move |update| stream::iter(chunks(&head, update, with_usage)));
    let texts = stream::iter([opening])
        .chain(chunks)
        .map(|chunk| chunk.to_string());
    let events = texts.chain(stream::iter(["[DONE]".to_owned()]));
    Ok(
        Sse::new(events.map(|text| Ok::<_, Infallible>(Event::default().data(text))))
            .into_response(),
    )
}

fn chunks(head: &Value, update: Update, with_usage: bool) -> Vec<Value> {
    let end = match update {
        Update::Text(text) => {
            return vec![with_choice(head, "delta", json!({"content": text}), None)];
        }
        Update::Done(Err(failure)) => return vec![failure.body()],
        Update::Done(Ok(outcome)) => End::new(outcome),
    };
    let mut last = with_choice(head, "delta", end.reasoning, Some(end.finish_reason));
    add_scores(&mut last, end.scores);
    let mut usage = head.clone();
    (usage["choices"], usage["usage"]) = (json!([]), end.usage);
    [last]
        .into_iter()
        .chain(with_usage.then_some(usage))
        .collect()
}
