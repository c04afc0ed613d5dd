//! The bounded line of requests between the routes and the model's thread.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};

use axum::http::StatusCode;
use serde_json::Value;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use truthpath_data::Record;

use super::failure::Failure;
use crate::inference::{Completion, Draft};

/// A request's right to be served. It ends when its last copy is dropped.
pub type Place = Arc<OwnedSemaphorePermit>;

pub struct Jobs {
    pub waiting: mpsc::Receiver<Job>,
    /// How many have been sent. The model's thread can look at it between two passes.
    pub sent: Arc<AtomicU64>,
}

pub struct Job {
    pub record: Record,
    pub task: Task,
    /// It closes when the caller leaves.
    pub updates: UnboundedSender<Update>,
}

pub enum Task {
    /// Of a prompt and a reply with so many tokens.
    Score(usize),
    Write {
        draft: Draft,
        streams: bool,
    },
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
    jobs: mpsc::Sender<Job>,
    sent: Arc<AtomicU64>,
}

/// Dropping it ends the request's work.
pub struct Ticket {
    updates: UnboundedReceiver<Update>,
    _place: Place,
}

impl Queue {
    pub fn new(size: u16) -> (Self, Jobs) {
        let ((jobs, waiting), places) = (mpsc::channel(), Arc::new(Semaphore::new(size.into())));
        let sent = Arc::<AtomicU64>::default();
        let queue = Self {
            size,
            places,
            jobs,
            sent: Arc::clone(&sent),
        };
        (queue, Jobs { waiting, sent })
    }

    /// A place is taken before the body is read, so that it bounds the bodies in memory too.
    pub fn place(&self) -> Result<Place, Failure> {
        let place = Arc::clone(&self.places).try_acquire_owned();
        place.map(Arc::new).map_err(|_| {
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

    pub fn submit(&self, place: Place, record: Record, task: Task) -> Result<Ticket, Failure> {
        let (sender, updates) = unbounded_channel();
        let job = Job {
            record,
            task,
            updates: sender,
        };
        self.jobs.send(job).map_err(|_| Failure::internal())?;
        self.sent.fetch_add(1, Ordering::Relaxed);
        Ok(Ticket {
            updates,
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
