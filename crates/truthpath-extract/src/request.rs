//! What a caller asks of the engine.

use crate::edit::Write;
use crate::{Cause, Intervention, Sampling};

/// One sequence to run.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    /// The prompt, then the reply if it is given.
    pub(crate) tokens: Vec<u32>,
    pub(crate) prompt_len: usize,
    pub(crate) max_new_tokens: usize,
    pub(crate) scored: bool,
    pub(crate) sampling: Option<Sampling>,
    pub(crate) intervention: Option<Intervention>,
}

impl Request {
    /// Continues `prompt` greedily until the [`Reader`] stops it, or for `max_tokens`. The engine
    /// itself knows no end token.
    pub fn generate(prompt: Vec<u32>, max_tokens: usize) -> Self {
        Self {
            max_new_tokens: max_tokens,
            ..Self::given(prompt, Vec::new())
        }
    }

    /// Runs `prompt` and `reply` in one teacher-forced pass. The reply may be empty.
    pub fn given(mut prompt: Vec<u32>, reply: Vec<u32>) -> Self {
        let prompt_len = prompt.len();
        prompt.extend(reply);
        Self {
            tokens: prompt,
            prompt_len,
            max_new_tokens: 0,
            scored: false,
            sampling: None,
            intervention: None,
        }
    }

    /// Also scores a given reply's tokens. Generated ones are always scored.
    #[must_use]
    pub fn scored(self) -> Self {
        Self {
            scored: true,
            ..self
        }
    }

    /// Draws the generated tokens at random. Their scores stay those of the model's own distribution.
    #[must_use]
    pub fn sampled(self, sampling: Sampling) -> Self {
        Self {
            sampling: Some(sampling),
            ..self
        }
    }

    /// Runs the whole sequence under an intervention, so that its reply, its scores and its
    /// [`clean`](crate::Outcome::clean) activations all show it. Requests share the tokens that they
    /// open with for as long as their interventions agree. Its [`Reading`] may hold no other.
    #[must_use]
    pub fn under(self, intervention: Intervention) -> Self {
        Self {
            intervention: Some(intervention),
            ..self
        }
    }

    /// Each token, with the keys to which its attention is changed.
    pub(crate) fn steps(&self) -> impl Iterator<Item = (u32, &[usize])> {
        let keys = |at| (self.intervention.as_ref()).map_or(&[][..], |one| one.changed_keys(at));
        (self.tokens.iter().enumerate()).map(move |(at, &token)| (token, keys(at)))
    }

    /// How many leading tokens have the same keys and values in both.
    pub(crate) fn opening_shared_with(&self, other: &Self) -> usize {
        let both = self.intervention.as_ref().zip(other.intervention.as_ref());
        let acts_alike = both.is_some_and(|(own, theirs)| own.acts_like(theirs));
        (self.steps().zip(other.steps()))
            .take_while(|(own, theirs)| own == theirs && (acts_alike || own.1.is_empty()))
            .zip(0..)
            .take_while(|&(_, at)| {
                let [own, theirs] = [self, other].map(|it| it.writes_at(at).map(Write::effect));
                own.eq(theirs)
            })
            .count()
    }

    fn writes_at(&self, position: usize) -> impl Iterator<Item = &Write> {
        let writes = self.intervention.iter().flat_map(|one| &one.writes);
        writes.filter(move |write| write.covers(position))
    }

    /// The most positions that the sequence can come to hold.
    pub(crate) fn longest(&self) -> usize {
        self.tokens.len().saturating_add(self.max_new_tokens)
    }
}

/// Whether a reply goes on after its newest token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Step {
    /// Generate another token.
    Continue,
    /// End the reply and drop this token.
    StopBefore,
    /// End the reply and keep this token.
    StopAfter,
}

/// The positions to read in a finished sequence, and the interventions to read them under.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reading {
    pub(crate) positions: Vec<usize>,
    pub(crate) interventions: Vec<Intervention>,
}

impl Reading {
    /// Positions count over prompt and reply, and are readable from the prompt's last token on. To
    /// read an earlier token of a text, end the prompt there and give the rest as the reply.
    pub fn new(positions: Vec<usize>, interventions: Vec<Intervention>) -> Self {
        Self {
            positions,
            interventions,
        }
    }
}

/// Steers a run: ends replies and, once a reply is known, chooses what to read from it.
/// `row` is the request's index; rows arrive in no particular order.
///
/// ```
/// use truthpath_extract::model::{Config, Weights};
/// use truthpath_extract::{Engine, Options, Plan, Reader, Reading, Request, Site, Step};
///
/// /// Ends a reply with an even token, and reads that token.
/// struct UntilEven {
///     prompt_length: usize,
/// }
///
/// impl Reader for UntilEven {
///     fn step(&mut self, _row: usize, reply: &[u32]) -> Step {
///         match reply.last() {
///             Some(token) if token % 2 == 0 => Step::StopAfter,
///             _ => Step::Continue,
///         }
///     }
///
///     fn reading(&mut self, _row: usize, reply: &[u32]) -> Reading {
///         Reading::new(vec![self.prompt_length + reply.len() - 1], vec![])
///     }
/// }
///
/// # let config = Config::from_json(r#"{"model_type": "llama", "architectures": ["LlamaForCausalLM"],
/// #   "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4,
/// #   "vocab_size": 100, "max_position_embeddings": 64, "rms_norm_eps": 1e-5, "rope_theta": 1e4}"#)?;
/// let plan = Plan::new(&config, &Options::default())?;
/// let mut engine = Engine::load(&Weights::random(&config, 0), &plan)?;
/// let requests = [Request::generate(vec![5, 6, 7], 20)];
/// let outcome = engine.run(&requests, &mut UntilEven { prompt_length: 3 })?.remove(0);
///
/// assert_eq!(outcome.truncated, outcome.reply.iter().all(|token| token % 2 == 1));
/// let values = outcome.clean.get(Site::MlpOut, 0).unwrap();
/// assert_eq!(values.len(), config.layers * config.width);
/// # Ok::<(), truthpath_extract::Error>(())
/// ```
pub trait Reader {
    /// Called after each generated token, with which `reply` ends.
    fn step(&mut self, row: usize, reply: &[u32]) -> Step;

    /// Called once, when the reply is complete.
    fn reading(&mut self, row: usize, reply: &[u32]) -> Reading;

    /// Called when all of a row's work is done.
    fn finished(&mut self, row: usize) {
        let _ = row;
    }

    /// Called before each pass of the model, and after the last. An error ends the run, which gives
    /// it back in [`Error::Stopped`](crate::Error::Stopped).
    fn proceed(&mut self) -> Result<(), Cause> {
        Ok(())
    }
}

/// Readings known in advance, one a request. Replies run to their limit, and nothing is read of a
/// request that has none.
impl Reader for Vec<Reading> {
    fn step(&mut self, _: usize, _: &[u32]) -> Step {
        Step::Continue
    }

    fn reading(&mut self, row: usize, _: &[u32]) -> Reading {
        self.get(row).cloned().unwrap_or_default()
    }
}
