//! The files that stages hand to one another, and their columns.

use truthpath_data::Record;
use truthpath_extract::Site;

use super::table::{Cell, Kind, row};
use crate::base::named;
use crate::config::{Extraction, Position};

pub const ANSWERS: &str = "answers.parquet";
pub const ACTIVATIONS: &str = "activations.safetensors";
pub const QUESTIONS: &str = "questions.parquet";
pub const PROBES: &str = "probes.parquet";
pub const SCORES: &str = "scores.parquet";
pub const WEIGHTS: &str = "weights.safetensors";
pub const TRIALS: &str = "trials.parquet";

/// A tensor of [`WEIGHTS`], of shape `[layers, folds, width + 1]` with the bias last.
pub fn weights_tensor(site: Site, position: Position) -> String {
    format!("{site}.{position}")
}

/// A tensor of [`ACTIVATIONS`], of shape `[layers, rows, width]`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Capture {
    Clean(Position),
    Knockout(Position),
    /// The clean pass at the prompt's last token, before any of the reply.
    Prompt,
}

impl Capture {
    pub fn all(positions: &[Position]) -> Vec<Self> {
        let both = positions
            .iter()
            .flat_map(|&at| [Self::Clean(at), Self::Knockout(at)]);
        both.chain([Self::Prompt]).collect()
    }

    pub fn tensor(self, site: Site) -> String {
        match self {
            Self::Clean(position) => format!("clean.{site}.{position}"),
            Self::Knockout(position) => format!("knockout.{site}.{position}"),
            Self::Prompt => format!("clean.{site}.prompt_last"),
        }
    }
}

impl Extraction {
    /// What is stored for each site.
    pub fn captures(&self) -> Vec<Capture> {
        let mut captures = Capture::all(&self.positions);
        captures.retain(|capture| !(self.clean_only && matches!(capture, Capture::Knockout(_))));
        captures
    }
}

named! {
    /// Why a question takes no part in probes and groups.
    LeftOut {
        /// It is one of the prompt's examples.
        Example = "example",
        /// With its reply it would not fit the model's context.
        TooLong = "too_long",
        /// It has no token to knock out.
        NoKeyTokens = "no_key_tokens",
        EmptyReply = "empty_reply",
        NonFinite = "non_finite",
        /// Its reasoning block never closes, so it has no answer.
        UnclosedReasoning = "unclosed_reasoning",
        /// It is graded, but a balanced sample has enough replies of its grade.
        Surplus = "surplus",
    }
}

impl Cell for LeftOut {
    const KIND: Kind = Kind::Text;
}

row! {
    /// A row of [`ANSWERS`]: a question and what the model did with it. Nothing here is graded.
    #[derive(Default)]
    Answer {
        id: String,
        question: String,
        answers: Vec<String>,
        subject: Option<String>,
        property: Option<String>,
        popularity: Option<f64>,
        /// The conversation up to the question, as JSON.
        messages: Option<String>,
        context: Option<String>,
        #[serde(default)]
        choices: Vec<String>,
        /// The data's own label for the data's own reply.
        given_correct: Option<bool>,
        left_out: Option<LeftOut>,
        prompt_tokens: Vec<u32>,
        /// The text of the question's exact tokens.
        exact_question: Vec<String>,
        exact_question_source: String,
        /// Their positions in the prompt.
        key_positions: Vec<usize>,
        /// What follows any reasoning block.
        reply: String,
        /// With the block's.
        reply_tokens: Vec<u32>,
        /// Whether the reply ran into the token limit.
        truncated: bool,
        token_logits: Vec<f32>,
        token_log_probs: Vec<f32>,
        exact_answer: Option<String>,
        exact_answer_source: Option<String>,
        /// The exact answer's positions, counted over prompt and reply.
        answer_positions: Vec<usize>,
        /// The reasoning block as it stands before `reply`, with its tags.
        reasoning: Option<String>,
        /// How many of `reply_tokens` it takes.
        #[serde(default)]
        reasoning_tokens: usize,
    }
}

