//! `truthpath serve`: a detector behind HTTP. One thread speaks the protocol, and another runs the
//! model on whatever requests are waiting.

mod access;
mod chat;
mod chat_request;
mod failure;
mod metrics;
mod queue;
mod routes;
mod upstream;
mod worker;

use std::io;
use std::net::{TcpListener, ToSocketAddrs};
use std::pin::pin;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use axum::serve::ListenerExt;
use futures_util::future::{Either, select};
use futures_util::{Stream, StreamExt, stream};
use tokio::sync::oneshot;

use truthpath_data::ReadOptions;

use crate::base::{At, Error, Event, Events, Result};
use crate::detector::Detector;
use crate::detector::lines::Detail;
use metrics::Metrics;
use queue::Queue;
use routes::Shared;
use upstream::Upstream;
use worker::Worker;

/// How long the last responses may take to leave, once every request has been answered.
const FLUSH: Duration = Duration::from_secs(5);

/// The flags of `truthpath serve`.
#[allow(missing_docs, reason = "the command's help describes them")]
pub struct ServeOptions {
    pub host: String,
    pub port: u16,
    pub api_key: Option<String>,
    pub no_api_key: bool,
    pub max_requests: u16,
    pub max_body_bytes: usize,
    pub max_new_tokens: usize,
    pub upstream: Option<String>,
}

/// A port that is held, but not yet answered.
pub struct Service {
    listener: TcpListener,
    options: ServeOptions,
    upstream: Option<Upstream>,
}

impl Service {
    /// Fails before any weights are loaded.
    pub fn bind(options: ServeOptions) -> Result<Self> {
        let (host, port) = (options.host.trim_matches(['[', ']']), options.port);
        let refuse = |fault: String| Err(Error::Setting(fault));
        let is_sendable =
            |key: &String| !key.is_empty() && key.bytes().all(|one| one.is_ascii_graphic());
        if !options.api_key.as_ref().is_none_or(is_sendable) {
            return refuse(
                "the API key must be one or more ASCII characters, without spaces".into(),
            );
        }
        let Ok(addresses) = (host, port).to_socket_addrs().map(Vec::from_iter) else {
            return refuse(format!(
                "`{host}` is no address; pass --host with one such as 127.0.0.1"
            ));
        };
        let is_local = addresses.iter().all(|address| address.ip().is_loopback());
        if !is_local && options.api_key.is_none() && !options.no_api_key {
            return refuse(format!(
                "other machines can reach {host}; pass --api-key, or --no-api-key to let anyone in"
            ));
        }
        let upstream = options.upstream.as_deref().map(Upstream::new).transpose()?;
        let listener = TcpListener::bind(&addresses[..]).map_err(|cause| {
            let reason = format!("{cause}; choose another --port or --host");
            Error::content(format!("{host}:{port}").as_ref(), reason)
        })?;
        Ok(Self {
            listener,
            options,
            upstream,
        })
    }

    /// Answers requests until a signal ends the service, or its model is lost.
    pub fn run(
        self,
        mut detector: Detector,
        detail: Detail,
        rows: ReadOptions,
        on_event: impl Fn(Event<'_>) + Send + Sync + 'static,
    ) -> Result<()> {
        let most = &mut detector.intake.settings.max_new_tokens;
        *most = self.options.max_new_tokens.min(*most);
        let digest = detector.prepare_to_serve()?;
        let (events, metrics) = (Events::new(on_event), Arc::new(Metrics::new()));
        let (queue, jobs) = Queue::new(self.options.max_requests);
        let shared = Shared::new(
            (self.options, self.upstream),
            &detector,
            rows,
            queue,
            Arc::clone(&metrics),
        );
        let worker = Worker {
            detector,
            digest,
            detail,
            metrics,
            events: events.clone(),
        };
        let (is_alive, has_ended) = oneshot::channel::<()>();
        let worker = thread::spawn(move || {
            let _is_alive = is_alive;
            worker.run(&jobs)
        });

        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build();
        let is_finished = runtime
            .and_then(|runtime| {
                runtime.block_on(listen(self.listener, Arc::new(shared), has_ended, &events))
            })
            .at("the service's port".as_ref())?;
        match is_finished {
            // The queue went with the runtime, which ends the worker.
            true => worker.join().unwrap_or(Ok(())),
            false => Ok(()),
        }
    }
}

/// Returns whether every request was finished.
async fn listen(
    listener: TcpListener,
    shared: Arc<Shared>,
    worker_ends: oneshot::Receiver<()>,
    events: &Events,
) -> io::Result<bool> {
    let mut signals = pin!(signals()?);
    listener.set_nonblocking(true)?;
    events.notice(format!("Listening on http://{}", listener.local_addr()?));
    // A streamed token must not wait for the next one.
    let listener =
        tokio::net::TcpListener::from_std(listener)?.tap_io(|socket| _ = socket.set_nodelay(true));
    let (stop, stopped) = oneshot::channel::<()>();
    let server = axum::serve(listener, routes::router(Arc::clone(&shared)));
    let server = tokio::spawn(
        server
            .with_graceful_shutdown(async { _ = stopped.await })
            .into_future(),
    );

    select(signals.next(), worker_ends).await;
    events.notice("Finishing the requests that have begun; a second signal stops at once");
    drop(stop);
    let finished = pin!(async {
        shared.queue.close().await;
        // A caller that has sent only half of its headers would keep the server waiting for ever.
        let _ = tokio::time::timeout(FLUSH, server).await;
    });
    Ok(matches!(
        select(finished, signals.next()).await,
        Either::Left(_)
    ))
}

#[cfg(unix)]
fn signals() -> io::Result<impl Stream> {
    use tokio::signal::unix::{SignalKind, signal};
    let of = |kind| signal(kind).map(|mut one| stream::poll_fn(move |task| one.poll_recv(task)));
    Ok(stream::select(
        of(SignalKind::terminate())?,
        of(SignalKind::interrupt())?,
    ))
}

#[cfg(windows)]
fn signals() -> io::Result<impl Stream> {
    let mut signal = tokio::signal::windows::ctrl_c()?;
    Ok(stream::poll_fn(move |task| signal.poll_recv(task)))
}
