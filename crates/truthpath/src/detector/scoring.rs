//! Scoring replies with a saved detector and its model.

use std::path::Path;

use truthpath_data::Record;
use truthpath_extract::{Engine, Scope};
use truthpath_model::Prompter;

use super::card::{Card, prompt_style};
use super::features::Source;
use super::intake::{Intake, Passages};
use super::scorer::Score;
use super::{Evaluation, Verdict, identity};
use crate::base::{Error, Event, Events, Result};
use crate::config::{Devices, Extraction, Method, Precision, REASONING_TOKENS, Thinking};
use crate::inference::workers::{Pause, Scoped, is_pause};
use crate::inference::{Generator, ModelLoader, exact_answer, reasoning};
use crate::store::rows::{Answer, LeftOut};

/// Bounds the activations that are in memory.
const ROWS_AT_ONCE: usize = 256;

/// Where a detector's model is, and how it runs.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LoadOptions {
    /// Where the model is now; by default where it was in training. Another model is refused.
    pub model: Option<String>,
    /// Where it runs.
    pub device: Devices,
    /// The precision that it runs in; by default the device's.
    pub dtype: Option<Precision>,
    /// Whether the chat template asks the model to reason; by default as in training.
    pub thinking: Option<Thinking>,
    /// The `p_correct` below which a reply or a sentence is flagged; by default the stored one.
    pub threshold: Option<f64>,
}

/// A trained detector with its model.
///
/// The weights are loaded by the first [`score`](Self::score). While every record brings its own
/// reply, only the layers that the detector reads are loaded and run.
pub struct Detector {
    pub(super) card: Card,
    loader: ModelLoader,
    /// Where the model was found.
    source: String,
    pub(crate) intake: Intake,
    /// Set while the service shares the model among requests.
    pub(crate) pause: Option<Box<Pause>>,
    /// With the number of layers that it was asked to hold.
    engine: Option<(usize, Engine)>,
}

impl std::fmt::Debug for Detector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Detector")
            .field("method", &self.card.method)
            .field("model", &self.card.model.name)
            .finish_non_exhaustive()
    }
}

impl Detector {
    /// Opens a folder that [`train`](crate::detect::train) wrote, with its model on the best device.
    pub fn load(folder: impl AsRef<Path>) -> Result<Self> {
        Self::load_with(folder, &LoadOptions::default(), |_| {})
    }

