//! Conversations and replies, wherever a log has put their messages.

use super::messages::{Turns, speaker};
use crate::error::listed;
use crate::record::Message;
use crate::rows::Value;

/// The fields of a request or a response that hold its messages.
const HOLDERS: &str = "messages choices generations candidates contents output input content";

#[derive(Default)]
pub(super) struct Conversation {
    /// Up to the user's last message.
    pub asked: Vec<Message>,
    /// The calls of tools and their results, after that message.
    pub tool_turns: Vec<Message>,
    pub reply: Option<String>,
    pub has_reasoning: bool,
}

/// The messages that a value holds. `None` where it holds something else.
fn items(value: &Value) -> Option<&[Value]> {
    match value {
        Value::List(all) if all.iter().any(|item| speaker(item).is_some()) => Some(all),
        Value::List(all) if all.len() == 1 => items(&all[0]),
        Value::Map(_) if speaker(value).is_some() => Some(std::slice::from_ref(value)),
        Value::Map(_) => HOLDERS.split(' ').find_map(|it| items(value.field(it)?)),
        _ => None,
    }
}

pub(super) fn is_chat(value: &Value) -> bool {
    items(value).is_some()
}

/// `None` where the value holds no chat messages.
pub(super) fn read(value: &Value) -> Result<Option<Conversation>, String> {
    let (value, mut turns) = (value.opened(), Turns::default());
    let Some(items) = items(&value) else {
        return Ok(None);
    };
    if let Some(prompt) = value.any_field("system instructions") {
        (turns.messages).extend(system(prompt)?.map(|text| Message::new("system", text)));
    }
    for (number, item) in (1..).zip(items) {
        let (role, body) =
            speaker(item).ok_or_else(|| format!("message {number} has no `role`"))?;
        (turns.push(&role, body)).map_err(|problem| format!("message {number} {problem}"))?;
    }
    cut(turns).map(Some)
}

fn cut(turns: Turns) -> Result<Conversation, String> {
    let mut asked = turns.messages;
    let last = asked.iter().rposition(|turn| turn.role == "user");
    let leading = asked.iter().take_while(|turn| turn.role == "system");
    let mut tool_turns = asked.split_off(last.map_or(leading.count(), |at| at + 1));
    let reply = tool_turns.pop_if(|turn| turn.role == "assistant" && turn.tool_calls.is_empty());
    if (tool_turns.iter()).any(|turn| turn.role != "tool" && turn.tool_calls.is_empty()) {
        let rule = "only one reply by the assistant may follow the user's last message";
        return Err(format!(
            "{rule}, besides the calls of tools and their results"
        ));
    }
    if tool_turns.last().is_some_and(|turn| turn.role != "tool") {
        return Err("the assistant calls a tool, and no result follows".into());
    }
    Ok(Conversation {
        asked,
        tool_turns,
        reply: reply.map(|turn| turn.content),
        has_reasoning: turns.has_reasoning,
    })
}

/// A reply is scored token by token, so not even its spacing is changed. JSON that is no message
/// is what the model wrote.
pub(super) fn reply(value: &Value) -> Result<Conversation, String> {
    let (opened, mut turns) = (value.opened(), Turns::default());
    let is_block = |item: &Value| item.field("type").and_then(Value::scalar) == Some("text");
    let said = match (value, value.items()) {
        _ if is_chat(&opened) => return read(&opened).map(Option::unwrap_or_default),
        _ if opened.items().iter().any(is_block) => &*opened,
        (Value::Null | Value::List(_) | Value::Text(_) | Value::Number(_), []) => {
            return Ok(Conversation {
                reply: value.scalar().map(String::from),
                ..Conversation::default()
            });
        }
        (_, [only]) => return reply(only),
        (_, all @ [_, ..]) => {
            let fix = "add the number of one to --reply-field, as in FIELD.0";
            return Err(format!("the reply is a list of {}; {fix}", all.len()));
        }
        _ => value,
    };
    turns
        .push("assistant", said)
        .map_err(|problem| match said {
            Value::Map(_) => format!(
                "the reply is an object with {}; give --reply-field a dotted path",
                listed(said.keys())
            ),
            _ => format!("the reply {problem}"),
        })?;
    cut(turns)
}

/// A system prompt, which may be in blocks.
pub(super) fn system(value: &Value) -> Result<Option<String>, String> {
    let (opened, mut turns) = (value.opened(), Turns::default());
    let is_block = |item: &Value| item.field("type").is_some();
    if value.scalar().is_some() && !opened.items().iter().any(is_block) || value.is_blank() {
        return Ok(value.text());
    }
    let read = turns.push("system", &opened);
    read.map_err(|problem| {
        format!("the system prompt {problem}; correct it, or pass --system-field none")
    })?;
    Ok((turns.messages.pop()).and_then(|turn| Value::Text(turn.content).text()))
}
