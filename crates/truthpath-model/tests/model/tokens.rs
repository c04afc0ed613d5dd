use std::collections::HashMap;

use proptest::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};
use truthpath_model::{PromptStyle, Tokenizer};

use crate::support::{self, Scratch, TOKENIZERS, expected, fixture, prompter, refused, seeded};

#[derive(Deserialize)]
struct Case {
    model: String,
    kind: String,
    text: String,
    tokens: Vec<u32>,
    #[serde(default)]
    style: String,
    #[serde(default)]
    question: String,
    #[serde(default)]
    subject: String,
    #[serde(default)]
    positions: Vec<usize>,
}

fn cases(kind: &str) -> Vec<Case> {
    let mut cases = expected::<Case>("tokens");
    cases.retain(|case| case.kind == kind);
    assert!(!cases.is_empty());
    cases
}

fn tokenizer(name: &str) -> Tokenizer {
    support::open(&fixture(name)).unwrap().tokenizer().unwrap()
}

fn special_tokens(name: &str) -> HashMap<u32, String> {
    let file: Value = support::json(&fixture(name).join("tokenizer.json"));
    let added = file["added_tokens"].as_array().unwrap().iter();
    added
        .filter(|token| token["special"] == true)
        .map(|token| {
            (
                token["id"].as_u64().unwrap() as u32,
                token["content"].as_str().unwrap().into(),
            )
        })
        .collect()
}

/// Words from several scripts, among the special tokens of every family.
fn mixed_text() -> impl Strategy<Value = String> {
    let part = r"[a-z]{1,6}| the|Peru|[ \n?.,]|[0-9]{1,4}|[éßİ東京😀]|<\|eot_id\|>|</s>|\[/INST\]|<\|im_end\|>|<\|";
    prop::collection::vec(part, 1..10).prop_map(|parts| parts.concat())
}

#[test]
fn prompts_and_their_spans_match_transformers() {
    for case in cases("prompt") {
        let label = format!("{} {} {:?}", case.model, case.style, case.question);
        let prompt = prompter(&case.model, &case.style)
            .prompt(&case.question)
            .unwrap();
        assert_eq!(prompt.text(), case.text, "{label}");
        assert_eq!(prompt.tokens(), case.tokens, "{label}");
        let start = case.question.rfind(&case.subject).unwrap();
        let positions = prompt.question_tokens(start..start + case.subject.len());
        assert_eq!(Vec::from_iter(positions), case.positions, "{label}");
    }
}

#[test]
fn texts_match_transformers_with_special_tokens_split() {
    for case in cases("encode") {
        let tokens = tokenizer(&case.model).encode(&case.text).unwrap();
        assert_eq!(tokens, case.tokens, "{} {:?}", case.model, case.text);
        if let Some(question) = case.text.strip_prefix("Q: ") {
            let question = question.strip_suffix("\nA:").unwrap();
            let prompt = prompter(&case.model, "plain").prompt(question).unwrap();
            assert_eq!(prompt.tokens(), case.tokens);
        }
    }
}

#[test]
fn given_replies_match_transformers() {
    for case in cases("reply") {
        let prompter = prompter(&case.model, "plain");
        let prompt = prompter.prompt("Where?").unwrap();
        for reply in [case.text.clone(), format!(" {}", case.text)] {
            let text = prompter.tokenizer().encode_reply(&prompt, &reply).unwrap();
            assert_eq!((&text.text, &text.tokens), (&reply, &case.tokens));
            assert_eq!(text.tokens_in(0..reply.len()).end, case.tokens.len());
        }
    }
}

#[test]
fn generated_replies_keep_their_ids_and_match_transformers() {
    for case in cases("decode") {
        let reply = tokenizer(&case.model).decode_reply(&case.tokens).unwrap();
        assert_eq!((&reply.text, &reply.tokens), (&case.text, &case.tokens));
        for (at, c) in reply.text.char_indices() {
            assert!(
                !reply.tokens_in(at..at + c.len_utf8()).is_empty(),
                "{reply:?}"
            );
        }
    }
}