    /// As [`load`](Self::load), with options, and with news of downloads and loading.
    pub fn load_with(
        folder: impl AsRef<Path>,
        options: &LoadOptions,
        on_event: impl Fn(Event<'_>) + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::new(Card::read(folder.as_ref())?, options, Events::new(on_event))
    }

    /// The ready-made detector for replies to passages, on SmolLM2-360M-Instruct. It takes the passage
    /// from a record's `context` and from its system and tool messages, and refuses a record without one.
    pub fn builtin(
        options: &LoadOptions,
        on_event: impl Fn(Event<'_>) + Send + Sync + 'static,
    ) -> Result<Self> {
        let mut detector = Self::new(Card::builtin()?, options, Events::new(on_event))?;
        detector.intake.passages = Passages::Anywhere;
        Ok(detector)
    }

    fn new(mut card: Card, options: &LoadOptions, events: Events) -> Result<Self> {
        if options.threshold.is_some_and(|p| !(0.0..=1.0).contains(&p)) {
            let fault = "the threshold must be from 0 to 1, such as 0.5";
            return Err(Error::Setting(fault.into()));
        }
        card.threshold = options.threshold.unwrap_or(card.threshold);
        let judge = card.scorer.judge();
        let sources = || judge.sources().into_iter();
        let (sites, style) = (
            distinct(judge.places().into_iter().map(|(site, _)| site)),
            prompt_style(&card.prompt),
        );
        let clean_only = !sources().any(Source::is_knocked_out);
        let loader = identity::open(&card.model, options, &sites, &events)?;
        let thinking = options.thinking.unwrap_or(card.thinking);
        if thinking != card.thinking {
            events.notice(format!(
                "The detector was trained with thinking {}, so its scores may not be calibrated",
                card.thinking
            ));
        }
        let intake = Intake {
            checkpoint: loader.checkpoint.clone(),
            prompter: Prompter::with_thinking(&loader.checkpoint, &style, !thinking.is_off())?
                .into(),
            passages: match card.context_field {
                Some(_) => Passages::InContext,
                None => Passages::Unused,
            },
            settings: Extraction {
                prompt: card.prompt.clone(),
                system: card.system.clone(),
                max_new_tokens: match (card.thinking, thinking) {
                    (Thinking::Off, Thinking::On) => card.max_new_tokens.max(REASONING_TOKENS),
                    _ => card.max_new_tokens,
                },
                thinking,
                sites,
                positions: distinct(sources().filter_map(Source::position)),
                span_rule: card.span_rule,
                knockout: card.knockout,
                target: Default::default(),
                chunk_size: ROWS_AT_ONCE,
                clean_only,
            },
            style,
        };
        Ok(Self {
            source: identity::source(&card.model, options)?,
            card,
            loader,
            intake,
            pause: None,
            engine: None,
        })
    }

    /// The kind of detector that it is.
    pub fn method(&self) -> Method {
        self.card.method
    }

    /// How it did on the questions that training held out.
    pub fn held_out(&self) -> &Evaluation {
        &self.card.held_out
    }

    /// The `p_correct` below which a reply is flagged.
    pub fn threshold(&self) -> f64 {
        self.card.threshold
    }

    /// The field that held the passages in training, if there were any. Then every record needs
    /// a [`context`](Record::context), which may be empty.
    pub fn context_field(&self) -> Option<&str> {
        self.card.context_field.as_deref()
    }

    /// Whether it is the [`builtin`](Self::builtin) one.
    pub fn is_builtin(&self) -> bool {
        self.intake.passages == Passages::Anywhere
    }

    /// Judges each record's `reply`, or the model's own where it has none. Gold answers and labels
    /// are not looked at. Many records at once are far faster than one at a time.
    ///
    /// # Errors
    /// The outer one if the model cannot be loaded or run; an inner one for a record that cannot
    /// be scored, such as one too long for the model.
    pub fn score(&mut self, records: &[Record]) -> Result<Vec<Result<Verdict>>> {
        let reads_while_writing = self.card.scorer.judge().reads_while_writing();
        let is_written_first = |record: &Record| record.reply.is_none() && !reads_while_writing;
        let unanswered = records.iter().filter(|record| is_written_first(record));
        let mut written = self.complete(&Vec::from_iter(unanswered))?.into_iter();
        let written = records.iter().map(|record| {
            let completion = is_written_first(record).then(|| written.next());
            completion.flatten().transpose()
        });
        let written = Vec::from_iter(written);
        let rows = (records.iter().zip(&written))
            .filter_map(|(record, written)| Some((record, written.as_ref().ok()?.as_ref())));
        let mut verdicts = self.judge_written(&Vec::from_iter(rows))?.into_iter();
        let verdict =
            |written: Result<_>| written.map_or_else(|why| Some(Err(why)), |_| verdicts.next());
        Ok(written.into_iter().filter_map(verdict).collect())
    }

    /// Runs only the layers that these records need.
    pub(super) fn judge(&mut self, records: &[Record]) -> Result<Vec<Result<Verdict>>> {
        if records.is_empty() {
            return Ok(Vec::new());
        }
        let judge = self.card.scorer.judge();
        let depth = match judge.reads_tokens() || records.iter().any(|one| one.reply.is_none()) {
            true => self.card.model.layers,
            false => judge
                .places()
                .iter()
                .map(|(_, layer)| layer + 1)
                .max()
                .unwrap_or(1),
        };
        let grounded = records.iter().map(|record| self.intake.grounded(record));
        let grounded = Vec::from_iter(grounded);
        let records = Vec::from_iter(grounded.iter().flatten().map(|record| (**record).clone()));
        let mut verdicts = Vec::with_capacity(records.len());
        for batch in records.chunks(ROWS_AT_ONCE) {
            let judge = |this: &Self, engine: &mut Scoped| {
                this.card.scorer.judge().judge(this, engine, batch)
            };
            verdicts.extend(self.with_engine(depth, judge)?);
        }
        let mut verdicts = verdicts.into_iter();
        let verdict = |row: Result<_>| row.map_or_else(|why| Some(Err(why)), |_| verdicts.next());
        Ok(grounded.into_iter().filter_map(verdict).collect())
    }

    /// All that a score depends on besides its record, and the device's rounding.
    pub(crate) fn key(&self) -> Result<serde_json::Value> {
        let precision = self.loader.plan()?.precision().to_string();
        let (version, thinking) = (env!("CARGO_PKG_VERSION"), self.intake.settings.thinking);
        Ok(serde_json::json!([
            version,
            self.card,
            self.is_builtin(),
            thinking,
            precision
        ]))
    }

    /// Its model's name, and the hub id or folder that it came from.
    pub(crate) fn model_names(&self) -> [&str; 2] {
        [&self.card.model.name, &self.card.model.source]
    }

    /// Loads every layer now, so that no later call waits for the weights. Gives the hash of the model's files.
    #[cfg(feature = "serve")]
    pub(crate) fn prepare_to_serve(&mut self) -> Result<Vec<u8>> {
        self.with_engine(self.card.model.layers, |_, _| Ok(()))?;
        Ok(self.loader.checkpoint.digest(&self.loader.events.hub()))
    }

    /// Loads the model again if it has failed or its files were touched. They must still have this `digest`.
    #[cfg(feature = "serve")]
    pub(crate) fn revive(&mut self, digest: &[u8]) -> Result<()> {
        self.engine
            .take_if(|(_, engine)| engine.check_unchanged().is_err());
        if self.engine.is_some() {
            return Ok(());
        }
        let (hub, source) = (self.loader.events.hub(), self.source.clone());
        self.loader.checkpoint = truthpath_model::Checkpoint::open(&source, &hub)?;
        if self.loader.checkpoint.digest(&hub) != digest {
            let reason = "its files have changed while it was served; restore them, or train the detector again";
            return Err(Error::content(source.as_ref(), reason));
        }
        self.prepare_to_serve().map(drop)
    }

    /// Does `work` with the model's first `depth` layers. After an error it is loaded afresh.
    pub(super) fn with_engine<T>(
        &mut self,
        depth: usize,
        work: impl FnOnce(&Self, &mut Scoped) -> Result<T>,
    ) -> Result<T> {
        // Too shallow an engine is dropped before the deeper one is loaded.
        let (held, mut engine) = match self.engine.take().filter(|(held, _)| *held >= depth) {
            Some(loaded) => loaded,
            None => (depth, self.loader.engine(depth, false)?),
        };
        // Calls are often small, so each reuses the opening of the last, such as a system prompt.
        let mut scope = Scope::default();
        (scope.layers, scope.reuses_opening) = (Some(depth), true);
        let mut scoped = Scoped {
            engine: &mut engine,
            scope,
            pause: self.pause.as_deref(),
        };
        let done = work(self, &mut scoped);
        if done.as_ref().err().is_none_or(is_pause) {
            self.engine = Some((held, engine));
        }
        done
    }

    pub(super) fn generator(&self) -> Generator<'_> {
        self.intake.generator()
    }

    pub(super) fn verdict(
        &self,
        record: &Record,
        answer: &Answer,
        score: Option<Score>,
    ) -> Result<Verdict> {
        let score = score.filter(|score| score.logit.is_finite());
        let p_correct = match (score, answer.left_out) {
            (Some(score), _) => self.card.calibration.apply(score.logit),
            (None, Some(LeftOut::EmptyReply)) => 0.0,
            (None, Some(LeftOut::TooLong)) => {
                return Err(Error::Unscorable(format!(
                    "prompt and reply do not fit the model's {} tokens; shorten them",
                    self.loader.checkpoint.config().max_positions
                )));
            }
            (None, Some(LeftOut::UnclosedReasoning)) => {
                let fix = match record.reply {
                    Some(_) => "give the whole reply",
                    None => "train the detector with a larger --max-new-tokens",
                };
                let reason =
                    format!("the reasoning block never closes, so there is no answer; {fix}");
                return Err(Error::Unscorable(reason));
            }
            (None, _) => {
                let reason = "the model gave a value that is not finite; try --dtype f32";
                return Err(Error::Unscorable(reason.into()));
            }
        };
        let reply = record.reply.as_ref().unwrap_or(&answer.reply);
        let span = score.and_then(|_| exact_answer(self.card.span_rule, record, reply.trim_end()));
        Ok(Verdict {
            reply: reply.clone(),
            reasoning: reasoning::text(answer.reasoning.as_deref()),
            p_correct,
            flagged: score.is_none() || p_correct < self.card.threshold,
            answer_span: span.map(|(span, _)| span),
            gate: score.and_then(|score| score.gate),
            truncated: answer.truncated,
            spans: Vec::new(),
            tokens: Vec::new(),
            words: Vec::new(),
        })
    }
}

fn distinct<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    Vec::from_iter(items.collect::<std::collections::BTreeSet<_>>())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Study;
    use crate::detect::{TrainJob, train};

