//! Single requests to the hub. Redirects are followed here, so that the token stays with the hub.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ureq::http::{HeaderValue, Method, Request, Response, StatusCode, Uri};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

use super::proxy::Proxies;
use super::repo::{Repo, is_commit};
use super::retry::Failure;
use crate::Error;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_REDIRECTS: usize = 8;

pub(super) struct Client {
    agent: Agent,
    endpoint: String,
    token: Option<Token>,
    proxies: Proxies,
}

pub(super) struct Token {
    pub secret: String,
    /// Where it was read, unless that was `HF_TOKEN`.
    pub file: Option<PathBuf>,
}

/// What the hub says of a file.
pub(super) struct Remote {
    pub address: String,
    pub commit: String,
    /// Names the content: the SHA-256 of a large file, or Git's id of a small one.
    pub etag: String,
    /// A mirror may not know it before it has fetched the file itself.
    pub size: Option<u64>,
}

impl Client {
    pub fn new(
        endpoint: &str,
        token: Option<Token>,
        proxies: Proxies,
        stall_timeout: Duration,
    ) -> Self {
        // ring lacks post-quantum key exchange, which rustls warns of, but it is the lighter build.
        #[allow(deprecated)]
        let crypto = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(Arc::new(crypto))
            .root_certs(RootCerts::PlatformVerifier)
            .build();
        let config = Agent::config_builder()
            .tls_config(tls)
            .user_agent(concat!("truthpath/", env!("CARGO_PKG_VERSION")))
            .accept_encoding("identity")
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(None)
            .timeout_resolve(Some(CONNECT_TIMEOUT))
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_per_read(Some(stall_timeout))
            .build();
        Self {
            agent: config.new_agent(),
            endpoint: endpoint.trim_end_matches('/').to_owned(),
            token,
            proxies,
        }
    }

    pub fn head(&self, address: &str, timeout: Duration) -> Result<Remote, Failure> {
        // The hub describes a large file in its redirect to the storage host.
        let (mut commit, mut linked_etag) = (None, None);
        let response = self.follow(Method::HEAD, address, 0, Some(timeout), |response| {
            let said = |name| header(response, name).map(str::to_owned);
            commit = said("x-repo-commit").or(commit.take());
            linked_etag = said("x-linked-etag").or(linked_etag.take());
            header(response, "x-linked-size").is_some()
        })?;
        let etag = linked_etag.as_deref().or(header(&response, "etag"));
        let size = header(&response, "x-linked-size").or(header(&response, "content-length"));

        // Both become names of files.
        let commit = commit.filter(|commit| is_commit(commit));
        let etag = etag
            .map(|etag| etag.trim_start_matches("W/").trim_matches('"'))
            .filter(|etag| (1..=128).contains(&etag.len()))
            .filter(|etag| etag.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'));
        match (commit, etag) {
            (Some(commit), Some(etag)) => Ok(Remote {
                address: address.to_owned(),
                commit,
                etag: etag.to_owned(),
                // A length of 0 describes the answer to HEAD, not the file.
                size: size
                    .and_then(|size| size.parse().ok())
                    .filter(|&size| size > 0),
            }),
            _ => Err(Failure::Lasting(
                "the answer lacks a valid commit or ETag, so it is not from a hub".into(),
            )),
        }
    }

    /// Asks for the content from byte `from` on. Returns the byte at which the body really starts.
    pub fn get(&self, address: &str, from: u64) -> Result<(u64, Body), Failure> {
        let response = self.follow(Method::GET, address, from, None, |_| false)?;
        if response.status() != StatusCode::PARTIAL_CONTENT {
            return Ok((0, response.into_body()));
        }
        let range = header(&response, "content-range").unwrap_or_default();
        if !range.starts_with(&format!("bytes {from}-")) {
            return Err(Failure::Lasting("it sent the wrong part".into()));
        }
        Ok((from, response.into_body()))
    }

    /// Follows redirects up to a success, or to a redirect that is `enough`.
    fn follow(
        &self,
        method: Method,
        address: &str,
        from: u64,
        timeout: Option<Duration>,
        mut enough: impl FnMut(&Response<Body>) -> bool,
    ) -> Result<Response<Body>, Failure> {
        let hub = parse(&format!("{}{address}", self.endpoint)).ok_or_else(|| {
            Error::Input("HF_ENDPOINT is not an http:// or https:// address: correct it".into())
        })?;
        let mut uri = hub.clone();
        for _ in 0..=MAX_REDIRECTS {
            let mut request = Request::builder().method(&method).uri(&uri);
            if let Some(token) = &self.token
                && origin(&uri) == origin(&hub)
            {
                request = request.header("authorization", bearer(&token.secret)?);
            }
            if from > 0 {
                request = request.header("range", format!("bytes={from}-"));
            }
            let request = request.body(()).map_err(ureq::Error::from)?;
            let mut request = self.agent.configure_request(request);
            if timeout.is_some() {
                request = request.timeout_global(timeout).timeout_per_read(timeout);
            }
            request = request.proxy(self.proxies.proxy(&uri)?);

            let response = self.agent.run(request.build())?;
            refuse_status(&response)?;
            if enough(&response) || response.status().is_success() {
                return Ok(response);
            }
            uri = redirected(&uri, &response)?;
        }
        Err(Failure::Lasting("too many redirects".into()))
    }

    pub fn explain(&self, failure: Failure, repo: &Repo, file: &str) -> Error {
        let file = format!("{file} of {repo}");
        let hub = parse(&self.endpoint);
        let host = hub.as_ref().map(origin).unwrap_or_default();
        let cause = match failure {
            Failure::Local(error) => return error,
            Failure::Absent { .. } => return Error::NotFound(file),
            Failure::Denied(status) => {
                return Error::Denied {
                    page: host + &repo.page(),
                    status,
                    had_token: self.token.is_some(),
                    token_file: self.token.as_ref().and_then(|token| token.file.clone()),
                };
            }
            Failure::Busy(status, pause) => {
                let pause =
                    pause.map(|pause| format!(", and it asks to wait {} s", pause.as_secs()));
                let advice = self.rate_advice(status);
                format!("HTTP {status}{}{advice}", pause.unwrap_or_default())
            }
            Failure::Passing(cause) | Failure::Lasting(cause) => {
                match hub.and_then(|hub| self.proxies.variable(&hub)) {
                    Some(name) => format!("{cause} (through the proxy in {name})"),
                    None => cause,
                }
            }
        };
        Error::Network { file, host, cause }
    }

    /// The end of a sentence about a busy hub.
    pub fn rate_advice(&self, status: u16) -> &'static str {
        match (status, &self.token) {
            (429, None) => "; a token raises the limit, so set HF_TOKEN or run `hf auth login`",
            _ => "",
        }
    }
}

