//! What `/metrics` counts. No label holds text of a request.

use prometheus::core::Collector;
use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, Opts, Registry,
    TextEncoder,
};

const SECONDS: [f64; 12] = [
    0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 120.0,
];
const BATCH_SIZES: [f64; 9] = [1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0, 256.0];

pub struct Metrics {
    registry: Registry,
    /// By route and status.
    pub requests: IntCounterVec,
    /// By route.
    pub seconds: HistogramVec,
    pub in_flight: IntGauge,
    pub batch_size: Histogram,
    pub scored: IntCounter,
    pub flagged: IntCounter,
    pub generated_tokens: IntCounter,
}

impl Metrics {
    pub fn new() -> Self {
        fn add<M: Collector + Clone + 'static>(to: &Registry, metric: prometheus::Result<M>) -> M {
            let added = metric.and_then(|one| to.register(Box::new(one.clone())).map(|()| one));
            added.expect("the metrics' names are valid and distinct")
        }
        let registry = Registry::new();
        let opts = |name: &str, help: &str| Opts::new(name, help).namespace("truthpath");
        let histogram =
            |name, help, edges: &[f64]| HistogramOpts::from(opts(name, help)).buckets(edges.into());
        let counter = |name, help| add(&registry, IntCounter::with_opts(opts(name, help)));
        let requests = opts("requests_total", "Requests that were answered");
        let seconds = histogram("request_seconds", "Time until a response begins", &SECONDS);
        let in_flight = opts(
            "requests_in_flight",
            "Requests that wait for the model, or run",
        );
        let batch_size = histogram(
            "batch_size",
            "Requests that the model took together",
            &BATCH_SIZES,
        );
        Self {
            requests: add(
                &registry,
                IntCounterVec::new(requests, &["route", "status"]),
            ),
            seconds: add(&registry, HistogramVec::new(seconds, &["route"])),
            in_flight: add(&registry, IntGauge::with_opts(in_flight)),
            batch_size: add(&registry, Histogram::with_opts(batch_size)),
            scored: counter("replies_scored_total", "Replies that got a score"),
            flagged: counter("replies_flagged_total", "Replies that were flagged"),
            generated_tokens: counter("generated_tokens_total", "Tokens in chat completions"),
            registry,
        }
    }

    /// In Prometheus's text format.
    pub fn text(&self) -> String {
        let text = TextEncoder::new().encode_to_string(&self.registry.gather());
        text.unwrap_or_default()
    }
}
