use std::num::{NonZeroU16, NonZeroUsize};

use truthpath::command::{ServeOptions, Service};

use crate::detect::DetectorFlags;
use crate::terminal;

/// Serve a detector over HTTP: /v1/score, and OpenAI's /v1/chat/completions with scores
///
/// SIGTERM or Ctrl-C finishes the requests that have begun, and a second one stops at once.
#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  truthpath serve --upstream https://api.openai.com/v1
  truthpath serve --detector my-detector
  curl localhost:8000/v1/score -d '{"question": "Who wrote Dune?", "reply": "Frank Herbert"}'"#)]
pub struct Args {
    #[command(flatten)]
    detector: DetectorFlags,
    /// Pass chat completions on to this OpenAI-compatible base URL, and add the scores to its replies
    #[arg(long, value_name = "URL")]
    upstream: Option<String>,
    /// The address to listen on; any but loopback needs --api-key or --no-api-key
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// The port; with 0 the system chooses one
    #[arg(long, default_value_t = 8000)]
    port: u16,
    /// The key that callers must send as `Authorization: Bearer KEY`
    #[arg(
        long,
        value_name = "KEY",
        env = "TRUTHPATH_API_KEY",
        hide_env_values = true
    )]
    api_key: Option<String>,
    /// Let anyone who can reach --host use the service
    #[arg(long, conflicts_with = "api_key")]
    no_api_key: bool,
    /// The most requests that wait or run; a further one gets 429
    #[arg(long, value_name = "N", default_value = "256")]
    max_requests: NonZeroU16,
    /// The largest request body; a larger one gets 413 [default: 1 MiB, or 20 MiB with --upstream, for images]
    #[arg(long, value_name = "BYTES")]
    max_body_bytes: Option<NonZeroUsize>,
    /// The most tokens in a reply that the model writes; a request for more gets so many
    #[arg(long, value_name = "N", default_value = "512")]
    max_new_tokens: NonZeroUsize,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let body_bytes = if args.upstream.is_some() {
        20 << 20
    } else {
        1 << 20
    };
    let service = Service::bind(ServeOptions {
        upstream: args.upstream,
        host: args.host,
        port: args.port,
        api_key: args.api_key,
        no_api_key: args.no_api_key,
        max_requests: args.max_requests.get(),
        max_body_bytes: args.max_body_bytes.map_or(body_bytes, NonZeroUsize::get),
        max_new_tokens: args.max_new_tokens.get(),
    })?;
    let (detector, detail, rows) = args.detector.load()?;
    Ok(service.run(detector, detail, rows, terminal::progress())?)
}
