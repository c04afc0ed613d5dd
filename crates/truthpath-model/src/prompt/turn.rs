//! One turn of a conversation, and how a chat template gets it.

use serde_json::{Value as Json, json};

/// A turn other than the question.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Turn<'a> {
    /// `system`, `user`, `assistant` or `tool`.
    pub role: &'a str,
    /// What is said.
    pub content: &'a str,
    /// The tools that the assistant calls.
    pub calls: Vec<Call<'a>>,
    /// The call that a tool answers. It may be empty.
    pub call_id: &'a str,
}

/// The assistant's call of a tool.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Call<'a> {
    /// What the result refers to.
    pub id: &'a str,
    /// The tool's name.
    pub name: &'a str,
    /// Its arguments, usually as a JSON object.
    pub arguments: &'a str,
}

impl<'a> Turn<'a> {
    /// A turn that is only text.
    pub fn new(role: &'a str, content: &'a str) -> Self {
        Self {
            role,
            content,
            ..Self::default()
        }
    }

    pub(super) fn is_of_a_tool(&self) -> bool {
        self.role == "tool" || !self.calls.is_empty()
    }

    pub(super) fn texts(&self) -> impl Iterator<Item = &'a str> {
        let calls = self.calls.iter();
        let calls = calls.flat_map(|call| [call.id, call.name, call.arguments]);
        calls.chain([self.content, self.call_id])
    }

    /// As transformers hands it to a template. Every text passes through `typed`.
    pub(super) fn message(&self, typed: &dyn Fn(&str) -> String) -> Json {
        let mut message = json!({"role": self.role, "content": typed(self.content)});
        let call = |call: &Call| {
            // Parsed first, since an escape could hide a special token.
            let arguments = serde_json::from_str::<Json>(call.arguments).ok();
            let arguments =
                arguments.and_then(|it| serde_json::from_str(&typed(&it.to_string())).ok());
            let arguments = arguments.unwrap_or_else(|| Json::from(typed(call.arguments)));
            let function = json!({"name": typed(call.name), "arguments": arguments});
            json!({"id": typed(call.id), "type": "function", "function": function})
        };
        if !self.calls.is_empty() {
            message["tool_calls"] = self.calls.iter().map(call).collect();
        }
        if !self.call_id.is_empty() {
            message["tool_call_id"] = typed(self.call_id).into();
        }
        message
    }
}
