//! Which proxy a request goes through. The rules are those of httpx, which Python's hub client uses.

use std::net::IpAddr;

use ureq::http::Uri;
use ureq::{Proxy, ProxyProtocol};

use crate::{Error, Result};

/// A variable's name as the user spelled it, and its value.
type Setting = (String, String);

pub(super) struct Proxies {
    http: Option<Setting>,
    https: Option<Setting>,
    /// The entries of `NO_PROXY`.
    direct: Vec<String>,
}

impl Proxies {
    pub fn from_vars(var: impl Fn(&str) -> Option<String>) -> Self {
        // The lower-case name wins, even if it is empty.
        let setting = |name: &str| {
            [name.to_owned(), name.to_uppercase()]
                .into_iter()
                .find_map(|name| var(&name).map(|value| (name, value.trim().to_owned())))
                .filter(|(_, value)| !value.is_empty())
        };
        let (_, direct) = setting("no_proxy").unwrap_or_default();
        let direct = direct.split(',').map(|entry| entry.trim().to_lowercase());
        Self {
            http: setting("http_proxy").or_else(|| setting("all_proxy")),
            https: setting("https_proxy").or_else(|| setting("all_proxy")),
            direct: direct.filter(|entry| !entry.is_empty()).collect(),
        }
    }

    /// The variable whose proxy serves `uri`, if one does.
    pub fn variable(&self, uri: &Uri) -> Option<&str> {
        self.setting(uri).map(|(name, _)| name.as_str())
    }

    pub fn proxy(&self, uri: &Uri) -> Result<Option<Proxy>> {
        // The value is not quoted, because it may hold a password.
        let invalid = |name: &str| {
            Error::Input(format!(
                "{name} is not a proxy's address: write it as http://HOST:PORT or socks5://HOST:PORT"
            ))
        };
        self.setting(uri)
            .map(|(name, address)| parse(address).ok_or_else(|| invalid(name)))
            .transpose()
    }

    fn setting(&self, uri: &Uri) -> Option<&Setting> {
        // A proxy's `localhost` is another machine, so here we part from httpx.
        let is_local = matches!(uri.host(), Some("localhost" | "127.0.0.1" | "[::1]"));
        if is_local || self.direct.iter().any(|entry| covers(entry, uri)) {
            return None;
        }
        match uri.scheme_str() {
            Some("https") => self.https.as_ref(),
            _ => self.http.as_ref(),
        }
    }
}

fn parse(address: &str) -> Option<Proxy> {
    let proxy = Proxy::new(address).ok()?;
    if proxy.protocol() != ProxyProtocol::Socks5 {
        return Some(proxy);
    }
    // The proxy looks the host up, since a node behind one often cannot.
    Proxy::new(&format!("socks5h://{}", address.split_once("://")?.1)).ok()
}

/// Whether an entry of `NO_PROXY` applies to `uri`.
fn covers(entry: &str, uri: &Uri) -> bool {
    let host = uri.host().unwrap_or_default().to_lowercase();
    let (scheme, entry) = match entry.split_once("://") {
        Some((scheme, rest)) => (Some(scheme), rest.trim_end_matches('/')),
        None => (None, entry),
    };
    if scheme.is_some_and(|scheme| scheme != "all" && Some(scheme) != uri.scheme_str()) {
        return false;
    }
    if let Some(inside) = in_network(entry, &host) {
        return inside;
    }
    let name = match entry.rsplit_once(':').filter(|_| !entry.ends_with(']')) {
        Some((name, port)) if uri.port().is_some_and(|own| own.as_str() == port) => name,
        Some(_) => return false,
        None => entry,
    };
    let is_below = |domain: &str| host.ends_with(&format!(".{domain}"));
    match name.strip_prefix("*.").or(name.strip_prefix('.')) {
        Some(domain) => is_below(domain),
        None => name == "*" || name == host || scheme.is_none() && is_below(name),
    }
}

/// `None` unless `entry` is an IP address, or a network such as `10.0.0.0/8`.
fn in_network(entry: &str, host: &str) -> Option<bool> {
    let (network, prefix) = entry.split_once('/').unwrap_or((entry, "128"));
    let prefix: u32 = prefix.parse().ok()?;
    let common = match (network.parse().ok()?, host.trim_matches(['[', ']']).parse()) {
        (network, Ok(host)) if network == host => return Some(true),
        (IpAddr::V4(a), Ok(IpAddr::V4(b))) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        (IpAddr::V6(a), Ok(IpAddr::V6(b))) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        _ => return Some(false),
    };
    Some(common >= prefix)
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    /// `scripts/make_proxy_fixtures.py` asked httpx. Nothing is connected to.
    #[test]
    fn each_address_gets_the_proxy_that_python_gives_it() {
        type Case = (HashMap<String, String>, HashMap<String, Option<String>>);
        let cases = include_str!("../../tests/expected/proxies.json");
        for (variables, routes) in serde_json::from_str::<Vec<Case>>(cases).unwrap() {
            let proxies = Proxies::from_vars(|name| variables.get(name).cloned());
            for (url, expected) in routes {
                let proxy = proxies.proxy(&url.parse().unwrap()).unwrap();
                let found = proxy.as_ref().map(Proxy::host);
                assert_eq!(found, expected.as_deref(), "{url} under {variables:?}");
            }
        }
    }

    #[test]
    fn a_socks_proxy_looks_the_host_up() {
        assert!(!parse("socks5://proxy.test").unwrap().resolve_target());
    }
}
