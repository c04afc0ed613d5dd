//! Which failures may pass, and how long to keep trying.

use std::time::{Duration, Instant};

use crate::Error;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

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

pub(super) struct Patience {
    retries: u32,
    used: u32,
    /// When to stop retrying a server that does not answer at all.
    deadline: Option<Instant>,
}

impl Patience {
    pub fn lookup() -> Self {
        Self {
            retries: 3,
            used: 0,
            deadline: Some(Instant::now() + Duration::from_secs(4)),
        }
    }

    /// A large file is worth waiting out a break of half a minute.
    pub fn download(bytes: u64) -> Self {
        Self {
            retries: if bytes > 64 << 20 { 7 } else { 3 },
            used: 0,
            deadline: None,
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
        if self.used == self.retries || pause > LONGEST_PAUSE {
            return Err(failure);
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
