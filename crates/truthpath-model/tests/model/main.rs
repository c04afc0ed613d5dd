//! The crate as its users see it. Expected values come from `scripts/make_token_fixtures.py`.

mod adapters;
mod chat;
mod config;
mod hub;
mod hub_failures;
mod layout;
mod prompts;
// Only Linux answers on the whole loopback network.
#[cfg(target_os = "linux")]
mod proxies;
mod queries;
mod server;
mod support;
mod tokens;
mod weights;
