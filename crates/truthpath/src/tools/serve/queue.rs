//! The bounded line of requests between the routes and the model's thread.

use std::sync::{Arc, Weak, mpsc};

use axum::http::StatusCode;
use serde_json::Value;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use truthpath_data::Record;
use truthpath_extract::Sampling;

use super::failure::Failure;
use crate::inference::Completion;

/// Only a request's [`Ticket`] holds its job, so the job of a caller that leaves is gone at once.
pub type Jobs = mpsc::Receiver<Weak<Job>>;

pub struct Job {
    pub record: Record,
    /// Set for a chat completion.
    pub writing: Option<Writing>,
    pub updates: UnboundedSender<Update>,
}

/// How a chat completion is written.
pub struct Writing {
    pub max_tokens: usize,
    /// Set unless the caller asked for `max_tokens`.
    pub may_shorten: bool,
    pub sampling: Option<Sampling>,
    pub stops: Vec<String>,
    pub streams: bool,
}

pub enum Update {
    /// More of a streamed reply.
    Text(String),
    Done(Result<Outcome, Failure>),
}

pub struct Outcome {
    /// As `detect` writes it.
    pub line: Value,
    pub completion: Option<Completion>,
}

pub struct Queue {
    size: u16,
    places: Arc<Semaphore>,
    jobs: mpsc::Sender<Weak<Job>>,
}

/// A request's place in the queue. Dropping it gives the place up, and ends the request's work.
pub struct Ticket {
    updates: UnboundedReceiver<Update>,
    _job: Arc<Job>,
    _place: OwnedSemaphorePermit,
}

impl Queue {
    pub fn new(size: u16) -> (Self, Jobs) {
        let ((jobs, waiting), places) = (mpsc::channel(), Arc::new(Semaphore::new(size.into())));
        (Self { size, places, jobs }, waiting)
    }

    /// A place is taken before the body is read, so that it bounds the bodies in memory too.
    pub fn place(&self) -> Result<OwnedSemaphorePermit, Failure> {
        Arc::clone(&self.places).try_acquire_owned().map_err(|_| {
            let message = format!(
                "the service takes {} requests at once; try again shortly",
                self.size
            );
            Failure::new(
                StatusCode::TOO_MANY_REQUESTS,
                "rate_limit_exceeded",
                message,
            )
        })
    }

    pub fn submit(
        &self,
        place: OwnedSemaphorePermit,
        record: Record,
        writing: Option<Writing>,
    ) -> Result<Ticket, Failure> {
        let (sender, updates) = unbounded_channel();
        let job = Arc::new(Job {
            record,
            writing,
            updates: sender,
        });
        (self.jobs.send(Arc::downgrade(&job))).map_err(|_| Failure::internal())?;
        Ok(Ticket {
            updates,
            _job: job,
            _place: place,
        })
    }

    pub fn in_flight(&self) -> usize {
        usize::from(self.size) - self.places.available_permits()
    }

    /// Waits until no request has a place, and gives out no more.
    pub async fn close(&self) {
        let _ = self.places.acquire_many(self.size.into()).await;
        self.places.close();
    }
}

impl Ticket {
    pub async fn next(&mut self) -> Update {
        let update = self.updates.recv().await;
        update.unwrap_or(Update::Done(Err(Failure::internal())))
    }

    pub async fn outcome(mut self) -> Result<Outcome, Failure> {
        loop {
            if let Update::Done(outcome) = self.next().await {
                return outcome;
            }
        }
    }
}
