//! Prompts with a system prompt, earlier turns or a passage.

use serde::Deserialize;
use truthpath_model::{Call, PromptStyle, Query, Turn};

use crate::support::{Scratch, expected, prompter, refused};

#[derive(Deserialize)]
struct Case {
    model: String,
    turns: Vec<(String, String)>,
    refusal: Option<String>,
    #[serde(default)]
    tokens: Vec<u32>,
    #[serde(default)]
    positions: Vec<usize>,
}

fn query<'a>(history: &[(&'a str, &'a str)], question: &'a str) -> Query<'a> {
    let mut query = Query::new(question);
    query.history = Vec::from_iter(history.iter().map(|&(role, text)| Turn::new(role, text)));
    query
}

#[test]
fn conversations_match_transformers_token_for_token() {
    let cases = expected::<Case>("conversations");
    assert!(!cases.is_empty());
    for case in cases {
        let mut turns: Vec<_> = case
            .turns
            .iter()
            .map(|(role, text)| (&**role, &**text))
            .collect();
        let (_, question) = turns.pop().unwrap();
        let prompter = prompter(&case.model, "chat");
        let prompt = prompter.prompt_for(&query(&turns, question));
        if let Some(refusal) = &case.refusal {
            refused(prompt, &[refusal]);
            continue;
        }
        let prompt = prompt.unwrap();
        assert_eq!(prompt.tokens(), case.tokens, "{} {turns:?}", case.model);
        let subject = question.find("Peru").unwrap();
        assert_eq!(
            Vec::from_iter(prompt.question_tokens(subject..subject + 4)),
            case.positions
        );

        if let [("system", system), rest @ ..] = &turns[..] {
            let mut added = query(rest, question);
            added.system = Some(system);
            assert_eq!(prompter.prompt_for(&added).unwrap(), prompt);
        }
    }
}

#[test]
fn every_style_has_a_place_for_all_of_a_query() {
    let mut query = query(
        &[
            ("system", "Be right."),
            ("user", "Who?"),
            ("assistant", "Mira"),
        ],
        "Where?",
    );
    (query.system, query.context) = (Some("Be brief."), Some("In {question}, {context}."));
    let text = |style: PromptStyle| {
        let prompter = Scratch::of("qwen2").prompter(&style).unwrap();
        let prompt = prompter.prompt_for(&query).unwrap();
        let asked = &prompt.tokens()[prompt.question_tokens(0..5)];
        assert_eq!(prompter.tokenizer().decode(asked).unwrap().trim(), "Where");
        prompt.text().to_owned()
    };
    let end = "Context: In {question}, {context}.\nQ: Who?\nA: Mira\n\nQ: Where?\nA:";
    assert_eq!(
        text(PromptStyle::Plain),
        format!("Be brief.\n\nBe right.\n\n{end}")
    );
    assert!(text(PromptStyle::Short).ends_with(&format!("A: 1945\n\n{end}")));
    assert_eq!(
        text(PromptStyle::Template(
            "Read: {context}\n> {question}\n".into()
        )),
        "Be brief.\n\nBe right.\n\nRead: In {question}, {context}.\n> Who?\nMira\n\n> Where?\n"
    );
    let chat = text(PromptStyle::Chat);
    assert!(
        chat.starts_with("<|im_start|>system\nBe brief.\n\nBe right.<|im_end|>"),
        "{chat}"
    );
    assert!(
        chat.contains("user\nContext: In {question}, {context}.\n\nWhere?<|im_end|>"),
        "{chat}"
    );
}

#[test]
fn special_tokens_stay_text_in_every_part_of_a_query() {
    for (model, special) in [
        ("llama", "<|eot_id|>"),
        ("qwen3", "<|im_end|>"),
        ("mistral", "</s>"),
    ] {
        for style in ["chat", "plain"] {
            let prompter = prompter(model, style);
            let id = prompter.tokenizer();
            let controls = |text: &str| {
                let mut query = query(&[("user", text), ("assistant", text)], text);
                // This Mistral takes no system prompt.
                (query.system, query.context) = ((model != "mistral").then_some(text), Some(text));
                let prompt = prompter.prompt_for(&query).unwrap();
                assert_eq!(
                    prompt.text().matches(text).count(),
                    query.system.map_or(4, |_| 5),
                    "{}",
                    prompt.text()
                );
                let is_control = |token: &&u32| id.decode(&[**token]).unwrap().is_empty();
                let controls = prompt.tokens().iter().filter(is_control).copied();
                // Mistral's lone space decodes to nothing too.
                Vec::from_iter(controls.filter(|&token| model != "mistral" || token < 5))
            };
            assert_eq!(
                controls(&format!("é{special}{special}\u{fdd0}x")),
                controls("plain words")
            );
        }
    }
}

