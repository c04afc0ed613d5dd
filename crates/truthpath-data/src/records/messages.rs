//! One logged message, in the forms of OpenAI, Anthropic, LangChain, Gemini and ShareGPT.

use super::passage;
use crate::error::quoted;
use crate::record::{Message, ToolCall};
use crate::rows::{Value, plain_name};

/// The messages so far, as chat templates take them.
#[derive(Default)]
pub(super) struct Turns {
    pub messages: Vec<Message>,
    /// Whether a reasoning block was passed over.
    pub has_reasoning: bool,
}

fn word<'a>(value: &'a Value, names: &str) -> &'a str {
    (value.any_field(names).and_then(Value::scalar)).unwrap_or_default()
}

fn known_role(speaker: &str) -> Option<&'static str> {
    let speaker = plain_name(speaker);
    let speaker = speaker.trim_end_matches("chunk");
    Some(match speaker.trim_end_matches("message") {
        "user" | "human" | "prompter" => "user",
        "assistant" | "gpt" | "chatgpt" | "model" | "bot" | "chatbot" | "ai" => "assistant",
        "system" | "developer" => "system",
        "tool" | "function" | "observation" | "functioncalloutput" => "tool",
        "functioncall" => "call",
        "reasoning" => "reasoning",
        _ => return None,
    })
}

/// The speaker of a message, and the value that holds what is said.
pub(super) fn speaker(item: &Value) -> Option<(String, &Value)> {
    if let [Value::Text(speaker), said] = item.items() {
        return Some((known_role(speaker)?.into(), said));
    }
    if let Some(inner @ Value::Map(_)) = item.field("message") {
        return speaker(inner);
    }
    let inner = item.any_field("kwargs data");
    let body = (inner.filter(|it| it.field("content").is_some())).unwrap_or(item);
    let class = item.field("id").and_then(|id| id.items().last()?.scalar());
    let role = match word(body, "role from speaker").trim() {
        "" => known_role(class.unwrap_or(word(item, "type")))?.into(),
        named => known_role(named).map_or_else(|| named.to_lowercase(), String::from),
    };
    Some((role, body))
}

fn call(value: &Value) -> ToolCall {
    let function = value.any_field("function functionCall").unwrap_or(value);
    let arguments = match function.any_field("arguments args input value") {
        Some(Value::Text(text)) => text.clone(),
        given => given.map_or("{}".into(), |it| serde_json::Value::from(it).to_string()),
    };
    ToolCall {
        id: word(value, "call_id id").into(),
        name: word(function, "name").into(),
        arguments,
    }
}

impl Turns {
    /// Adds what one speaker says. The results of tools within it become turns of their own.
    pub fn push(&mut self, role: &str, body: &Value) -> Result<(), String> {
        let (before, mut turn) = (self.messages.len(), Message::new(role, ""));
        let names = "content value text parts output refusal";
        let is_object = matches!(body, Value::Map(_));
        let content = body.any_field(names).or((!is_object).then_some(body));
        self.has_reasoning |=
            role == "reasoning" || !word(body, "reasoning_content reasoning").is_empty();
        match (role, content) {
            ("reasoning", _) => return Ok(()),
            ("call", _) => (turn.role, turn.tool_calls) = ("assistant".into(), vec![call(body)]),
            ("tool", _) => turn = result(body, content)?,
            (_, Some(Value::List(blocks))) => {
                (blocks.iter()).try_for_each(|block| self.block(block, &mut turn))?;
            }
            (_, Some(block)) => self.block(block, &mut turn)?,
            _ => {}
        }
        // LangChain repeats the calls that the blocks hold.
        if turn.tool_calls.is_empty() {
            let calls = body.field("tool_calls").map_or(&[][..], Value::items);
            let calls = calls.iter().chain(body.any_field("function_call"));
            turn.tool_calls = calls.map(call).collect();
        }
        let is_empty = turn.content.is_empty() && turn.tool_calls.is_empty();
        if is_empty && is_object && names.split(' ').all(|name| body.field(name).is_none()) {
            return Err("has no `content`".into());
        }
        let is_spent = is_empty && self.messages.len() > before;
        match self.messages.last_mut() {
            // Some logs give the text and each call an item of its own.
            Some(last) if last.role == "assistant" && role == "call" => {
                last.tool_calls.append(&mut turn.tool_calls);
            }
            _ if is_spent => {}
            _ => self.messages.push(turn),
        }
        Ok(())
    }

    fn block(&mut self, block: &Value, turn: &mut Message) -> Result<(), String> {
        let (kind, answer) = (word(block, "type"), block.field("functionResponse"));
        let source = (block.field("source")).filter(|it| word(it, "type") == "text");
        let text = block.field("text").or(block.field("refusal"));
        let is_thought = kind.contains("thinking") || word(block, "thought") == "true";
        let is_call = kind.ends_with("tool_use") || kind.ends_with("_call");
        let text = match (kind, text.unwrap_or(block).scalar()) {
            _ if is_thought || kind == "reasoning" => {
                self.has_reasoning = true;
                return Ok(());
            }
            (_, Some(text)) => text.to_owned(),
            _ if is_call || block.field("functionCall").is_some() => {
                turn.tool_calls.push(call(block));
                return Ok(());
            }
            _ if kind.ends_with("tool_result") || answer.is_some() => {
                let said = std::mem::replace(turn, Message::new(&*turn.role, ""));
                let is_said = !said.content.is_empty() || !said.tool_calls.is_empty();
                let content = answer.unwrap_or(block).any_field("content response");
                self.messages.extend(is_said.then_some(said));
                self.messages.push(result(block, content)?);
                return Ok(());
            }
            ("search_result", _) => passage::read(block),
            _ => source
                .map(|it| format!("Document:\n{}", word(it, "data")))
                .ok_or_else(|| not_text(kind))?,
        };
        // A reply is cut into blocks at each citation, in mid-sentence.
        if !turn.content.is_empty() && turn.role != "assistant" {
            turn.content.push('\n');
        }
        turn.content += &text;
        Ok(())
    }
}

fn not_text(kind: &str) -> String {
    let kind = quoted(if kind.is_empty() { "?" } else { kind });
    format!("has a part that is not text ({kind})")
}

fn result(holder: &Value, content: Option<&Value>) -> Result<Message, String> {
    let content = content.unwrap_or(&Value::Null);
    let mut kinds = content.items().iter().map(|block| word(block, "type"));
    if let Some(kind) = kinds.find(|kind| kind.contains("image") || kind.contains("audio")) {
        return Err(not_text(kind));
    }
    let text = content.scalar().map(String::from);
    let mut turn = Message::new("tool", text.unwrap_or_else(|| passage::read(content)));
    turn.tool_call_id = word(holder, "tool_call_id tool_use_id call_id").into();
    Ok(turn)
}
