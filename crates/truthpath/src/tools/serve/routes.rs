//! The routes, and what every request passes on its way to one: the key, and the limits.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::StreamExt;
use serde_json::{Map, Value, json};
use truthpath_data::{Fields, ReadOptions, Record};

use super::failure::Failure;
use super::metrics::Metrics;
use super::queue::{Place, Queue, Task};
use super::upstream::{self, Upstream};
use super::{ServeOptions, access, chat};
use crate::base::list;
use crate::detector::Detector;
use crate::detector::intake::Intake;
use crate::detector::lines::add_setting;

const SCORE: &str = "/v1/score";
const CHAT: &str = "/v1/chat/completions";
const MODELS: &str = "/v1/models";
const HEALTH: &str = "/health";
const METRICS: &str = "/metrics";
const ROUTES: [&str; 5] = [SCORE, CHAT, MODELS, HEALTH, METRICS];

/// A caller that takes longer over its body loses its place.
const BODY_TIME: Duration = Duration::from_secs(30);
/// Many clients read no response until they have sent their body, so this much of a refused one is
/// taken and thrown away.
const DISCARDED_BYTES: usize = 64 << 20;

pub struct Shared {
    pub options: ServeOptions,
    pub queue: Queue,
    /// Its name, and the hub id or folder that it came from.
    pub model: [String; 2],
    pub intake: Intake,
    context_field: Option<String>,
    pub upstream: Option<Upstream>,
    /// In seconds since 1970.
    pub started: u64,
    /// How many chat completions have got an id.
    pub completions: AtomicU64,
    pub row_options: ReadOptions,
    metrics: Arc<Metrics>,
}

pub fn now() -> u64 {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH);
    elapsed.unwrap_or_default().as_secs()
}

impl Shared {
    pub fn new(
        (options, upstream): (ServeOptions, Option<Upstream>),
        detector: &Detector,
        row_options: ReadOptions,
        queue: Queue,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self {
            options,
            queue,
            model: detector.model_names().map(Into::into),
            intake: detector.intake.clone(),
            context_field: detector.context_field().map(Into::into),
            upstream,
            started: now(),
            completions: AtomicU64::new(0),
            row_options,
            metrics,
        }
    }

    /// A place in the queue, and the body's JSON object as text and as fields.
    pub async fn admit(&self, body: Body) -> Result<(Place, String, Map<String, Value>), Failure> {
        let place = self.queue.place();
        let bytes = read(
            body,
            place.as_ref().map_or(0, |_| self.options.max_body_bytes),
        )
        .await;
        let (place, bytes) = (place?, bytes?);
        let text =
            String::from_utf8(bytes).map_err(|_| Failure::invalid("the body is not UTF-8"))?;
        let fields =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|cause| {
                Failure::invalid(format!("the body is not one JSON object: {cause}"))
            })?;
        Ok((place, text, fields))
    }

    /// Tokenises beside the model's thread, so that a row which is refused delays no other.
    pub async fn prepare<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let shared = Arc::clone(self);
        let done = tokio::task::spawn_blocking(move || work(&shared)).await;
        done.unwrap_or_else(|_| Err(Failure::internal()))
    }

    /// The record's scores, as `detect` writes them.
    pub async fn score(self: &Arc<Self>, place: Place, record: Record) -> Result<Value, Failure> {
        let count = move |shared: &Self| {
            let tokens = shared
                .intake
                .count(&record)
                .map_err(|why| Failure::of_row(&why))?;
            Ok((record, tokens))
        };
        let (record, tokens) = self.prepare(count).await?;
        let ticket = self.queue.submit(place, record, Task::Score(tokens))?;
        Ok(ticket.outcome().await?.line)
    }
}

/// The body, unless it has more than `most` bytes.
async fn read(body: Body, most: usize) -> Result<Vec<u8>, Failure> {
    let (mut pieces, mut kept, mut length) = (body.into_data_stream(), Vec::new(), 0);
    let whole = tokio::time::timeout(BODY_TIME, async {
        while length <= most.saturating_add(DISCARDED_BYTES)
            && let Some(piece) = pieces.next().await
        {
            let piece = piece.map_err(|_| Failure::invalid("the body was cut short"))?;
            length += piece.len();
            if length <= most {
                kept.extend_from_slice(&piece);
            }
        }
        Ok(())
    });
    match whole.await {
        _ if length > most => {
            let message = format!(
                "the body has more than {most} bytes; shorten it, or raise --max-body-bytes"
            );
            Err(Failure::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                "request_too_large",
                message,
            ))
        }
        Err(_) => {
            let message = format!(
                "the body did not arrive within {} seconds",
                BODY_TIME.as_secs()
            );
            Err(Failure::new(
                StatusCode::REQUEST_TIMEOUT,
                "request_timeout",
                message,
            ))
        }
        Ok(whole) => whole.map(|()| kept),
    }
}