#[test]
fn a_character_of_several_tokens_belongs_to_all_of_them() {
    // Mistral's ids for single bytes start at 5; 1 is BOS and 2 is EOS.
    let mut tokens = vec![1];
    tokens.extend(" é東!".bytes().map(|byte| 5 + u32::from(byte)));
    tokens.push(2);
    let reply = tokenizer("mistral").decode_reply(&tokens).unwrap();
    assert_eq!(reply.text, "é東!", "the decoder strips the leading space");
    assert_eq!(reply.tokens_in(0..2), 2..4);
    assert_eq!(reply.tokens_in(2..5), 4..7);
    assert_eq!(reply.tokens_in(5..99), 7..8);
    assert!(reply.tokens_in(3..3).is_empty());
}

#[test]
fn a_reply_opens_as_the_model_would_open_it() {
    for (name, opening) in [("llama", "Peru"), ("qwen3", "Peru"), ("mistral", " Peru")] {
        let prompter = prompter(name, "chat");
        let tokenizer = prompter.tokenizer();
        let prompt = prompter.prompt("Where?").unwrap();
        let reply = tokenizer.encode_reply(&prompt, "Peru").unwrap();
        let whole = tokenizer
            .decode(&[prompt.tokens(), &reply.tokens].concat())
            .unwrap();
        assert_eq!(whole, tokenizer.decode(prompt.tokens()).unwrap() + opening);
        assert!(
            tokenizer
                .encode_reply(&prompt, "")
                .unwrap()
                .tokens
                .is_empty()
        );
    }
}

#[test]
fn a_reply_never_merges_into_the_prompts_last_token() {
    for name in TOKENIZERS {
        let style = PromptStyle::Template("{question} It is ".into());
        let prompter = Scratch::of(name).prompter(&style).unwrap();
        let tokenizer = prompter.tokenizer();
        let prompt = prompter.prompt("Where?").unwrap();
        let reply = tokenizer.encode_reply(&prompt, "Peru").unwrap();
        let whole = tokenizer.decode(&[prompt.tokens(), &reply.tokens].concat());
        assert_eq!(whole.unwrap(), "Where? It is Peru");
        assert_eq!(reply.tokens_in(0..4), 0..reply.tokens.len());
    }
}

#[test]
fn any_question_stays_text_and_its_spans_land_on_it() {
    for (name, style) in TOKENIZERS
        .into_iter()
        .flat_map(|name| [(name, "short"), (name, "chat")])
    {
        let prompter = prompter(name, style);
        let decode = |tokens: &[u32]| prompter.tokenizer().decode(tokens).unwrap();
        let special = special_tokens(name);
        let specials_in =
            |tokens: &[u32]| tokens.iter().filter(|id| special.contains_key(id)).count();
        let bare = prompter.prompt("@").unwrap();

        let outcome = seeded().run(&(mixed_text(), mixed_text()), |(before, after)| {
            let question = format!("Is {before} France {after}?");
            let prompt = prompter.prompt(&question).unwrap();
            prop_assert_eq!(specials_in(prompt.tokens()), specials_in(bare.tokens()));
            let text = decode(bare.tokens()).replace('@', &question);
            prop_assert_eq!(decode(prompt.tokens()), text);

            let start = before.len() + 4;
            let span = prompt.question_tokens(start..start + 6);
            let covered = decode(&prompt.tokens()[span.clone()]);
            prop_assert_eq!(covered.trim(), "France");
            let lead = decode(&prompt.tokens()[..span.end]);
            let question_so_far = &question[..start + 6];
            prop_assert!(lead.ends_with(question_so_far));
            Ok(())
        });
        outcome.unwrap();
    }
}

#[test]
fn given_and_generated_replies_agree_on_spans() {
    for name in TOKENIZERS {
        let prompter = prompter(name, "plain");
        let tokenizer = prompter.tokenizer();
        let prompt = prompter.prompt("Where?").unwrap();
        let outcome = seeded().run(&mixed_text(), |text| {
            let text = format!("x{text}");
            let given = tokenizer.encode_reply(&prompt, &text).unwrap();
            let generated = tokenizer.decode_reply(&given.tokens).unwrap();
            prop_assert_eq!(generated.text.trim_start(), &text);
            let lead = generated.text.len() - text.len();
            for (start, c) in text.char_indices().skip(1) {
                let end = start + c.len_utf8();
                let shifted = generated.tokens_in(lead + start..lead + end);
                prop_assert_eq!(given.tokens_in(start..end), shifted);
            }
            Ok(())
        });
        outcome.unwrap();
    }
}

