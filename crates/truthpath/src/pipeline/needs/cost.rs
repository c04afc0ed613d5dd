//! The arithmetic behind the estimates.

use truthpath_data::Record;
use truthpath_model::{Checkpoint, Prompter, Query};

use crate::config::Extraction;
use crate::inference::whole_prompt;

/// The tokens and FLOPs of one question.
pub struct Cost {
    /// Its own tokens and its reply's.
    pub tokens: f64,
    /// It and its reply, once through the layers.
    pub sequence: f64,
    /// The reply's logits.
    pub logits: f64,
}

impl Cost {
    /// Judged from these records' prompts, and replies of a third of the token limit.
    pub fn new<'a>(
        checkpoint: &Checkpoint,
        prompter: &Prompter,
        records: impl Iterator<Item = &'a Record>,
        settings: &Extraction,
    ) -> Self {
        let mut opening = Query::new("?");
        (opening.system, opening.context) = (settings.system.as_deref(), Some(""));
        let shared = prompter.prompt_for(&opening);
        let shared = shared.map_or(0, |prompt| prompt.question_tokens(0..1).start);
        let own_tokens: Vec<_> = records
            .filter_map(|record| {
                let prompt = whole_prompt(prompter, record, &record.question, settings).ok()?;
                Some(prompt.tokens().len().saturating_sub(shared))
            })
            .collect();
        let question = own_tokens.iter().sum::<usize>() as f64 / own_tokens.len().max(1) as f64;
        let reply = settings.max_new_tokens as f64 / 3.0;

        let config = checkpoint.config();
        let head = (config.vocab_size * config.width) as f64;
        let heads = if config.tied_embeddings { 1.0 } else { 2.0 };
        Self {
            tokens: question + reply,
            sequence: 2.0 * (config.parameters() as f64 - heads * head) * (question + reply),
            logits: 2.0 * head * reply,
        }
    }
}
