//! A line of `detect` for a terminal, with the doubtful text in red.

use clap::builder::styling::{AnsiColor, Style};
use serde_json::{Value, json};

use crate::data::escape_controls;

const DOUBTFUL: Style = AnsiColor::Red.on_default();

/// The same JSON. In `reply`, the doubtful words are coloured, or else the flagged sentences, or the
/// whole of a flagged reply if the line has no sentences.
pub fn doubtful_in_red(line: &Value) -> String {
    let field = |(name, value): (&String, &Value)| match (name.as_str(), value.as_str()) {
        ("reply", Some(reply)) => format!("\"reply\":\"{}\"", coloured(reply, line)),
        _ => escape_controls(format!("{}:{value}", json!(name))),
    };
    let fields = line.as_object().into_iter().flatten().map(field);
    format!("{{{}}}", Vec::from_iter(fields).join(","))
}

fn coloured(reply: &str, line: &Value) -> String {
    let mut characters = Vec::from_iter(reply.chars().map(|character| (character, false)));
    let whole = [json!({"start": 0, "end": characters.len(), "flagged": line["flagged"]})];
    let words = line["words"].as_array().filter(|words| !words.is_empty());
    let spans = words
        .or(line["spans"].as_array())
        .map_or(&whole[..], Vec::as_slice);
    for span in spans.iter().filter(|span| span["flagged"] == true) {
        let [start, end] = ["start", "end"].map(|end| span[end].as_u64().unwrap_or(0) as usize);
        for (_, is_doubtful) in characters.iter_mut().take(end).skip(start) {
            *is_doubtful = true;
        }
    }
    let run = |run: &[(char, bool)]| {
        let quoted = json!(String::from_iter(run.iter().map(|one| one.0))).to_string();
        let text = escape_controls(quoted[1..quoted.len() - 1].to_owned());
        let style = if run[0].1 { DOUBTFUL } else { Style::new() };
        format!("{style}{text}{style:#}")
    };
    characters.chunk_by(|a, b| a.1 == b.1).map(run).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_flagged_text_is_coloured_and_a_replys_own_escapes_stay_text() {
        let spans = json!([{"start": 0, "end": 3, "flagged": false}, {"start": 4, "end": 9, "flagged": true}]);
        let mut line =
            json!({"id": "\u{9b}", "reply": "Sí. \"No\u{1b}\" ", "flagged": true, "spans": spans});
        let shown = doubtful_in_red(&line);
        assert!(
            shown.contains("\"Sí. \x1b[31m\\\"No\\u001b\\\"\x1b[0m \""),
            "{shown}"
        );
        let plain = shown.replace("\x1b[31m", "").replace("\x1b[0m", "");
        assert_eq!(plain, escape_controls(line.to_string()));

        line["spans"] = Value::Null;
        assert!(doubtful_in_red(&line).contains("\"\x1b[31mSí."));
        line["flagged"] = false.into();
        assert!(!doubtful_in_red(&line).contains('\x1b'));
    }
}
