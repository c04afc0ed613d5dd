//! A running `truthpath serve` on a loopback port of its own, and plain HTTP to it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, ChildStderr};
use std::time::Duration;

use serde_json::Value;

use crate::support::Desk;

pub struct Service {
    process: Child,
    log: BufReader<ChildStderr>,
    pub address: String,
}

pub struct Response {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl Response {
    pub fn read(mut stream: TcpStream) -> Self {
        let mut text = String::new();
        stream.read_to_string(&mut text).unwrap();
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        Self {
            status: head[9..12].parse().unwrap(),
            head: head.to_lowercase(),
            body: body.into(),
        }
    }

    #[track_caller]
    pub fn json(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.body);
        serde_json::from_str(&self.body).unwrap()
    }
}

impl Service {
    /// For the detector in `d`.
    pub fn start(desk: &Desk, flags: &str) -> Self {
        let mut process = desk.spawn(&format!("serve --detector d --port 0 {flags}"));
        let mut log = BufReader::new(process.stderr.take().unwrap());
        let mut said = String::new();
        while !said.contains("Listening on") {
            assert!(log.read_line(&mut said).unwrap() > 0, "{said}");
        }
        let address = said.split_once("http://").unwrap().1.trim().into();
        Self {
            process,
            log,
            address,
        }
    }

    /// Sends the head of a request. Under HTTP/1.0 the response is not cut into chunks.
    pub fn open(&self, route: &str, length: usize, header: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream
            .set_read_timeout(Some(Duration::from_secs(120)))
            .unwrap();
        let head = format!("{route} HTTP/1.0\r\n{header}Content-Length: {length}\r\n\r\n");
        stream.write_all(head.as_bytes()).unwrap();
        stream
    }

    pub fn send(&self, route: &str, header: &str, body: &[u8]) -> Response {
        let mut stream = self.open(route, body.len(), header);
        stream.write_all(body).unwrap();
        Response::read(stream)
    }

    pub fn post(&self, path: &str, body: &Value) -> Response {
        self.send(&format!("POST {path}"), "", body.to_string().as_bytes())
    }

    pub fn metric(&self, name: &str) -> f64 {
        let (text, name) = (
            self.send("GET /metrics", "", b"").body,
            format!("truthpath_{name} "),
        );
        let value = text.lines().find_map(|line| line.strip_prefix(&name));
        value.map_or(0.0, |value| value.parse().unwrap())
    }

    #[track_caller]
    pub fn await_in_flight(&self, count: f64) {
        let reached = (0..10_000).any(|_| {
            std::thread::sleep(Duration::from_millis(2));
            self.metric("requests_in_flight") == count
        });
        assert!(reached, "never {count} requests in flight");
    }

    pub fn signal(&self, name: &str) {
        let line = format!("kill -{name} {}", self.process.id());
        assert!(
            std::process::Command::new("sh")
                .args(["-c", &line])
                .status()
                .unwrap()
                .success()
        );
    }

    /// Returns once the service has taken the signal.
    pub fn terminate(&mut self) -> String {
        self.signal("TERM");
        let mut said = String::new();
        while !said.contains("Finishing") {
            assert!(self.log.read_line(&mut said).unwrap() > 0, "{said}");
        }
        said
    }

    pub fn ends_well(&mut self) -> bool {
        self.process.wait().unwrap().success()
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