/// Reads a row as `detect` does.
pub fn record(row: &str, options: &ReadOptions) -> Result<(Record, Fields), String> {
    Record::with_fields(row, 1, options).map_err(|error| match error {
        truthpath_data::Error::BadLine { cause, .. } => cause,
        other => other.to_string(),
    })
}

pub fn router(shared: Arc<Shared>) -> Router {
    let unknown = async || {
        let message = format!("there is no such route; the service has {}", list(ROUTES));
        Failure::new(StatusCode::NOT_FOUND, "unknown_url", message)
    };
    let wrong_method = async || {
        let message = format!("{SCORE} and {CHAT} take POST, and the other routes GET");
        Failure::new(
            StatusCode::METHOD_NOT_ALLOWED,
            "method_not_allowed",
            message,
        )
    };
    let (chat, models) = match shared.upstream {
        Some(_) => (post(upstream::complete), get(upstream::models)),
        None => (post(chat::complete), get(models)),
    };
    Router::new()
        .route(SCORE, post(score))
        .route(CHAT, chat)
        .route(MODELS, models)
        .route(HEALTH, get(async || Json(json!({"status": "ok"}))))
        .route(METRICS, get(metrics))
        .fallback(unknown)
        .method_not_allowed_fallback(wrong_method)
        .layer(middleware::from_fn_with_state(
            Arc::clone(&shared),
            check_and_count,
        ))
        .with_state(shared)
}

async fn check_and_count(
    State(shared): State<Arc<Shared>>,
    mut request: Request,
    next: Next,
) -> Response {
    let route = ROUTES
        .into_iter()
        .find(|&route| route == request.uri().path());
    let (route, started) = (route.unwrap_or("other"), Instant::now());
    let response = match access::admit(&shared.options, request.headers_mut(), route != HEALTH) {
        Ok(()) => next.run(request).await,
        Err(refusal) => {
            let _ = read(request.into_body(), 0).await;
            refusal.into_response()
        }
    };
    let Metrics {
        requests, seconds, ..
    } = &*shared.metrics;
    requests
        .with_label_values(&[route, response.status().as_str()])
        .inc();
    seconds
        .with_label_values(&[route])
        .observe(started.elapsed().as_secs_f64());
    response
}

async fn score(State(shared): State<Arc<Shared>>, body: Body) -> Result<Json<Value>, Failure> {
    let (place, row, given) = shared.admit(body).await?;
    let (record, fields) = record(&row, &shared.row_options).map_err(Failure::invalid)?;
    if let Some(name) = fields.unused_passage() {
        let fault = match record.context {
            Some(_) => {
                "it looks like a second passage, and the detector reads one field; join the two, or leave one out"
            }
            None => {
                "it looks like a passage, and the detector would not read it; leave it out, or serve a detector that was trained with passages"
            }
        };
        return Err(Failure::in_field(name, fault));
    }
    let wants_reply = given.get("reply").is_some_and(Value::is_null);
    if let Some(name) = fields
        .unused()
        .next()
        .filter(|_| record.reply.is_none() && !wants_reply)
    {
        let fault = r#"this field is not read, and the row has no reply; send the reply as `reply`, or `"reply": null` to have the model write one"#;
        return Err(Failure::in_field(name, fault));
    }
    let mut line = shared.score(place, record.clone()).await?;
    add_setting(
        &mut line,
        &shared.intake.shown(&record),
        shared.context_field.as_deref(),
    );
    Ok(Json(line))
}

async fn models(State(shared): State<Arc<Shared>>) -> Json<Value> {
    let model = json!({"id": shared.model[0], "object": "model", "created": shared.started, "owned_by": "truthpath"});
    Json(json!({"object": "list", "data": [model]}))
}

async fn metrics(State(shared): State<Arc<Shared>>) -> impl IntoResponse {
    shared
        .metrics
        .in_flight
        .set(shared.queue.in_flight() as i64);
    (
        [(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)],
        shared.metrics.text(),
    )
}
