//! Which failures may pass, and how long to keep trying.

use std::time::{Duration, Instant};

use super::Hub;
use crate::Error;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// The hub counts requests in windows of five minutes.
const LONGEST_PAUSE: Duration = Duration::from_secs(301);
const LONGEST_SILENT_PAUSE: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) enum Failure {
    /// 401 or 403.
    Denied(u16),
    /// 404. It is `certain` when the hub itself vouched for it by naming the commit.
    Absent { certain: bool },
    /// 408, 429 or 5xx, with the pause that the server asked for.
    Busy(u16, Option<Duration>),
    /// The connection or the content went wrong.
    Passing(String),
    /// Asking again would get the same answer.
    Lasting(String),
    /// The fault is on this side.
    Local(Error),
}

impl Failure {
    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Absent { .. })
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Local(error)
    }
}

impl From<ureq::Error> for Failure {
    fn from(error: ureq::Error) -> Self {
        match error {
            ureq::Error::Timeout(_) => Self::Passing("timed out".into()),
            ureq::Error::Io(cause) => Self::Passing(cause.to_string()),
            ureq::Error::Rustls(_) | ureq::Error::Tls(_) => Self::Lasting(error.to_string()),
            // These would quote the address, which may hold a password or a signature.
            ureq::Error::BadUri(_) | ureq::Error::Http(_) => {
                Self::Lasting("the address is not valid".into())
            }
            _ => Self::Passing(error.to_string()),
        }
    }
}

pub(super) struct Patience<'a> {
    hub: &'a Hub,
    longest_pause: Duration,
    retries: u32,
    used: u32,
    /// When to stop retrying a server that does not answer at all.
    deadline: Option<Instant>,
}

impl<'a> Patience<'a> {
    pub fn lookup(hub: &'a Hub) -> Self {
        Self {
            hub,
            longest_pause: LONGEST_PAUSE,
            retries: 3,
            used: 0,
            deadline: Some(Instant::now() + Duration::from_secs(4)),
        }
    }

    /// A check reports a rate limit instead of waiting it out.
    pub fn check(hub: &'a Hub) -> Self {
        Self {
            longest_pause: LONGEST_SILENT_PAUSE,
            ..Self::lookup(hub)
        }
    }

    /// A large file is worth waiting out a break of half a minute.
    pub fn download(hub: &'a Hub, bytes: u64) -> Self {
        Self {
            retries: if bytes > 64 << 20 { 7 } else { 3 },
            deadline: None,
            ..Self::lookup(hub)
        }
    }

    pub fn renew(&mut self) {
        self.used = 0;
    }

    /// Pauses before another try, or hands the failure back.
    pub fn wait(&mut self, failure: Failure) -> Result<(), Failure> {
        let backoff = FIRST_PAUSE * 2_u32.pow(self.used);
        let pause = match &failure {
            Failure::Busy(_, asked) => asked.unwrap_or(backoff),
            Failure::Passing(_) if self.deadline.is_none_or(|end| Instant::now() < end) => backoff,
            _ => return Err(failure),
        };
        if self.used == self.retries || pause > self.longest_pause {
            return Err(failure);
        }
        if let Failure::Busy(status, Some(_)) = failure
            && pause > LONGEST_SILENT_PAUSE
        {
            let (seconds, advice) = (pause.as_secs(), self.hub.client.rate_advice(status));
            (self.hub.notices)(&format!(
                "Waiting {seconds} s, as the hub asks (HTTP {status}){advice}"
            ));
        }
        self.used += 1;
        std::thread::sleep(pause);
        Ok(())
    }

    pub fn run<T>(mut self, attempt: impl Fn() -> Result<T, Failure>) -> Result<T, Failure> {
        loop {
            match attempt() {
                Ok(value) => return Ok(value),
                Err(failure) => self.wait(failure)?,
            }
        }
    }
}
