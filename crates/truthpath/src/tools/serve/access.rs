//! Who may use the service.

use std::net::IpAddr;

use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, Uri, header};
use sha2::{Digest, Sha256};

use super::ServeOptions;
use super::failure::Failure;

/// Holds the service's key where `Authorization` holds the upstream's.
const KEY: HeaderName = HeaderName::from_static("truthpath-key");

/// Takes the service's own key out of the headers, so that it is never passed on.
pub fn admit(
    options: &ServeOptions,
    headers: &mut HeaderMap,
    needs_key: bool,
) -> Result<(), Failure> {
    let own = headers.remove(KEY);
    let Some(key) = &options.api_key else {
        return refuse_web_pages(options, headers);
    };
    // The time that it takes to compare hashes says nothing of the key.
    let is_key = |sent: &str| Sha256::digest(sent.trim()) == Sha256::digest(key);
    let is_bearer = |value: &HeaderValue| {
        let parts = value.to_str().ok().and_then(|text| text.split_once(' '));
        parts.is_some_and(|(scheme, sent)| scheme.eq_ignore_ascii_case("bearer") && is_key(sent))
    };
    if headers.get_all(header::AUTHORIZATION).iter().any(is_bearer) {
        headers.remove(header::AUTHORIZATION);
    } else if needs_key && !own.is_some_and(|sent| sent.to_str().is_ok_and(is_key)) {
        let message = match options.upstream {
            Some(_) => {
                "truthpath's own API key is missing or wrong; send it as `Truthpath-Key: KEY`"
            }
            None => "the API key is missing or wrong; send it as `Authorization: Bearer KEY`",
        };
        return Err(Failure::new(
            StatusCode::UNAUTHORIZED,
            "invalid_api_key",
            message,
        ));
    }
    Ok(())
}

/// A browser lets any page post to this machine, and a page can point its own name here.
fn refuse_web_pages(options: &ServeOptions, headers: &HeaderMap) -> Result<(), Failure> {
    let text = |name| {
        headers
            .get(name)
            .map(|value| value.to_str().unwrap_or_default())
    };
    let host = text(header::HOST).map(|host| host.parse::<Authority>().ok());
    let origin =
        text(header::ORIGIN).map(|origin| origin.parse::<Uri>().ok()?.authority().cloned());
    let is_local = |place: &Option<Authority>| {
        let name = place
            .as_ref()
            .map_or("", |it| it.host().trim_matches(['[', ']']));
        let is_named = ["localhost", &options.host]
            .iter()
            .any(|own| own.eq_ignore_ascii_case(name));
        is_named
            || name
                .parse()
                .is_ok_and(|address: IpAddr| address.is_loopback())
    };
    let (header, fix) = if !options.no_api_key && !host.as_ref().is_none_or(is_local) {
        (
            "Host",
            "call it as localhost, or start it with --api-key or --no-api-key",
        )
    } else if !origin.as_ref().is_none_or(is_local) && origin != host {
        ("Origin", "start it with --api-key")
    } else {
        return Ok(());
    };
    let message = format!("a service without a key refuses a foreign `{header}`; {fix}");
    Err(Failure::new(StatusCode::FORBIDDEN, "forbidden", message))
}
