//! A checkpoint's chat template, applied to a conversation.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;

use minijinja::value::Serde;
use minijinja::{Environment, Value};
use serde_json::Value as Json;

use super::jinja;
use crate::checkpoint::{CHAT_TEMPLATE, SPECIAL_TOKENS, TOKENIZER_CONFIG};
use crate::fields::Fields;
use crate::files::{MAX_TEMPLATE_BYTES, over_limit, read_fields, read_text};
use crate::{Checkpoint, Error, Result};

const NAMED_TOKENS: [&str; 7] = [
    "bos_token",
    "eos_token",
    "unk_token",
    "sep_token",
    "pad_token",
    "cls_token",
    "mask_token",
];

/// Stands in for a question, to find where the template puts it.
const MARKER: &str = "\u{e000}question\u{e001}";

/// The messages on either side of the user's last one.
#[derive(Clone, Default)]
pub(super) struct Around {
    pub earlier: Vec<Json>,
    pub later: Vec<Json>,
}

#[derive(Debug)]
pub(super) struct ChatTemplate {
    file: PathBuf,
    environment: Environment<'static>,
    variables: BTreeMap<&'static str, Value>,
}

impl ChatTemplate {
    pub fn load(checkpoint: &Checkpoint, thinking: bool) -> Result<Self> {
        let settings = settings_of(checkpoint, TOKENIZER_CONFIG)?;
        let token_map = settings_of(checkpoint, SPECIAL_TOKENS)?;

        let mut file = checkpoint.path(CHAT_TEMPLATE);
        let source = if file.is_file() {
            read_text(&file, MAX_TEMPLATE_BYTES)?
        } else {
            file = checkpoint.path(TOKENIZER_CONFIG);
            inline_template(&settings).ok_or_else(|| {
                let problem = "the model has no chat template: use the prompt `short` or `plain`, or an instruction-tuned model";
                Error::file(&file, problem)
            })?
        };
        if source.len() as u64 > MAX_TEMPLATE_BYTES {
            return Err(Error::file(file, over_limit(MAX_TEMPLATE_BYTES)));
        }

        let mut variables = BTreeMap::from([
            ("add_generation_prompt", Value::from(true)),
            ("enable_thinking", Value::from(thinking)),
            ("tools", Value::from(())),
            ("documents", Value::from(())),
        ]);
        for name in NAMED_TOKENS {
            if let Some(token) = named_token(&settings, name).or(named_token(&token_map, name)) {
                variables.insert(name, Value::from(token));
            }
        }
        Ok(Self {
            environment: jinja::compile(&source).map_err(|cause| faulty(&file, cause))?,
            file,
            variables,
        })
    }

    /// The text that the template writes before and after a question that follows `lead` in the last turn.
    pub fn around_question(&self, around: &Around, lead: &str) -> Result<(String, String)> {
        let text = self.render(around, &format!("{lead}{MARKER}"))?;
        match text.split(MARKER).collect::<Vec<_>>()[..] {
            [before, after] => Ok((before.to_owned(), after.to_owned())),
            _ => Err(faulty(
                &self.file,
                "it does not show the question once and unchanged",
            )),
        }
    }

    /// Refuses a template that passes over a turn or a call, as many do with what they do not know.
    pub fn check_roles(&self, around: &Around) -> Result<()> {
        let (mut marked, mut markers) = (around.clone(), Vec::new());
        for (number, turn) in (1..).zip(marked.earlier.iter_mut().chain(&mut marked.later)) {
            let (role, marker) = (turn["role"].clone(), format!("{MARKER}{number}{MARKER}"));
            match turn.pointer_mut("/tool_calls/0/function/name") {
                Some(name) => *name = marker.clone().into(),
                None => turn["content"] = marker.clone().into(),
            }
            markers.push((number, role, marker));
        }
        let text = self.render(&marked, "?")?;
        match markers.iter().find(|(.., marker)| !text.contains(marker)) {
            Some((number, role, _)) => {
                let role = role.as_str().unwrap_or_default();
                let cause = format!("it leaves out turn {number}, by `{role}`");
                Err(faulty(&self.file, cause))
            }
            None => Ok(()),
        }
    }

    /// The bytes of `question` that stand in the prompt's `text`, between `before` and `after`.
    pub fn locate(
        &self,
        question: &str,
        text: &str,
        before: &str,
        after: &str,
    ) -> Result<Range<usize>> {
        if question.trim().is_empty() {
            return Ok(0..0);
        }
        let shown = text
            .strip_prefix(before)
            .and_then(|rest| rest.strip_suffix(after))
            .filter(|shown| shown.trim() == question.trim())
            .and_then(|shown| question.find(shown).map(|start| start..start + shown.len()));
        match shown {
            Some(shown) => Ok(shown),
            None => Err(faulty(
                &self.file,
                "it rewrites this question, so its words cannot be located",
            )),
        }
    }

    pub fn render(&self, around: &Around, question: &str) -> Result<String> {
        let asking = serde_json::json!({"role": "user", "content": question});
        let messages = around.earlier.iter().chain([&asking]).chain(&around.later);
        let messages = messages.map(|message| Value::from(Serde(message)));
        let mut variables = self.variables.clone();
        variables.insert("messages", Value::from_iter(messages));
        jinja::render(&self.environment, Value::from(variables))
            .map_err(|cause| faulty(&self.file, cause))
    }
}

/// The text of the tokenizer's `eos_token`. A fine-tune often names the end of its turn only there.
pub(super) fn end_of_turn(checkpoint: &Checkpoint) -> Result<Option<String>> {
    let named_in = |file| Ok(named_token(&settings_of(checkpoint, file)?, "eos_token"));
    named_in(TOKENIZER_CONFIG)?.map_or_else(|| named_in(SPECIAL_TOKENS), |token| Ok(Some(token)))
}

fn settings_of(checkpoint: &Checkpoint, file: &str) -> Result<Fields> {
    match checkpoint.path(file) {
        path if path.is_file() => read_fields(&path),
        _ => Ok(Fields::default()),
    }
}

fn faulty(file: &std::path::Path, cause: impl std::fmt::Display) -> Error {
    let problem = format!("the chat template fails ({cause}): use another prompt style");
    Error::file(file, problem)
}

/// Either the template, or a list of named ones.
fn inline_template(settings: &Fields) -> Option<String> {
    let template = match settings.optional("chat_template").ok()?? {
        Json::Array(all) => {
            all.into_iter().find(|one| one["name"] == "default")?["template"].clone()
        }
        template => template,
    };
    template.as_str().map(str::to_owned)
}

/// Either the token's text, or an object that holds it.
fn named_token(settings: &Fields, name: &str) -> Option<String> {
    let token: Json = settings.optional(name).ok()??;
    let text = token.as_str().or(token["content"].as_str());
    text.map(str::to_owned)
}