    #[test]
    fn only_a_detector_that_reads_the_knockout_pays_for_it() {
        let folder = tempfile::tempdir().unwrap();
        let row = |i: usize| format!("Who lived in {i}?,{},{}\n", ["Paris", "iron"][i % 2], i % 2);
        let data = folder.path().join("rows.csv");
        std::fs::write(
            &data,
            (0..60)
                .map(row)
                .fold("question,reply,correct\n".to_owned(), |all, row| all + &row),
        )
        .unwrap();
        let study = Study {
            models: vec![
                concat!(
                    env!("CARGO_MANIFEST_DIR"),
                    "/../truthpath-model/tests/fixtures/llama"
                )
                .into(),
            ],
            data: vec![data.display().to_string()],
            ..Study::default()
        };
        let mut job = TrainJob::new(study, folder.path().join("detector"));
        for (method, second_pass) in [
            (Method::Ensemble, false),
            (Method::Mop, false),
            (Method::EnsembleKnockout, true),
        ] {
            job.method = method;
            train(&job, |_| {}).unwrap();
            let mut detector = Detector::load(&job.out).unwrap();
            assert_eq!(detector.threshold(), 0.5);
            detector
                .score(&[Record::new("1", "Who built the tower?", Vec::new())])
                .unwrap();
            let (_, engine) = detector.engine.unwrap();
            assert_eq!(
                engine.work().intervention.tokens > 0,
                second_pass,
                "{method}"
            );
        }
    }
}
