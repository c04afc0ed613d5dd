//! The crate as its users see it. Expected values come from `scripts/make_token_fixtures.py`.

mod adapters;
mod chat;
mod config;
mod hub;
mod hub_failures;
mod prompts;
mod server;
mod support;
mod tokens;
mod weights;
