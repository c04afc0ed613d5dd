//! Passes chat completions on to another service, and adds the scores to what comes back.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader};
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use axum::http::{self, HeaderMap, Method, StatusCode, Uri, header};
use axum::response::Response;
use futures_util::stream;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use truthpath_data::Record;
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};

use super::chat::add_scores;
use super::chat_request::{CONTEXT, conversation};
use super::failure::Failure;
use super::queue::Place;
use super::routes::Shared;
use crate::base::{Error, Result};

const CHAT: &str = "/chat/completions";
/// These describe one connection, and are not passed on in either direction.
const OF_CONNECTION: &str = "host connection keep-alive content-length transfer-encoding te trailer upgrade \
     expect accept-encoding proxy-authorization proxy-authenticate";
/// As long as OpenAI's client waits.
const PATIENCE: Duration = Duration::from_secs(600);

pub struct Upstream {
    agent: Agent,
    /// The URL before and after a route.
    around: [String; 2],
}

/// A response's body, line by line.
type Lines = mpsc::Receiver<io::Result<Vec<u8>>>;

impl Upstream {
    /// `url` is what OpenAI's client takes as its `base_url`.
    pub fn new(url: &str) -> Result<Self> {
        let parsed = url.parse::<Uri>().ok();
        let parts = parsed
            .as_ref()
            .and_then(|it| Some((it.scheme_str()?, it.authority()?, it.path(), it.query())));
        let Some((scheme @ ("http" | "https"), authority, path, query)) = parts else {
            let fault = "--upstream is no URL; give one such as https://api.openai.com/v1";
            return Err(Error::Setting(fault.into()));
        };
        let path = match path.trim_end_matches('/') {
            "" => "/v1",
            path => path.trim_end_matches(CHAT),
        };
        #[allow(
            deprecated,
            reason = "ring is the lighter build, as in truthpath-model"
        )]
        let crypto = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(Arc::new(crypto))
            .root_certs(RootCerts::PlatformVerifier);
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .accept_encoding("identity")
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_connect(Some(Duration::from_secs(20)))
            .timeout_per_read(Some(PATIENCE));
        Ok(Self {
            agent: config.build().new_agent(),
            around: [
                format!("{scheme}://{authority}{path}"),
                query.map_or(String::new(), |it| format!("?{it}")),
            ],
        })
    }

    /// The connection closes when the lines are dropped.
    async fn call(
        &self,
        route: &str,
        headers: HeaderMap,
        body: Option<String>,
    ) -> Result<(Response<()>, Lines), Failure> {
        let mut request = http::Request::new(());
        *request.uri_mut() = self.around.join(route).parse().map_err(failed)?;
        *request.headers_mut() = passed_on(headers);
        let (agent, (begin, head), (send, lines)) =
            (self.agent.clone(), oneshot::channel(), mpsc::channel(16));
        // Not one of the runtime's threads, which it would wait for when it stops.
        std::thread::spawn(move || {
            let response = match body {
                None => agent.run(request),
                Some(body) => {
                    *request.method_mut() = Method::POST;
                    agent.run(request.map(|()| body))
                }
            };
            let (head, body) = match response {
                Ok(response) => response.into_parts(),
                Err(cause) => return drop(begin.send(Err(failed(cause)))),
            };
            let _ = begin.send(Ok(head));
            let mut body = BufReader::new(body.into_reader());
            loop {
                let mut line = Vec::new();
                let read = body.read_until(b'\n', &mut line);
                let is_last = !matches!(read, Ok(1..));
                if send.blocking_send(read.map(|_| line)).is_err() || is_last {
                    return;
                }
            }
        });
        let head = head.await.map_err(failed)??;
        let mut response = Response::new(());
        (*response.status_mut(), *response.headers_mut()) = (head.status, passed_on(head.headers));
        Ok((response, lines))
    }
}

fn passed_on(mut headers: HeaderMap) -> HeaderMap {
    for name in OF_CONNECTION.split_whitespace() {
        headers.remove(name);
    }
    headers
}

fn failed(cause: impl std::fmt::Display) -> Failure {
    let message = format!("the upstream service did not answer: {cause}");
    Failure::new(StatusCode::BAD_GATEWAY, "upstream_failed", message)
}

async fn whole(mut lines: Lines) -> Result<Vec<u8>, Failure> {
    let mut body = Vec::new();
    while let Some(line) = lines.recv().await {
        body.extend(line.map_err(failed)?);
    }
    Ok(body)
}

