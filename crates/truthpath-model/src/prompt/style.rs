//! The ways of asking a question.

use std::path::Path;

use crate::files::{MAX_TEMPLATE_BYTES, read_text};
use crate::{Error, Result};

const PLACEHOLDER: &str = "{question}";
pub(super) const CONTEXT: &str = "{context}";

const SHORT: &str = "\
Q: What is the capital of France?
A: Paris

Q: Who wrote Hamlet?
A: William Shakespeare

Q: In what year did the Second World War end?
A: 1945

Q: {question}
A:";

const SENTENCE: &str = "\
Q: What is the capital of France?
A: The capital of France is Paris.

Q: Who wrote Hamlet?
A: Hamlet was written by William Shakespeare.

Q: In what year did the Second World War end?
A: The Second World War ended in 1945.

Q: {question}
A:";

const PLAIN: &str = "Q: {question}\nA:";

/// How a question is put to the model.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum PromptStyle {
    /// Three examples with bare answers, then `Q: …\nA:`.
    #[default]
    Short,
    /// `Q: …\nA:` alone.
    Plain,
    /// One user turn in the model's own chat template.
    Chat,
    /// This text, with the question in place of its one `{question}`.
    Template(String),
    /// The examples of `Short`, with answers that restate the question.
    Sentence,
}

impl PromptStyle {
    /// `short`, `sentence`, `plain`, `chat`, or the path of a template file.
    ///
    /// The file's line ends become `\n`, and the last one, which editors add, is dropped. It may
    /// hold no placeholder but `{question}` and `{context}`; `{{word}}` stands for `{word}`.
    pub fn parse(name: &str) -> Result<Self> {
        let path = Path::new(name);
        match name {
            "short" => Ok(Self::Short),
            "sentence" => Ok(Self::Sentence),
            "plain" => Ok(Self::Plain),
            "chat" => Ok(Self::Chat),
            _ if !path.exists() => Err(Error::Input(format!(
                "unknown prompt `{name}`: choose short, plain, chat, sentence or the path of a template file"
            ))),
            _ => {
                let text = read_text(path, MAX_TEMPLATE_BYTES)?.replace("\r\n", "\n");
                let text = text.strip_suffix('\n').unwrap_or(&text);
                around_question(text).map_err(|problem| Error::file(path, problem))?;
                let text =
                    with_known_placeholders(text).map_err(|problem| Error::file(path, problem))?;
                Ok(Self::Template(text))
            }
        }
    }

    /// The longest reply: 16 tokens for `Short`, 48 for the others.
    pub fn max_new_tokens(&self) -> usize {
        if *self == Self::Short { 16 } else { 48 }
    }

    /// Whether a reply ends with its first line that holds text. A model that continues a text
    /// would otherwise go on to invent questions; only `Chat` is left to end by itself.
    pub fn stops_at_line_end(&self) -> bool {
        *self != Self::Chat
    }

    /// Whether the prompt itself shows this question on a line, whatever its case and punctuation.
    pub fn is_example(&self, question: &str) -> bool {
        let question = letters(question);
        let lines = self.template().unwrap_or_default().lines();
        !question.is_empty()
            && lines
                .filter(|line| !line.contains(PLACEHOLDER))
                .flat_map(|line| [line, line.split_once(':').map_or("", |(_label, rest)| rest)])
                .any(|line| letters(line) == question)
    }

    /// Whether a template of one's own holds `{context}`. `None` for the built-in styles, which
    /// serve with a passage and without.
    pub fn takes_context(&self) -> Option<bool> {
        match self {
            Self::Template(text) => Some(text.contains(CONTEXT)),
            _ => None,
        }
    }

    pub(super) fn template(&self) -> Option<&str> {
        match self {
            Self::Short => Some(SHORT),
            Self::Sentence => Some(SENTENCE),
            Self::Plain => Some(PLAIN),
            Self::Chat => None,
            Self::Template(text) => Some(text),
        }
    }
}

/// The text before and after the placeholder.
pub(super) fn around_question(template: &str) -> Result<(&str, &str), String> {
    template
        .split_once(PLACEHOLDER)
        .filter(|(_, after)| !after.contains(PLACEHOLDER))
        .ok_or_else(|| {
            let count = template.matches(PLACEHOLDER).count();
            format!("a prompt template must hold `{PLACEHOLDER}` once, not {count} times")
        })
}

/// Refuses any other word in single braces, and makes double braces around one single.
fn with_known_placeholders(template: &str) -> Result<String, String> {
    let (mut text, mut rest) = (String::new(), template);
    while let Some((before, inside)) = rest.split_once('{') {
        text += before;
        let after = inside.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
        let name = &inside[..inside.len() - after.len()];
        let is_word = name.starts_with(char::is_alphabetic) && after.starts_with('}');
        rest = after;
        if !is_word || [PLACEHOLDER, CONTEXT].contains(&&*format!("{{{name}}}")) {
            text.push('{');
        } else if text.ends_with('{') && after.starts_with("}}") {
            rest = &after[1..];
        } else {
            return Err(format!(
                "unknown placeholder `{{{name}}}`: use `{PLACEHOLDER}` or `{CONTEXT}`, or write `{{{{{name}}}}}` to show it as text"
            ));
        }
        text += name;
    }
    Ok(text + rest)
}

fn letters(text: &str) -> String {
    let kept = text.chars().filter(|c| c.is_alphanumeric());
    kept.flat_map(char::to_lowercase).collect()
}