impl Answer {
    /// Whether it has a reply to grade, in the sample or not.
    pub fn is_graded(&self) -> bool {
        matches!(self.left_out, None | Some(LeftOut::Surplus))
    }

    /// The record before the model has seen it.
    pub fn blank(record: &Record) -> Self {
        Self {
            id: record.id.clone(),
            question: record.question.clone(),
            answers: record.answers.clone(),
            subject: record.subject.clone(),
            property: record.property.clone(),
            popularity: record.popularity,
            messages: (!record.history().is_empty() || !record.tool_turns().is_empty())
                .then(|| serde_json::json!(record.messages).to_string()),
            context: record.context.clone(),
            choices: record.choices.clone(),
            // A label says nothing about a reply that it was not given with.
            given_correct: record.reply.as_ref().and(record.correct),
            ..Self::default()
        }
    }

    /// The record as far as grading and folds need it.
    pub fn record(&self) -> Record {
        let mut record = Record::new(self.id.clone(), self.question.clone(), self.answers.clone());
        record.subject = self.subject.clone();
        let messages = self.messages.as_deref().map(serde_json::from_str);
        record.messages = messages.and_then(Result::ok).unwrap_or_default();
        (record.context, record.choices) = (self.context.clone(), self.choices.clone());
        record.reply = Some(self.reply.clone());
        record.correct = self.given_correct;
        record
    }
}

row! {
    /// A row of [`QUESTIONS`]: a graded reply.
    Question {
        model: String,
        dataset: String,
        /// Its place in the dataset's sample, and so in the chunks.
        row: usize,
        id: String,
        question: String,
        answers: Vec<String>,
        subject: Option<String>,
        property: Option<String>,
        popularity: Option<f64>,
        reply: String,
        exact_question: Vec<String>,
        exact_answer: Option<String>,
        exact_question_source: String,
        exact_answer_source: Option<String>,
        /// Null where the question was left out, unless as surplus.
        correct: Option<bool>,
        grade_reason: Option<String>,
        truncated: bool,
        left_out: Option<LeftOut>,
        /// Equal for equal questions and equal subjects.
        group: Option<usize>,
        fold: Option<usize>,
        /// Null where the reply has no exact answer.
        restates_subject: Option<bool>,
        /// What the model thought before `reply`, without the tags.
        reasoning: Option<String>,
    }
}

impl Question {
    /// The record as far as finding its exact words needs it.
    pub fn record(&self) -> Record {
        let mut record = Record::new(&self.id, &self.question, Vec::new());
        record.subject = self.subject.clone();
        record.property = self.property.clone();
        record.exact_answer = self.exact_answer.clone();
        record
    }
}

row! {
    /// A row of [`PROBES`]: one layer's cross-fitted probe.
    LayerProbe {
        model: String,
        dataset: String,
        site: Site,
        position: Position,
        layer: usize,
        n: usize,
        auroc: Option<f64>,
        /// Stands in place of the number.
        reason: Option<String>,
        /// For each fold, the AUROC on the others from probes that never saw it. Empty where the fit
        /// did not yield that.
        #[serde(default)]
        validation_aurocs: Vec<f64>,
    }
}

row! {
    /// A row of [`SCORES`]: a question's held-out probability of being correct, by layer.
    Score {
        row: usize,
        id: String,
        site: Site,
        position: Position,
        correct: bool,
        /// Null at a layer without a probe.
        p_clean: Vec<Option<f64>>,
        p_knockout: Vec<Option<f64>>,
    }
}

row! {
    /// A row of [`TRIALS`]: one sequence of a further pass.
    TrialRow {
        row: usize,
        id: String,
        variant: String,
        prompt_tokens: Vec<u32>,
        /// The positions that were blocked or replaced.
        changed_positions: Vec<usize>,
        reply: String,
        reply_tokens: Vec<u32>,
        /// Empty where the reply was only read.
        token_log_probs: Vec<f32>,
        non_finite: bool,
        /// Whether it has a row in the pass's [`ACTIVATIONS`].
        read: bool,
    }
}
