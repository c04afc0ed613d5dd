//! The thread that runs the model. It takes all requests that are waiting as one batch.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::failure::Failure;
use super::metrics::Metrics;
use super::queue::{Job, Jobs, Outcome, Update};
use crate::base::{Events, Result};
use crate::detector::lines::{Detail, scored};
use crate::detector::{Detector, Verdict};
use crate::inference::CompletionRequest;

/// Callers that were answered together come back a moment apart. The next batch waits for them for
/// this part of the last one's time, and at most for [`LONGEST_WAIT`].
const WAIT_DIVISOR: u32 = 20;
const LONGEST_WAIT: Duration = Duration::from_millis(25);

/// One for each job.
type Outcomes = Vec<Result<Outcome, Failure>>;
type Work = fn(&mut Worker, &[&Job]) -> Result<Outcomes>;

pub struct Worker {
    pub detector: Detector,
    pub detail: Detail,
    pub metrics: Arc<Metrics>,
    pub events: Events,
}

impl Worker {
    /// Ends when the queue is gone.
    pub fn run(mut self, jobs: &Jobs) {
        let (mut waiting, mut expected, mut deadline) = (Vec::new(), 0, Instant::now());
        loop {
            while waiting.len() < expected
                && let Ok(job) =
                    jobs.recv_timeout(deadline.saturating_duration_since(Instant::now()))
            {
                waiting.push(job);
            }
            if waiting.is_empty() {
                let Ok(job) = jobs.recv() else { return };
                waiting.push(job);
            }
            let batch = waiting.drain(..).chain(jobs.try_iter());
            let batch = Vec::from_iter(batch.filter_map(|job| job.upgrade()));

            let started = Instant::now();
            let (chats, rows): (Vec<_>, Vec<_>) = batch
                .iter()
                .map(|job| &**job)
                .partition(|job| job.writing.is_some());
            // Rows go first, since scoring takes far less time than writing.
            let kinds = [(rows, Self::score as Work), (chats, Self::write)];
            for (kind, work) in kinds.into_iter().filter(|(kind, _)| !kind.is_empty()) {
                let outcomes = self.guarded(&kind, work);
                // Counted before anyone is answered, so that no caller counts twice.
                waiting.extend(jobs.try_iter());
                expected = waiting.len() + kind.len();
                for (job, outcome) in kind.iter().zip(outcomes) {
                    let _ = job.updates.send(Update::Done(outcome));
                }
            }
            deadline = Instant::now() + (started.elapsed() / WAIT_DIVISOR).min(LONGEST_WAIT);
        }
    }

    /// A failure of the model fails its batch, and the service goes on.
    fn guarded(&mut self, jobs: &[&Job], work: Work) -> Outcomes {
        self.metrics.batch_size.observe(jobs.len() as f64);
        match catch_unwind(AssertUnwindSafe(|| work(self, jobs))) {
            Ok(Ok(outcomes)) => return outcomes,
            Ok(Err(error)) => self.events.notice(format!("error: {error}")),
            Err(_) => self
                .events
                .notice("error: a bug in truthpath failed a batch"),
        }
        jobs.iter().map(|_| Err(Failure::internal())).collect()
    }

    fn score(&mut self, jobs: &[&Job]) -> Result<Outcomes> {
        let records = Vec::from_iter(jobs.iter().map(|job| job.record.clone()));
        let verdicts = self.detector.score(&records)?;
        let outcome = |(job, verdict): (&&Job, Result<Verdict>)| {
            Ok(Outcome {
                line: self.line(job, &verdict.map_err(Failure::invalid)?),
                completion: None,
            })
        };
        Ok(jobs.iter().zip(verdicts).map(outcome).collect())
    }

    fn write(&mut self, jobs: &[&Job]) -> Result<Outcomes> {
        let requests = jobs.iter().filter_map(|job| {
            let writing = job.writing.as_ref()?;
            Some(CompletionRequest {
                record: &job.record,
                max_tokens: writing.max_tokens,
                may_shorten: writing.may_shorten,
                sampling: writing.sampling,
                stops: &writing.stops,
            })
        });
        let mut on_text = |index: usize, text: &str| {
            let job = jobs[index];
            if !text.is_empty() && job.writing.as_ref().is_some_and(|one| one.streams) {
                let _ = job.updates.send(Update::Text(text.into()));
            }
            !job.updates.is_closed()
        };
        let answers = self
            .detector
            .answer(&Vec::from_iter(requests), &mut on_text)?;
        let outcomes = jobs.iter().zip(answers).map(|(job, answer)| {
            let (completion, verdict) = answer.map_err(Failure::invalid)?;
            (self.metrics.generated_tokens).inc_by(completion.reply_tokens as u64);
            Ok(Outcome {
                line: match verdict {
                    Ok(verdict) => self.line(job, &verdict),
                    Err(fault) => json!({"error": fault.to_string()}),
                },
                completion: Some(completion),
            })
        });
        Ok(outcomes.collect())
    }

    fn line(&self, job: &Job, verdict: &Verdict) -> Value {
        self.metrics.scored.inc();
        self.metrics.flagged.inc_by(verdict.flagged.into());
        scored(&job.record, verdict, self.detail)
    }
}
