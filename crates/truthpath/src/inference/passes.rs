//! Further passes of the model over stored answers. They need no probe, so they follow answering
//! on the same loaded model, chunk by chunk.

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;

use serde_json::{Value, json};
use truthpath_data::{Record, split_reasoning};
use truthpath_extract::{Intervention, Outcome, Reader, Reading, Request, Sampling, Scope, Step};
use truthpath_model::{PromptStyle, Prompter};

use super::workers::RunRequests;
use super::{Generator, stop};
use crate::base::{At, Result};
use crate::config::{Position, Sample};
use crate::store::rows::{ACTIVATIONS, Answer, TRIALS, TrialRow};
use crate::store::{Folder, Pair, Sealed, atomic, table, tensors, versioned};

/// The forward passes that one experiment needs under one seed.
#[derive(Clone)]
pub struct Pass {
    /// Its folder's name.
    pub name: String,
    pub seed: u64,
    /// Any setting that it depends on, beyond those of the chunks.
    pub key: Value,
    /// Raise it when `trials` changes, so that stored chunks of the pass are computed again.
    pub version: u32,
    /// The most activation vectors a layer that it stores for one question. With 0, it stores the
    /// log-probabilities of the given replies instead.
    pub readings: usize,
    /// How many of the first layers it computes, if not all. It must then have `readings`.
    pub layers: Option<usize>,
    /// About how many times a question and its reply go through the model, for `--dry-run`.
    pub sequences: f64,
    /// Whether it also runs on the replies that a balanced sample leaves out.
    pub every_reply: bool,
    pub trials: Trials,
}

/// Builds one chunk's trials under a seed.
pub type Trials = fn(&PassContext, u64) -> Result<Vec<Trial>>;

impl Pass {
    /// A pass that draws nothing at random and stores no activations.
    pub fn new(name: &str, sequences: f64, trials: Trials) -> Self {
        Self {
            name: name.into(),
            seed: 0,
            key: Value::Null,
            version: 1,
            readings: 0,
            layers: None,
            sequences,
            every_reply: false,
            trials,
        }
    }

    pub fn depth(&self, pair: Pair) -> usize {
        self.layers.unwrap_or(pair.model.layers)
    }

    /// The replies that it runs on. A balanced sample is known only once every chunk is answered.
    pub fn sample(&self, pair: Pair) -> Sample {
        match self.every_reply {
            true => Sample::All,
            false => pair.sample(),
        }
    }

    pub fn chunk(&self, folder: &Folder, pair: Pair, index: usize) -> Sealed {
        let reading = (self.readings > 0).then(|| pair.reading());
        let mut key = json!([self.seed, versioned(&self.key, self.version), reading]);
        if self.sample(pair) == Sample::Balanced {
            let probing = &pair.manifest.settings.probing;
            key = json!([
                key,
                probing.grading,
                probing.grading_version,
                pair.manifest.seed
            ]);
        }
        folder.pass(pair, &self.name, key, index)
    }

    pub fn chunks(&self, folder: &Folder, pair: Pair) -> Vec<Sealed> {
        let chunk = |index| self.chunk(folder, pair, index);
        (0..pair.chunks()).map(chunk).collect()
    }
}

/// One sequence to run. Trials share the tokens that they open with, until their interventions differ.
pub struct Trial {
    pub row: usize,
    pub variant: String,
    pub prompt: Vec<u32>,
    pub reply: Reply,
    /// The positions that were blocked or replaced. They are only stored, not acted on.
    pub changed: Vec<usize>,
    pub intervention: Option<Intervention>,
}

pub enum Reply {
    /// Teacher-forced. The sequence's last token is the one that is read.
    Given(Vec<u32>),
    /// Up to so many tokens, ended by the run's stop rule.
    Generated(usize),
    /// As `Generated`, but drawn at random under a seed.
    Sampled(usize, u64),
}

/// Prompters for styles other than the run's, each made once.
pub type Prompters = RefCell<Vec<(PromptStyle, Rc<Prompter>)>>;

