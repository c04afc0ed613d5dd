//! Scoring replies with a saved detector and its model.

use std::path::Path;

use truthpath_data::Record;
use truthpath_extract::{Engine, Scope};
use truthpath_model::{PromptStyle, Prompter};

use super::card::{Card, prompt_style};
use super::features::Source;
use super::scorer::Score;
use super::{Evaluation, Verdict, identity};
use crate::base::{Error, Event, Events, Result};
use crate::config::{Devices, Extraction, Method, Precision, REASONING_TOKENS, Thinking};
use crate::inference::{CompletionRequest, Generator, ModelLoader, exact_answer, reasoning};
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
    style: PromptStyle,
    prompter: Prompter,
    pub(super) settings: Extraction,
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
        if options.threshold.is_some_and(|p| !(0.0..=1.0).contains(&p)) {
            let fault = "the threshold must be from 0 to 1, such as 0.5";
            return Err(Error::Setting(fault.into()));
        }
        let mut card = Card::read(folder.as_ref())?;
        card.threshold = options.threshold.unwrap_or(card.threshold);
        let judge = card.scorer.judge();
        let sources = || judge.sources().into_iter();
        let (sites, style) = (
            distinct(judge.places().into_iter().map(|(site, _)| site)),
            prompt_style(&card.prompt),
        );
        let clean_only = !sources().any(Source::is_knocked_out);
        let events = Events::new(on_event);
        let loader = identity::open(&card.model, options, &sites, &events)?;
        let thinking = options.thinking.unwrap_or(card.thinking);
        if thinking != card.thinking {
            events.notice(format!(
                "The detector was trained with thinking {}, so its scores may not be calibrated",
                card.thinking
            ));
        }
        Ok(Self {
            prompter: Prompter::with_thinking(&loader.checkpoint, &style, !thinking.is_off())?,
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
            card,
            loader,
            style,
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

    /// Judges each record's `reply`, or the model's own where it has none. Gold answers and labels
    /// are not looked at. Many records at once are far faster than one at a time.
    ///
    /// # Errors
    /// The outer one if the model cannot be loaded or run; an inner one for a record that cannot
    /// be scored, such as one too long for the model.
    pub fn score(&mut self, records: &[Record]) -> Result<Vec<Result<Verdict>>> {
        let reads_while_writing = self.card.scorer.judge().reads_while_writing();
        let is_written_first = |record: &Record| record.reply.is_none() && !reads_while_writing;
        let requests = records.iter().filter(|record| is_written_first(record));
        let requests = Vec::from_iter(requests.map(|record| CompletionRequest {
            record,
            max_tokens: self.settings.max_new_tokens,
            may_shorten: true,
            sampling: None,
            stops: &[],
        }));
        let mut written = self.write(&requests, &mut |_, _| true)?.into_iter();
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
        self.with_engine(depth, |this, engine| {
            let mut verdicts = Vec::with_capacity(records.len());
            for batch in records.chunks(ROWS_AT_ONCE) {
                verdicts.extend(this.card.scorer.judge().judge(this, engine, depth, batch)?);
            }
            Ok(verdicts)
        })
    }

    #[cfg(feature = "serve")]
    pub(crate) fn model_name(&self) -> &str {
        &self.card.model.name
    }

    /// Loads every layer now, so that no later call waits for the weights, and bounds the replies that
    /// [`score`](Self::score) writes.
    #[cfg(feature = "serve")]
    pub(crate) fn prepare_to_serve(&mut self, max_new_tokens: usize) -> Result<()> {
        self.settings.max_new_tokens = self.settings.max_new_tokens.min(max_new_tokens);
        self.with_engine(self.card.model.layers, |_, _| Ok(()))
    }

    /// Does `work` with an engine of at least `depth` layers. After an error it is loaded afresh.
    pub(super) fn with_engine<T>(
        &mut self,
        depth: usize,
        work: impl FnOnce(&Self, &mut Engine) -> Result<T>,
    ) -> Result<T> {
        // Too shallow an engine is dropped before the deeper one is loaded.
        let (depth, mut engine) = match self.engine.take().filter(|(held, _)| *held >= depth) {
            Some(loaded) => loaded,
            None => (depth, self.loader.engine(depth, false)?),
        };
        let done = work(self, &mut engine)?;
        self.engine = Some((depth, engine));
        Ok(done)
    }

    /// Calls are often small, so each reuses the opening of the last, such as a system prompt.
    pub(super) fn scope(depth: usize) -> Scope {
        let mut scope = Scope::default();
        (scope.layers, scope.reuses_opening) = (Some(depth), true);
        scope
    }

    pub(super) fn generator(&self) -> Generator<'_> {
        Generator {
            checkpoint: &self.loader.checkpoint,
            prompter: &self.prompter,
            style: &self.style,
            settings: &self.settings,
        }
    }

    pub(super) fn verdict(
        &self,
        record: &Record,
        answer: &Answer,
        score: Option<Score>,
    ) -> Result<Verdict> {
        if self.context_field().is_some() && record.context.is_none() {
            let reason = "the detector was trained with passages; give the record a `context`";
            return Err(Error::Unscorable(reason.into()));
        }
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