fn header<'a>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

fn bearer(token: &str) -> Result<HeaderValue, Error> {
    let mut value = HeaderValue::try_from(format!("Bearer {token}"))
        .ok()
        .filter(|_| token.bytes().all(|byte| byte.is_ascii_graphic()))
        .ok_or_else(|| {
            Error::Input("HF_TOKEN or the token file holds more than a token: copy it again".into())
        })?;
    value.set_sensitive(true);
    Ok(value)
}

fn refuse_status(response: &Response<Body>) -> Result<(), Failure> {
    match response.status().as_u16() {
        200 | 206 | 301..=303 | 307 | 308 => Ok(()),
        status @ (401 | 403) => Err(Failure::Denied(status)),
        404 => Err(Failure::Absent {
            certain: header(response, "x-repo-commit").is_some(),
        }),
        status @ (408 | 429 | 500..=599) => {
            let limit = header(response, "ratelimit").filter(|_| status == 429);
            let pause = limit
                .and_then(seconds_to_reset)
                .or_else(|| header(response, "retry-after")?.parse().ok());
            Err(Failure::Busy(status, pause.map(Duration::from_secs)))
        }
        status => Err(Failure::Lasting(format!("HTTP {status}"))),
    }
}

/// Reads a header such as `"resolvers";r=0;t=55`, which gives the requests and the seconds left.
fn seconds_to_reset(limits: &str) -> Option<u64> {
    let used_up = |limit: &str| {
        let number = |name: &str| {
            let mut parameters = limit.split(';').filter_map(|part| part.split_once('='));
            let (_, value) = parameters.find(|(key, _)| key.trim() == name)?;
            value.trim().parse::<u64>().ok()
        };
        number("t").filter(|_| number("r").is_none_or(|left| left == 0))
    };
    // The hub rounds down.
    Some(
        limits
            .split(',')
            .filter_map(used_up)
            .max()?
            .saturating_add(1),
    )
}

fn parse(url: &str) -> Option<Uri> {
    let uri: Uri = url.parse().ok()?;
    (matches!(uri.scheme_str(), Some("http" | "https")) && uri.host().is_some()).then_some(uri)
}

/// Scheme, host and port, without any user name or password.
fn origin(uri: &Uri) -> String {
    let port = uri.port().map(|port| format!(":{port}"));
    format!(
        "{}://{}{}",
        uri.scheme_str().unwrap_or_default(),
        uri.host().unwrap_or_default().to_ascii_lowercase(),
        port.unwrap_or_default()
    )
}

fn redirected(from: &Uri, response: &Response<Body>) -> Result<Uri, Failure> {
    let scheme = from.scheme_str().unwrap_or_default();
    let target = match header(response, "location").unwrap_or_default() {
        location if location.starts_with("//") => format!("{scheme}:{location}"),
        location if location.starts_with('/') => origin(from) + location,
        location => location.to_owned(),
    };
    parse(&target)
        .filter(|target| scheme == "http" || target.scheme_str() == Some("https"))
        .ok_or_else(|| Failure::Lasting("it redirects to an invalid or insecure address".into()))
}
