//! The thread that runs the model. It takes turns among short rows, a long row, and the replies that
//! are being written. The last two make way between two passes, and the engine keeps what they have done.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedSender;
use truthpath_data::Record;

use super::failure::Failure;
use super::metrics::Metrics;
use super::queue::{Job, Jobs, Outcome, Task, Update};
use crate::base::{Events, Result};
use crate::detector::lines::{Detail, scored};
use crate::detector::{Detector, Verdict};
use crate::inference::workers::is_pause;
use crate::inference::{Completion, Draft};

/// Callers that were answered together come back a moment apart. The next batch waits for them for
/// this part of the last one's time, and at most for [`LONGEST_WAIT`].
const WAIT_DIVISOR: u32 = 20;
const LONGEST_WAIT: Duration = Duration::from_millis(25);
/// A row with more tokens is scored by itself, and may be paused.
const SHORT_ROW: usize = 512;
/// The most tokens in a batch of short rows.
const BATCH_TOKENS: usize = 4096;
/// How long work runs before it makes way.
const TURN: Duration = Duration::from_millis(100);

/// A reply to score.
struct Row {
    record: Record,
    tokens: usize,
    /// Set if the model wrote it for a chat.
    written: Option<Completion>,
    updates: UnboundedSender<Update>,
    pauses: usize,
}

struct Chat {
    record: Record,
    draft: Draft,
    streams: bool,
    updates: UnboundedSender<Update>,
}

#[derive(Default)]
struct Lanes {
    short: VecDeque<Row>,
    long: VecDeque<Row>,
    chats: Vec<Chat>,
    /// How many jobs have been taken from the queue.
    taken: u64,
    /// How many turns in a row have added nothing to a chat, as when a long prompt is evicted.
    idle_turns: u32,
}

impl Lanes {
    fn take(
        &mut self,
        Job {
            record,
            task,
            updates,
        }: Job,
    ) {
        self.taken += 1;
        match task {
            Task::Write { draft, streams } => self.chats.push(Chat {
                record,
                draft,
                streams,
                updates,
            }),
            Task::Score(tokens) => self.add(Row {
                record,
                tokens,
                written: None,
                updates,
                pauses: 0,
            }),
        }
    }

    fn add(&mut self, row: Row) {
        match row.tokens {
            ..=SHORT_ROW => self.short.push_back(row),
            _ => self.long.push_back(row),
        }
    }

    /// Takes what has arrived, and drops the work of callers who have left.
    fn refresh(&mut self, jobs: &Jobs) {
        jobs.waiting.try_iter().for_each(|job| self.take(job));
        self.short.retain(|row| !row.updates.is_closed());
        self.long.retain(|row| !row.updates.is_closed());
        self.chats.retain(|chat| !chat.updates.is_closed());
    }

    fn len(&self) -> usize {
        self.short.len() + self.long.len() + self.chats.len()
    }
}

pub struct Worker {
    pub detector: Detector,
    /// Of the model's files when the service started.
    pub digest: Vec<u8>,
    pub detail: Detail,
    pub metrics: Arc<Metrics>,
    pub events: Events,
}

impl Worker {
    /// Ends when the queue is gone, or the model cannot be loaded again.
    pub fn run(mut self, jobs: &Jobs) -> Result<()> {
        let (mut lanes, mut expected, mut deadline) = (Lanes::default(), 0, Instant::now());
        loop {
            while lanes.len() < expected
                && let Ok(job) =
                    (jobs.waiting).recv_timeout(deadline.saturating_duration_since(Instant::now()))
            {
                lanes.take(job);
            }
            if lanes.len() == 0 {
                let Ok(job) = jobs.waiting.recv() else {
                    return Ok(());
                };
                lanes.take(job);
            }
            let started = Instant::now();
            expected = 0;
            for turn in [Self::short_rows, Self::long_row, Self::chats] {
                self.detector.revive(&self.digest)?;
                lanes.refresh(jobs);
                let answers = turn(&mut self, &mut lanes, jobs);
                // Counted before anyone is answered, so that no caller counts twice.
                lanes.refresh(jobs);
                expected = expected.max(lanes.len() + answers.len());
                for (updates, outcome) in answers {
                    let _ = updates.send(Update::Done(outcome));
                }
            }
            deadline = Instant::now() + (started.elapsed() / WAIT_DIVISOR).min(LONGEST_WAIT);
        }
    }

    fn short_rows(&mut self, lanes: &mut Lanes, _: &Jobs) -> Answers {
        let mut tokens = 0;
        let fitting = lanes.short.iter().take_while(|row| {
            tokens += row.tokens;
            tokens <= BATCH_TOKENS
        });
        let rows = Vec::from_iter(lanes.short.drain(..fitting.count()));
        let callers = Vec::from_iter(rows.iter().map(|row| row.updates.clone()));
        self.detector.pause = Some(Box::new(move || callers.iter().all(|it| it.is_closed())));
        self.score(rows, lanes)
    }

    fn long_row(&mut self, lanes: &mut Lanes, jobs: &Jobs) -> Answers {
        let Some(row) = lanes.long.pop_front() else {
            return Vec::new();
        };
        // A reply's own tokens are read again after a pause, so a row that does not end gets longer turns.
        let doublings = row.pauses.saturating_sub(row.tokens / SHORT_ROW).min(20);
        // Long rows wait for each other, since the cache may hold only one.
        let others = lanes.len() - lanes.long.len();
        let (makes_way, caller) = (
            makes_way(lanes, jobs, others, TURN * (1 << doublings)),
            row.updates.clone(),
        );
        self.detector.pause = Some(Box::new(move || caller.is_closed() || makes_way()));
        self.score(vec![row], lanes)
    }

