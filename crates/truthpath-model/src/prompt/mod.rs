//! From a question to the tokens that the model reads.

mod chat;
mod jinja;
mod query;
mod statements;
mod style;
mod tojson;
mod turn;
mod variables;

use crate::tokenizer::{REASONING_TAGS, check_size};
use crate::{Checkpoint, Error, Prompt, Result, Tokenizer};
use chat::{Around, ChatTemplate};
pub use query::Query;
pub use style::PromptStyle;
pub use turn::{Call, Turn};

/// Writes prompts in one style for one model.
#[derive(Debug)]
pub struct Prompter {
    tokenizer: Tokenizer,
    /// The text on either side of the question.
    before: String,
    after: String,
    chat: Option<ChatTemplate>,
    max_new_tokens: usize,
    stop_tokens: Vec<u32>,
}

impl Prompter {
    /// Loads the tokenizer and tries the template, so that a faulty one fails here.
    pub fn new(checkpoint: &Checkpoint, style: &PromptStyle) -> Result<Self> {
        Self::with_thinking(checkpoint, style, false)
    }

    /// As [`Prompter::new`], with the value that a chat template gets as `enable_thinking`.
    pub fn with_thinking(
        checkpoint: &Checkpoint,
        style: &PromptStyle,
        thinking: bool,
    ) -> Result<Self> {
        let ((before, after), chat) = match style.template() {
            Some(template) => {
                let (before, after) = style::around_question(template).map_err(Error::Input)?;
                ((before.to_owned(), after.to_owned()), None)
            }
            None => {
                let chat = ChatTemplate::load(checkpoint, thinking)?;
                (chat.around_question(&Around::default(), "")?, Some(chat))
            }
        };
        let tokenizer = checkpoint.tokenizer()?;
        let end_of_turn = chat::end_of_turn(checkpoint)?.and_then(|token| tokenizer.id(&token));
        Ok(Self {
            stop_tokens: [checkpoint.stop_tokens(), end_of_turn.as_slice()].concat(),
            tokenizer,
            before,
            after,
            chat,
            max_new_tokens: style.max_new_tokens(),
        })
    }

    /// The model's tokenizer.
    pub fn tokenizer(&self) -> &Tokenizer {
        &self.tokenizer
    }

    /// Whether a token ends a reply: it is one of [`Checkpoint::stop_tokens`], or the tokenizer's
    /// `eos_token`.
    pub fn ends_reply(&self, token: u32) -> bool {
        self.stop_tokens.contains(&token)
    }

    /// Whether the prompt ends in `<think>`, so that a reply begins inside its reasoning block.
    pub fn opens_reasoning(&self) -> bool {
        self.after.trim_end().ends_with(REASONING_TAGS[0])
    }

    /// The prompt for a question, which may be empty.
    ///
    /// Fails if the model's context cannot hold it and the longest reply, or if it has more than
    /// 1 MiB: see [`Error::is_too_long`].
    pub fn prompt(&self, question: &str) -> Result<Prompt> {
        self.prompt_for(&Query::new(question))
    }

    /// As [`Prompter::prompt`], for a question with a system prompt, earlier turns or a passage.
    /// The chat template writes tool turns if it shows all calls and results. Otherwise the results
    /// stand before the question that led to them, as a passage does.
    pub fn prompt_for(&self, query: &Query) -> Result<Prompt> {
        query.texts().try_for_each(check_size)?;
        let around = [&*self.before, &*self.after];
        let write = |query: &Query| match &self.chat {
            Some(chat) => query::in_chat(query, chat, around, &self.tokenizer),
            None => Ok(query::in_template(query, &self.before, &self.after)),
        };
        let written = match (&self.chat, query.uses_tools()) {
            (_, false) => write(query)?,
            (Some(_), true) => write(query).or_else(|_| query.without_tools(write))?,
            (None, true) => query.without_tools(write)?,
        };
        let (shown, start) = (written.shown, written.start);
        // As in transformers, a chat template alone decides whether there is a BOS.
        let add_opening = self.chat.is_none();
        let text = self
            .tokenizer
            .encode_prompt(written.text, &written.typed, add_opening)?;
        if text.tokens.is_empty() {
            return Err(Error::Input(
                "the prompt is empty: give a question, or a template that has text of its own"
                    .into(),
            ));
        }
        self.tokenizer
            .check_length(text.tokens.len() + self.max_new_tokens)?;
        Ok(Prompt { text, shown, start })
    }
}