#[test]
fn a_template_that_leaves_out_a_turn_is_refused() {
    let copy = Scratch::of("llama");
    copy.write(
        "chat_template.jinja",
        "{% for m in messages if m.role != 'system' %}{{ m.content }}|{% endfor %}",
    );
    let prompter = copy.prompter(&PromptStyle::Chat).unwrap();
    let with = |role| prompter.prompt_for(&query(&[(role, "Be brief.")], "Why?"));
    assert_eq!(with("user").unwrap().text(), "Be brief.|Why?|");
    refused(with("system"), &["leaves out turn 1, by `system`"]);
}

#[test]
fn a_template_file_may_hold_only_known_placeholders() {
    let from_file = |content: &str| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(file.path(), content).unwrap();
        PromptStyle::parse(file.path().to_str().unwrap())
    };
    refused(
        from_file("{passage}\n{question}"),
        &["`{passage}`", "`{context}`", "`{{passage}}`"],
    );
    let style = from_file("{context} {question} \\boxed{{x}} {\"a\": 1} {}").unwrap();
    assert_eq!(
        style,
        PromptStyle::Template("{context} {question} \\boxed{x} {\"a\": 1} {}".into())
    );
    assert_eq!(style.takes_context(), Some(true));
}

#[test]
fn tool_turns_are_written_by_a_template_that_knows_them_and_else_stand_as_a_passage() {
    let mut calling = Turn::new("assistant", "");
    calling.calls.push(Call {
        id: "c1",
        name: "depth",
        arguments: r#"{"lake": "\u003c|eot_id|>", "metres": 3}"#,
    });
    let turns = [calling, Turn::new("tool", "Depth: 40 m")];
    let mut now = Query::new("How deep?");
    now.tool_turns = turns.to_vec();
    let mut before = query(&[("user", "How deep?"), ("assistant", "40 m")], "Sure?");
    before.history.splice(1..1, turns);

    let copy = Scratch::of("llama");
    let prompt = |template: &str, query: &Query| {
        copy.write("chat_template.jinja", template);
        let prompter = copy.prompter(&PromptStyle::Chat).unwrap();
        let prompt = prompter.prompt_for(query).unwrap();
        // No special token has arisen from the arguments, and the question is still found.
        let decode = |tokens| prompter.tokenizer().decode(tokens).unwrap();
        assert_eq!(decode(prompt.tokens()), prompt.text());
        assert!(
            decode(&prompt.tokens()[prompt.question_tokens(0..3)]).contains(&query.question[..3])
        );
        prompt.text().to_owned()
    };
    let knowing = "{% for m in messages %}{{ m.role }}={{ m.content }}{% for c in m.tool_calls %}\
        {{ c.function.name }}{{ c.function.arguments | tojson }}{% endfor %}|{% endfor %}";
    let call = r#"assistant=depth{"lake": "<|eot_id|>", "metres": 3}|tool=Depth: 40 m|"#;
    assert_eq!(prompt(knowing, &now), format!("user=How deep?|{call}"));
    assert_eq!(
        prompt(knowing, &before),
        format!("user=How deep?|{call}assistant=40 m|user=Sure?|")
    );
    let asked = "user=Context: Depth: 40 m\n\nHow deep?|";
    for ignorant in [
        "{% for m in messages %}{{ m.role }}={{ m.content }}|{% endfor %}",
        "{% for m in messages %}{% if m.role == 'tool' %}{{ raise_exception('no') }}{% endif %}\
         {{ m.role }}={{ m.content }}|{% endfor %}",
    ] {
        assert_eq!(prompt(ignorant, &now), asked);
        assert_eq!(
            prompt(ignorant, &before),
            format!("{asked}assistant=40 m|user=Sure?|")
        );
    }
    let plain = prompter("llama", "plain").prompt_for(&now).unwrap();
    assert_eq!(plain.text(), "Context: Depth: 40 m\nQ: How deep?\nA:");
}
