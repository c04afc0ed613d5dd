//! Where a system prompt, a passage and earlier turns stand in a prompt.

use std::ops::Range;

use super::chat::{Around, ChatTemplate};
use super::style::CONTEXT;
use super::turn::Turn;
use crate::{Error, Result, Tokenizer};

/// Leads a passage where the template has no place of its own for it.
const CONTEXT_LABEL: &str = "Context: ";

/// A question, with all that the model reads before it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Query<'a> {
    /// What the user asks last.
    pub question: &'a str,
    /// A passage. It takes the place of a template's `{context}`, or else stands before the question.
    pub context: Option<&'a str>,
    /// A system prompt. If `history` opens with another, the two are joined.
    pub system: Option<&'a str>,
    /// The earlier turns.
    pub history: Vec<Turn<'a>>,
    /// The calls of tools and their results, between the question and the reply.
    pub tool_turns: Vec<Turn<'a>>,
}

impl<'a> Query<'a> {
    /// The question alone.
    pub fn new(question: &'a str) -> Self {
        Self {
            question,
            ..Self::default()
        }
    }

    pub(super) fn texts(&self) -> impl Iterator<Item = &'a str> {
        let turns = (self.history.iter().chain(&self.tool_turns)).flat_map(Turn::texts);
        let others = [Some(self.question), self.context, self.system];
        turns.chain(others.into_iter().flatten())
    }

    pub(super) fn uses_tools(&self) -> bool {
        !self.tool_turns.is_empty() || self.history.iter().any(Turn::is_of_a_tool)
    }

    /// Calls `write` with a query in which what tool turns say has become passages.
    pub(super) fn without_tools<T>(&self, write: impl FnOnce(&Query) -> T) -> T {
        let joined = |own: Option<&str>, turns: &[Turn]| {
            let texts = own.into_iter().chain(turns.iter().map(|turn| turn.content));
            Vec::from_iter(texts.filter(|text| !text.is_empty())).join("\n\n")
        };
        let with_results = |turns: &[Turn<'a>]| match (&turns[0], joined(None, &turns[1..])) {
            (first, _) if first.is_of_a_tool() => ("system", joined(None, turns)),
            (first, results) if results.is_empty() => (first.role, first.content.to_owned()),
            (first, results) => (
                first.role,
                format!("{CONTEXT_LABEL}{results}\n\n{}", first.content),
            ),
        };
        let history = self.history.chunk_by(|_, next| next.is_of_a_tool());
        let history = Vec::from_iter(history.map(with_results));
        let context = joined(self.context, &self.tool_turns);
        write(&Query {
            context: self
                .context
                .map(|_| &*context)
                .or((!context.is_empty()).then_some(&context)),
            history: (history.iter().map(|(role, text)| Turn::new(role, text))).collect(),
            tool_turns: Vec::new(),
            ..*self
        })
    }

    /// The one system prompt, and the turns after it.
    fn system_and_turns(&self) -> (Option<String>, &[Turn<'a>]) {
        let first = self.history.split_first();
        match (self.system, first.filter(|(own, _)| own.role == "system")) {
            (Some(added), Some((own, rest))) if added.trim() != own.content.trim() => {
                (Some(format!("{added}\n\n{}", own.content)), rest)
            }
            (_, Some((own, rest))) => (Some(own.content.to_owned()), rest),
            (added, None) => (added.map(str::to_owned), &self.history),
        }
    }

    fn passage(&self) -> Option<&'a str> {
        self.context.filter(|passage| !passage.is_empty())
    }
}

/// A prompt's text.
#[derive(Default)]
pub(super) struct Written {
    pub text: String,
    /// The bytes of the question that it shows, and where they begin.
    pub shown: Range<usize>,
    pub start: usize,
    /// Where no special token may count, because the text is a user's.
    pub typed: Vec<Range<usize>>,
}

impl Written {
    fn push_typed(&mut self, text: &str) {
        self.typed
            .push(self.text.len()..self.text.len() + text.len());
        self.text += text;
    }

