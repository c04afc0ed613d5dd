//! Chat messages, as OpenAI's `messages` and ShareGPT's `conversations` hold them.

use super::cells;
use super::value::Value;
use crate::Message;
use crate::error::quoted;

/// A conversation, cut after the user's last message.
pub(super) struct Conversation {
    pub messages: Vec<Message>,
    /// The assistant's answer to that message.
    pub reply: Option<String>,
}

fn speaker(message: &Value) -> Option<&str> {
    let field = |name| message.field(name)?.scalar();
    ["role", "from", "speaker"].into_iter().find_map(field)
}

/// Whether a list holds chat messages.
pub(super) fn is_chat(items: &[Value]) -> bool {
    items.iter().any(|item| speaker(item).is_some())
}

/// The role by the name that chat templates know.
fn role(message: &Value) -> Option<String> {
    let speaker = speaker(message)?.trim().to_lowercase();
    let role = match &*speaker {
        "human" | "prompter" => "user",
        "gpt" | "chatgpt" | "model" | "bot" | "chatbot" | "ai" => "assistant",
        "developer" => "system",
        "function" | "observation" => "tool",
        other => other,
    };
    Some(role.into())
}

/// The text of a message, or of a list of parts, as it was typed.
pub(super) fn content(message: &Value) -> Result<String, String> {
    let has = |name| message.field(name).filter(|value| !value.is_blank());
    if has("tool_calls").or(has("function_call")).is_some() {
        return Err("calls a tool, and only text can be put to the model".into());
    }
    let part = |part: &Value| {
        let kind = part.field("type").and_then(Value::scalar);
        let text = part
            .field("text")
            .unwrap_or(part)
            .scalar()
            .map(str::to_owned);
        text.ok_or_else(|| {
            format!(
                "has a part that is not text ({})",
                quoted(kind.unwrap_or("?"))
            )
        })
    };
    match ["content", "value", "text", "parts"]
        .into_iter()
        .find_map(has)
    {
        Some(Value::List(parts)) => {
            let texts: Result<Vec<_>, _> = parts.iter().map(part).collect();
            Ok(texts?.join("\n"))
        }
        Some(text) => part(text),
        None if ["content", "value", "text"]
            .iter()
            .any(|name| message.field(name).is_some()) =>
        {
            Ok(String::new())
        }
        None => Err("has no `content`".into()),
    }
}

/// The text of the assistant's last message.
pub(super) fn last_reply(items: &[Value]) -> Result<Option<String>, String> {
    let last = items
        .iter()
        .rfind(|item| role(item).as_deref() == Some("assistant"));
    let reply = last.map(content).transpose();
    reply.map_err(|problem| format!("the assistant's last message {problem}"))
}

/// `None` where the value is no list of chat messages.
pub(super) fn read(value: &Value) -> Result<Option<Conversation>, String> {
    let value = cells::opened(value);
    let items = match &*value {
        Value::List(items) if is_chat(items) => items,
        _ => return Ok(None),
    };
    let mut messages = Vec::with_capacity(items.len());
    for (number, item) in (1..).zip(items) {
        let role = role(item).ok_or_else(|| format!("message {number} has no `role`"))?;
        let content = content(item).map_err(|problem| format!("message {number} {problem}"))?;
        messages.push(Message::new(role, content));
    }
    let asked = messages.iter().rposition(|message| message.role == "user");
    let asked = asked.ok_or("the conversation has no message by the user")?;
    let reply = match &mut messages.split_off(asked + 1)[..] {
        [] => None,
        [reply] if reply.role == "assistant" => Some(std::mem::take(&mut reply.content)),
        _ => {
            return Err(format!(
                "only one reply by the assistant may follow the user's last message, which is message {}",
                asked + 1
            ));
        }
    };
    Ok(Some(Conversation { messages, reply }))
}
