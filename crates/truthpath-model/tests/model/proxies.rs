//! Downloads through proxies on the loopback interface.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use truthpath_model::Checkpoint;

use crate::server::{MODEL, Server};
use crate::support::refused;

/// Unlike 127.0.0.1, this loopback address is not exempt from proxies.
const HUB: &str = "127.0.0.2";

/// Speaks HTTP or SOCKS5, and joins every caller to one server.
struct Proxy {
    url: String,
    tunnels: Arc<AtomicUsize>,
}

impl Proxy {
    fn start(scheme: &'static str, server: &Server) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let (target, tunnels) = (server.url.replace("http://", ""), Arc::default());
        let count: Arc<AtomicUsize> = Arc::clone(&tunnels);
        thread::spawn(move || {
            for caller in listener.incoming().flatten() {
                count.fetch_add(1, Ordering::SeqCst);
                let target = target.clone();
                thread::spawn(move || tunnel(scheme, caller, &target));
            }
        });
        Self { url, tunnels }
    }

    fn was_used(&self) -> bool {
        self.tunnels.swap(0, Ordering::SeqCst) > 0
    }
}

fn tunnel(scheme: &str, caller: TcpStream, target: &str) -> io::Result<()> {
    let take = |count: u8| {
        let mut bytes = vec![0; count.into()];
        (&caller).read_exact(&mut bytes).map(|()| bytes)
    };
    if scheme == "socks5" {
        take(take(2)?[1])?;
        (&caller).write_all(&[5, 0])?;
        let is_name = take(4)?[3] == 3;
        take(2 + if is_name { take(1)?[0] } else { 4 })?;
        (&caller).write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
    } else {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            head.extend(take(1)?);
        }
        (&caller).write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    }
    let server = TcpStream::connect(target)?;
    thread::scope(|scope| {
        scope.spawn(|| io::copy(&mut &caller, &mut &server));
        io::copy(&mut &server, &mut &caller)?;
        caller.shutdown(Shutdown::Both)
    })
}

#[test]
fn the_proxy_of_the_scheme_comes_before_all_proxy_which_may_be_socks() {
    let server = Server::start_at(HUB);
    let (http, socks) = (
        Proxy::start("http", &server),
        Proxy::start("socks5", &server),
    );
    for (variable, value, expected) in [
        ("HTTP_PROXY", http.url.as_str(), [true, false]),
        ("HTTPS_PROXY", &http.url, [false, true]),
        ("NO_PROXY", "corp.test, 127.0.0.0/8", [false, false]),
    ] {
        let hub = server.hub_with(&[("ALL_PROXY", &socks.url), (variable, value)]);
        let checkpoint = Checkpoint::open(format!("{MODEL}@{variable}"), &hub).unwrap();
        checkpoint.weights().unwrap();
        assert_eq!([http.was_used(), socks.was_used()], expected, "{variable}");
    }
}

#[test]
fn a_bad_proxy_is_named_without_its_password_and_not_bypassed() {
    let server = Server::start_at(HUB);
    // Another hub, which hangs up on a request for a tunnel.
    let no_proxy = Server::start().url.replace("://", "://me:made-up@");
    for address in [no_proxy.replace("http", "ftp"), no_proxy] {
        let hub = server.hub_with(&[("http_proxy", &address)]);
        assert!(!refused(hub.check_access(), &["http_proxy"]).contains("made-up"));
    }
    assert!(server.state().requests.is_empty());
}