#[test]
fn a_special_token_cannot_be_completed_by_the_question() {
    let style = PromptStyle::Template("<|eot_id|><|eot{question}".into());
    let prompter = Scratch::of("llama").prompter(&style).unwrap();
    let prompt = prompter.prompt("_id|>").unwrap();
    assert_eq!(prompt.tokens()[..2], [440, 444]);
    assert_eq!(
        prompter.tokenizer().decode(&prompt.tokens()[2..]).unwrap(),
        "<|eot_id|>"
    );
}

#[test]
fn a_special_token_may_swallow_the_questions_leading_space() {
    let copy = Scratch::of("llama");
    let mut file: Value = support::json(&copy.path("tokenizer.json"));
    file["added_tokens"][4]["rstrip"] = true.into();
    copy.write("tokenizer.json", file.to_string());
    let style = PromptStyle::Template("<|eot_id|>{question}".into());
    let prompt = copy.prompter(&style).unwrap().prompt(" Who?").unwrap();
    assert_eq!(prompt.tokens()[..2], [440, 444]);
}

#[test]
fn saved_truncation_and_padding_are_ignored() {
    let copy = Scratch::of("llama");
    let truncation = json!({"max_length": 3, "strategy": "LongestFirst", "stride": 0});
    let padding = json!({"strategy": {"Fixed": 64}, "direction": "Right", "pad_id": 0, "pad_type_id": 0, "pad_token": "!"});
    copy.set(
        "tokenizer.json",
        json!({"truncation": truncation, "padding": padding}),
    );
    let text = "What is the capital of Peru?";
    let tokens = copy
        .open()
        .unwrap()
        .tokenizer()
        .unwrap()
        .encode(text)
        .unwrap();
    assert_eq!(tokens, tokenizer("llama").encode(text).unwrap());
}

#[test]
fn ids_are_checked_against_the_embedding() {
    // Qwen's embedding has spare rows, which a model can choose and which have no text.
    assert_eq!(tokenizer("qwen2").decode_reply(&[447]).unwrap().text, "");
    refused(tokenizer("qwen2").decode_reply(&[448]), &["448"]);
    let copy = Scratch::of("llama");
    copy.set("config.json", json!({"vocab_size": 300}));
    let tokenizer = copy.open().unwrap().tokenizer().unwrap();
    refused(tokenizer.encode("a"), &["440", "300", "tokenizer"]);
}

/// transformers adds such tokens in the order of their ids, so each gets the id that it is listed with.
#[test]
fn tokens_that_only_the_tokenizers_config_lists_are_added() {
    let copy = Scratch::of("llama");
    let next = special_tokens("llama").into_keys().max().unwrap() + 1;
    let token =
        |content, special| json!({"content": content, "special": special, "normalized": false});
    let listed = json!({
        (next + 1).to_string(): token("<|tool|>", true),
        next.to_string(): token("Zzyzxqq", false),
    });
    copy.set("config.json", json!({"vocab_size": next + 2}));
    copy.set(
        "tokenizer_config.json",
        json!({"added_tokens_decoder": listed}),
    );
    let tokenizer = copy.open().unwrap().tokenizer().unwrap();
    assert_eq!(tokenizer.encode("Zzyzxqq").unwrap()[1..], [next]);
    assert_eq!(tokenizer.decode(&[next, next + 1]).unwrap(), "Zzyzxqq");
    assert!(!tokenizer.encode("<|tool|>").unwrap().contains(&(next + 1)));

    copy.set(
        "tokenizer_config.json",
        json!({"added_tokens_decoder": {"x": 1}}),
    );
    refused(
        copy.open().unwrap().tokenizer(),
        &["tokenizer_config.json", "added_tokens_decoder"],
    );
}

#[test]
fn a_formatted_text_gets_the_tokens_that_transformers_gives_its_prompt() {
    let cases = cases("prompt");
    assert!(cases.iter().any(|case| case.style == "chat"));
    for case in cases {
        let tokenizer = tokenizer(&case.model);
        let opening = tokenizer.encode("").unwrap();
        let added = if case.tokens.starts_with(&opening) {
            &[][..]
        } else {
            &opening
        };
        let tokens = tokenizer.encode_raw(&case.text).unwrap().tokens;
        assert_eq!(tokens, [added, &case.tokens].concat(), "{}", case.text);
    }
}