/// What a pass builds its trials from: one chunk's stored answers, and the model's prompts.
pub struct PassContext<'a> {
    pub pair: Pair<'a>,
    pub generator: &'a Generator<'a>,
    /// The whole dataset, by row.
    pub records: &'a [Record],
    /// The chunk's questions in the pass's sample, with their rows.
    pub answers: Vec<(usize, Answer)>,
    pub prompters: &'a Prompters,
}

impl PassContext<'_> {
    pub fn prompter(&self, style: &PromptStyle) -> Result<Rc<Prompter>> {
        let mut cache = self.prompters.borrow_mut();
        if let Some((_, prompter)) = cache.iter().find(|(known, _)| known == style) {
            return Ok(Rc::clone(prompter));
        }
        let prompter = Rc::new(Prompter::new(self.generator.checkpoint, style)?);
        cache.push((style.clone(), Rc::clone(&prompter)));
        Ok(prompter)
    }

    /// A trial that teacher-forces the stored reply after `prompt`, up to the token that is probed.
    pub fn with_stored_reply(
        &self,
        (row, answer): &(usize, Answer),
        variant: &str,
        prompt: Vec<u32>,
    ) -> Result<Trial> {
        let tokenizer = self.generator.prompter.tokenizer();
        let reply = reply_as_read(answer, self.pair.reading().1, tokenizer)?;
        Ok(Trial {
            row: *row,
            variant: variant.into(),
            prompt,
            reply: Reply::Given(reply.to_vec()),
            changed: Vec::new(),
            intervention: None,
        })
    }
}

/// The reply's tokens up to the one at `position`. Later ones cannot change what is read there.
pub fn reply_as_read<'a>(
    answer: &'a Answer,
    position: Position,
    tokenizer: &truthpath_model::Tokenizer,
) -> Result<&'a [u32]> {
    let in_reply = |at: Option<&usize>| at.map_or(0, |at| at - answer.prompt_tokens.len());
    let length = match position {
        Position::BeforeAnswer => in_reply(answer.answer_positions.first()),
        Position::AnswerLast => in_reply(answer.answer_positions.last()) + 1,
        Position::ReplyLast => {
            let text = tokenizer.decode_reply(&answer.reply_tokens)?;
            let block = split_reasoning(&text.text).0.len();
            let end = (text.text[block..].find(&answer.reply))
                .map_or(text.text.trim_end().len(), |at| {
                    block + at + answer.reply.len()
                });
            text.tokens_in(0..end).end
        }
    };
    Ok(&answer.reply_tokens[..length])
}

/// `None` for a prompt that the model's context cannot hold.
pub fn unless_too_long<T>(result: truthpath_model::Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_too_long() => Ok(None),
        other => Ok(Some(other?)),
    }
}

/// One pass's results on one chunk.
#[derive(Default)]
pub struct PassOutput {
    pub trials: Vec<TrialRow>,
    /// `[layers, width]` for each trial that was read, as it is stored.
    activations: Vec<Vec<u8>>,
    layers: usize,
}

impl PassOutput {
    pub fn write(&self, folder: &Path, pair: Pair) -> Result<()> {
        table::write_parquet(&folder.join(TRIALS), &self.trials)?;
        let (layers, width) = (self.layers, pair.model.width);
        let rows: Vec<_> = self.activations.iter().map(Vec::as_slice).collect();
        let path = folder.join(ACTIVATIONS);
        atomic::write_with(&path, |file| {
            let name = [pair.reading().0.to_string()];
            let shape = [layers, rows.len(), width];
            tensors::write_header_with(file, &name, shape, pair.dtype(), Default::default())
                .and_then(|()| tensors::write_by_layer(file, &rows, layers))
                .at(&path)
        })
    }
}