    fn push_template(&mut self, template: &str, context: Option<&str>) {
        let Some(context) = context else {
            return self.text += template;
        };
        for (index, part) in template.split(CONTEXT).enumerate() {
            if index > 0 {
                self.push_typed(context);
            }
            self.text += part;
        }
    }

    fn end_paragraph(&mut self) {
        while !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }
}

/// For a model that continues a text. Earlier turns repeat the template from the question's line on.
pub(super) fn in_template(query: &Query, before: &str, after: &str) -> Written {
    let (head, lead) = before.split_at(before.rfind('\n').map_or(0, |end| end + 1));
    let (system, turns) = query.system_and_turns();
    let mut out = Written::default();
    if let Some(system) = system {
        out.push_typed(&system);
        out.end_paragraph();
    }
    out.push_template(head, query.context);
    if let Some(passage) = query.passage()
        && !before.contains(CONTEXT)
        && !after.contains(CONTEXT)
    {
        out.text += CONTEXT_LABEL;
        out.push_typed(passage);
        out.text.push('\n');
    }
    for (index, &Turn { role, content, .. }) in turns.iter().enumerate() {
        if role == "user" {
            out.push_template(lead, Some(""));
            out.push_typed(content.trim());
            out.push_template(after, Some(""));
        } else {
            if out.text.ends_with(|c: char| !c.is_whitespace()) {
                out.text.push(' ');
            }
            out.push_typed(content.trim());
        }
        if role != "user" || (turns.get(index + 1)).is_none_or(|next| next.role != "assistant") {
            out.end_paragraph();
        }
    }
    out.push_template(lead, query.context);
    (out.start, out.shown) = (out.text.len(), 0..query.question.len());
    out.push_typed(query.question);
    out.push_template(after, query.context);
    out
}

/// In the model's own chat template. The passage opens the user's last turn.
///
/// A template may trim, move or rewrite a turn. So each special token in one is marked with a
/// character that the texts lack, and the marks show afterwards where those tokens went.
pub(super) fn in_chat(
    query: &Query,
    chat: &ChatTemplate,
    around_bare_question: [&str; 2],
    tokenizer: &Tokenizer,
) -> Result<Written> {
    let is_free = |mark: &char| !query.texts().any(|text| text.contains(*mark));
    let mark = ('\u{fdd0}'..='\u{fdef}').find(is_free).ok_or_else(|| {
        Error::Input(
            "the conversation holds all of U+FDD0 to U+FDEF, which are no characters; remove them"
                .into(),
        )
    })?;
    let marked = |text: &str| {
        let typed = tokenizer
            .special_tokens()
            .filter(|token| text.contains(token));
        typed.fold(text.to_owned(), |text, token| {
            text.replace(token, &format!("{mark}{token}"))
        })
    };
    let (system, turns) = query.system_and_turns();
    let system = system.as_deref().map(|text| Turn::new("system", text));
    let message = |turn: &Turn| turn.message(&marked);
    let around = Around {
        earlier: system.iter().chain(turns).map(message).collect(),
        later: query.tool_turns.iter().map(message).collect(),
    };
    let lead = query
        .passage()
        .map(|passage| format!("{CONTEXT_LABEL}{}\n\n", marked(passage)));
    let lead = lead.unwrap_or_default();

    let (before, after) = if around.earlier.is_empty() && around.later.is_empty() && lead.is_empty()
    {
        around_bare_question.map(str::to_owned).into()
    } else {
        chat.check_roles(&around)?;
        chat.around_question(&around, &lead)?
    };
    let text = chat.render(&around, &format!("{lead}{}", query.question))?;
    let shown = chat.locate(query.question, &text, &before, &after)?;

    let mut out = Written::default();
    for (index, part) in text.split(mark).enumerate() {
        out.typed
            .extend((index > 0).then_some(out.text.len()..out.text.len() + 1));
        out.text += part;
    }
    if !shown.is_empty() {
        out.start = before.split(mark).map(str::len).sum();
    }
    out.typed.push(out.start..out.start + shown.len());
    Ok(Written { shown, ..out })
}