    fn score(&mut self, rows: Vec<Row>, lanes: &mut Lanes) -> Answers {
        if rows.is_empty() {
            return Vec::new();
        }
        let judged = self.guarded(rows.len(), |detector| {
            let (written, given): (Vec<_>, Vec<_>) =
                rows.iter().partition(|row| row.written.is_some());
            let written = written
                .iter()
                .map(|row| (&row.record, row.written.as_ref()));
            let given =
                detector.score(&Vec::from_iter(given.iter().map(|row| row.record.clone())))?;
            Ok([given, detector.judge_written(&Vec::from_iter(written))?].map(Vec::into_iter))
        });
        let mut verdicts = match judged {
            Ok(Some(verdicts)) => verdicts,
            Err(failure) => {
                return rows
                    .into_iter()
                    .map(|row| (row.updates, Err(failure.clone())))
                    .collect();
            }
            Ok(None) => {
                for mut row in rows {
                    row.pauses += 1;
                    lanes.long.push_front(row);
                }
                return Vec::new();
            }
        };
        let answer = |row: Row| {
            let line = match verdicts[usize::from(row.written.is_some())].next()? {
                Ok(verdict) => Ok(self.line(&row.record, &verdict)),
                Err(fault) if row.written.is_some() => {
                    Ok(json!({"error": Failure::of_row(&fault).message}))
                }
                Err(fault) => Err(Failure::of_row(&fault)),
            };
            let completion = row.written;
            Some((row.updates, line.map(|line| Outcome { line, completion })))
        };
        rows.into_iter().filter_map(answer).collect()
    }

    fn chats(&mut self, lanes: &mut Lanes, jobs: &Jobs) -> Answers {
        self.detector.pause = Some(Box::new(makes_way(
            lanes,
            jobs,
            lanes.len() - lanes.chats.len(),
            TURN * (1 << (lanes.idle_turns / 4).min(20)),
        )));
        let open = lanes.chats.iter_mut().filter(|chat| !chat.draft.is_whole);
        let (mut drafts, callers): (Vec<_>, Vec<_>) = open
            .map(|chat| (&mut chat.draft, (chat.streams, &chat.updates)))
            .unzip();
        lanes.idle_turns = if drafts.is_empty() {
            0
        } else {
            lanes.idle_turns + 1
        };
        let mut on_text = |index: usize, text: &str| {
            lanes.idle_turns = 0;
            let (streams, updates) = callers[index];
            if streams && !text.is_empty() {
                let _ = updates.send(Update::Text(text.into()));
            }
            !updates.is_closed()
        };
        if !drafts.is_empty()
            && let Err(failure) = self.guarded(drafts.len(), |detector| {
                detector.write(&mut drafts, Some(&mut on_text))
            })
        {
            return lanes
                .chats
                .drain(..)
                .map(|chat| (chat.updates, Err(failure.clone())))
                .collect();
        }
        let mut failed = Vec::new();
        for chat in Vec::from_iter(lanes.chats.extract_if(.., |chat| chat.draft.is_whole)) {
            match self.detector.intake.generator().completion(&chat.draft) {
                Err(fault) => failed.push((chat.updates, Err(Failure::of_row(&fault)))),
                Ok(written) => {
                    (self.metrics.generated_tokens).inc_by(written.reply_tokens as u64);
                    lanes.add(Row {
                        record: chat.record,
                        tokens: written.prompt_tokens + written.reply_tokens,
                        written: Some(written),
                        updates: chat.updates,
                        pauses: 0,
                    });
                }
            }
        }
        failed
    }

    /// `None` if the work was paused. A failure of the model fails its batch, and the service goes on.
    fn guarded<T>(
        &mut self,
        size: usize,
        work: impl FnOnce(&mut Detector) -> Result<T>,
    ) -> Result<Option<T>, Failure> {
        self.metrics.batch_size.observe(size as f64);
        match catch_unwind(AssertUnwindSafe(|| work(&mut self.detector))) {
            Ok(Ok(done)) => return Ok(Some(done)),
            Ok(Err(error)) if is_pause(&error) => return Ok(None),
            Ok(Err(error)) => self.events.notice(format!("error: {error}")),
            Err(_) => self
                .events
                .notice("error: a bug in truthpath failed a batch"),
        }
        Err(Failure::internal())
    }

    fn line(&self, record: &Record, verdict: &Verdict) -> Value {
        self.metrics.scored.inc();
        self.metrics.flagged.inc_by(verdict.flagged.into());
        scored(record, verdict, self.detail)
    }
}

type Answers = Vec<(UnboundedSender<Update>, Result<Outcome, Failure>)>;

/// Whether work that starts now has had its `turn`, while `others` wait or new jobs have come.
fn makes_way(
    lanes: &Lanes,
    jobs: &Jobs,
    others: usize,
    turn: Duration,
) -> impl Fn() -> bool + use<> {
    let (started, taken, sent) = (Instant::now(), lanes.taken, Arc::clone(&jobs.sent));
    move || (others > 0 || sent.load(Ordering::Relaxed) > taken) && started.elapsed() >= turn
}