/// Runs the passes in one call of the engine. `on_progress` gets the fraction that is done.
pub fn run(
    engine: &mut dyn RunRequests,
    context: &PassContext,
    passes: &[&Pass],
    on_progress: &mut dyn FnMut(f64),
) -> Result<Vec<PassOutput>> {
    let longest = context.generator.checkpoint.config().max_positions;
    let (mut placed, mut requests, mut readings) = (Vec::new(), Vec::new(), Vec::new());
    for (number, pass) in passes.iter().enumerate() {
        for trial in (pass.trials)(context, pass.seed)? {
            if trial.length() <= longest {
                let (request, reading) = trial.request(pass.readings > 0);
                requests.push(request);
                readings.push(reading);
                placed.push((number, trial));
            }
        }
    }
    let mut reader = TrialReader {
        generator: context.generator,
        readings,
        done: 0,
        on_progress,
    };
    let mut scope = Scope::default();
    scope.layers = passes.iter().map(|pass| pass.depth(context.pair)).max();
    let outcomes = engine.run_within(&scope, &requests, &mut reader)?;

    let blank = |pass: &&Pass| PassOutput {
        layers: pass.depth(context.pair),
        ..PassOutput::default()
    };
    let mut outputs: Vec<_> = passes.iter().map(blank).collect();
    for ((number, trial), outcome) in placed.into_iter().zip(outcomes) {
        outputs[number].add(context, trial, &outcome)?;
    }
    Ok(outputs)
}

impl Trial {
    /// The most tokens that it can come to hold.
    fn length(&self) -> usize {
        self.prompt.len()
            + match &self.reply {
                Reply::Given(reply) => reply.len(),
                Reply::Generated(most) | Reply::Sampled(most, _) => *most,
            }
    }

    fn request(&self, reads: bool) -> (Request, Reading) {
        let (prompt, mut positions) = (self.prompt.clone(), Vec::new());
        let request = match &self.reply {
            Reply::Generated(most) => Request::generate(prompt, *most),
            Reply::Sampled(most, seed) => {
                Request::generate(prompt, *most).sampled(Sampling::new(*seed))
            }
            // The engine shares only the tokens of prompts.
            Reply::Given(reply) if reads => {
                positions.push(self.length().saturating_sub(1));
                Request::given([&prompt[..], reply].concat(), Vec::new())
            }
            Reply::Given(reply) => Request::given(prompt, reply.clone()).scored(),
        };
        let request = match &self.intervention {
            Some(intervention) => request.under(intervention.clone()),
            None => request,
        };
        (request, Reading::new(positions, Vec::new()))
    }
}

impl PassOutput {
    fn add(&mut self, context: &PassContext, trial: Trial, outcome: &Outcome) -> Result<()> {
        let reply = match &trial.reply {
            Reply::Given(reply) => reply,
            _ => &outcome.reply,
        };
        let activations = &outcome.clean;
        let log_probs: Vec<_> = outcome.scores.iter().map(|score| score.log_prob).collect();
        let finite = activations.is_finite() && log_probs.iter().all(|value| value.is_finite());
        let values = tensors::stored(
            activations,
            context.pair.reading().0,
            0,
            context.pair.dtype(),
        );
        let values = values.filter(|_| finite);
        self.activations.extend(values.map(<[u8]>::to_vec));
        self.trials.push(TrialRow {
            row: trial.row,
            id: context.records[trial.row].id.clone(),
            variant: trial.variant,
            prompt_tokens: trial.prompt,
            changed_positions: trial.changed,
            reply: context.generator.prompter.tokenizer().decode(reply)?,
            reply_tokens: reply.to_vec(),
            token_log_probs: if finite { log_probs } else { Vec::new() },
            non_finite: !finite,
            read: values.is_some(),
        });
        Ok(())
    }
}

struct TrialReader<'a> {
    generator: &'a Generator<'a>,
    readings: Vec<Reading>,
    done: usize,
    on_progress: &'a mut dyn FnMut(f64),
}

impl Reader for TrialReader<'_> {
    fn step(&mut self, _request: usize, reply: &[u32]) -> Step {
        // A token that cannot be decoded is kept, so that decoding the reply reports it.
        stop::step(reply, self.generator.prompter, self.generator.style).unwrap_or(Step::StopAfter)
    }

    fn reading(&mut self, request: usize, _reply: &[u32]) -> Reading {
        self.readings[request].clone()
    }

    fn finished(&mut self, _request: usize) {
        self.done += 1;
        (self.on_progress)(self.done as f64 / self.readings.len() as f64);
    }
}