pub async fn models(
    State(shared): State<Arc<Shared>>,
    headers: HeaderMap,
) -> Result<Response, Failure> {
    let (upstream, _place) = (
        shared.upstream.as_ref().ok_or_else(Failure::internal)?,
        shared.queue.place()?,
    );
    let (head, lines) = upstream.call("/models", headers, None).await?;
    let body = whole(lines).await?;
    Ok(head.map(|()| body.into()))
}

pub async fn complete(
    State(shared): State<Arc<Shared>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Failure> {
    let (place, mut text, mut fields) = shared.admit(body).await?;
    let asked = conversation(&fields, &shared);
    // The passage is for us, and OpenAI refuses a field that it does not know.
    let count = fields.len();
    fields.retain(|name, _| {
        name != CONTEXT && Some(name) != shared.row_options.context_field.as_ref()
    });
    if fields.len() < count {
        text = Value::from(fields).to_string();
    }
    let upstream = shared.upstream.as_ref().ok_or_else(Failure::internal)?;
    let (head, lines) = upstream.call(CHAT, headers, Some(text)).await?;
    let scorer = Scorer {
        shared: Arc::clone(&shared),
        place,
        asked,
        replies: BTreeMap::new(),
    };
    let kind = head.headers().get(header::CONTENT_TYPE);
    if kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream")) {
        return Ok(head.map(|()| scorer.streamed(lines)));
    }
    let mut body = whole(lines).await?;
    if head.status().is_success()
        && let Some(scored) = { scorer }.with_scores(&body, "message").await
    {
        body = scored.into();
    }
    Ok(head.map(|()| body.into()))
}

/// Scores the replies to one request.
struct Scorer {
    shared: Arc<Shared>,
    place: Place,
    asked: Result<Record, Failure>,
    /// The text so far of each choice.
    replies: BTreeMap<u64, String>,
}

impl Scorer {
    /// Every line goes on as it comes. Only a chunk that ends a reply waits, for its scores.
    fn streamed(self, lines: Lines) -> Body {
        Body::from_stream(stream::unfold(
            (self, lines),
            async |(mut scorer, mut lines)| {
                let mut line = lines.recv().await?;
                if let Ok(line) = &mut line
                    && let Some(chunk) = line.strip_prefix(b"data:")
                    && let Some(scored) = scorer.with_scores(chunk, "delta").await
                {
                    let end = &line[line.trim_ascii_end().len()..];
                    *line = [b"data: ", scored.as_bytes(), end].concat();
                }
                Some((line, (scorer, lines)))
            },
        ))
    }

    /// A response or a chunk, whose choices hold their text under `part`. `None` if it ends no reply.
    async fn with_scores(&mut self, json: &[u8], part: &str) -> Option<String> {
        let (mut response, mut lines) = (serde_json::from_slice::<Value>(json).ok()?, Vec::new());
        for (number, choice) in (0..).zip(response["choices"].as_array()?) {
            let index = choice["index"].as_u64().unwrap_or(number);
            let content = &choice[part]["content"];
            let blocks = content
                .as_array()
                .into_iter()
                .flatten()
                .map(|block| &block["text"]);
            self.replies
                .entry(index)
                .or_default()
                .extend(blocks.chain([content]).filter_map(Value::as_str));
            if part == "message"
                || choice["finish_reason"]
                    .as_str()
                    .is_some_and(|it| !it.is_empty())
            {
                let reply = self.replies.remove(&index).unwrap_or_default();
                let mut line = self.score(reply).await;
                if let Ok(line) = &mut line {
                    line["truncated"] = (choice["finish_reason"] == "length").into();
                }
                lines.push(line.unwrap_or_else(|fault| json!({"error": fault.message})));
            }
        }
        let mut lines = lines.into_iter();
        let mut first = lines.next()?;
        if lines.len() > 0 {
            first["other_choices"] = lines.collect();
        }
        add_scores(&mut response, first);
        Some(response.to_string())
    }

    async fn score(&self, reply: String) -> Result<Value, Failure> {
        if reply.trim().is_empty() {
            return Err(Failure::invalid("the reply has no text to score"));
        }
        let mut record = self.asked.clone()?;
        record.reply = Some(reply);
        self.shared.score(Arc::clone(&self.place), record).await
    }
}
