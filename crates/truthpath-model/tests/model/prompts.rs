use truthpath_model::{Checkpoint, Error, Hub, PromptStyle, Prompter, Tensor, Weights};

use crate::support::{Scratch, prompter, refused};

fn from_file(content: &str) -> truthpath_model::Result<PromptStyle> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("ask.txt");
    std::fs::write(&path, content).unwrap();
    PromptStyle::parse(path.to_str().unwrap())
}

#[test]
fn styles_set_the_replys_length_and_end() {
    let rules = |style: PromptStyle| (style.max_new_tokens(), style.stops_at_line_end());
    assert_eq!(rules(PromptStyle::default()), (16, true));
    assert_eq!(rules(PromptStyle::parse("sentence").unwrap()), (48, true));
    assert_eq!(rules(PromptStyle::parse("plain").unwrap()), (48, true));
    assert_eq!(rules(PromptStyle::parse("chat").unwrap()), (48, false));
    assert_eq!(rules(from_file("{question}").unwrap()), (48, true));
    refused(
        PromptStyle::parse("shrot"),
        &["shrot", "short, plain, chat"],
    );
}

#[test]
fn a_template_file_is_read_as_editors_save_it() {
    let style = from_file("\u{feff}Q: {question}\r\nA:\r\n").unwrap();
    let prompt = Scratch::of("llama")
        .prompter(&style)
        .unwrap()
        .prompt("Why?");
    assert_eq!(
        prompt.unwrap(),
        prompter("llama", "plain").prompt("Why?").unwrap()
    );
    refused(from_file("Q: {q}"), &["ask.txt", "{question}", "0 times"]);
    refused(from_file("{question} {question}"), &["ask.txt", "2 times"]);
    let unchecked = PromptStyle::Template("nothing".into());
    refused(Scratch::of("llama").prompter(&unchecked), &["{question}"]);
}

#[test]
fn there_is_one_bos_whoever_writes_it() {
    let written = from_file("<|begin_of_text|>Q: {question}").unwrap();
    for style in [PromptStyle::Short, PromptStyle::Chat, written] {
        let prompter = Scratch::of("llama").prompter(&style).unwrap();
        let prompt = prompter.prompt("<|begin_of_text|>").unwrap();
        assert_eq!(prompt.tokens().iter().rposition(|&id| id == 440), Some(0));
    }
}

#[test]
fn a_prompts_own_examples_are_recognised() {
    for question in [
        "Who wrote Hamlet?",
        "who  wrote hamlet",
        "What is the capital of France ?",
    ] {
        assert!(PromptStyle::Short.is_example(question));
        assert!(PromptStyle::Sentence.is_example(question));
        assert!(!PromptStyle::Plain.is_example(question));
        assert!(!PromptStyle::Chat.is_example(question));
    }
    for question in ["Who wrote Macbeth?", "Who wrote", "", "?", "question"] {
        assert!(!PromptStyle::Short.is_example(question));
    }
    let own = from_file("Frage: Wer schrieb Faust?\nAntwort: Goethe\nFrage: {question}").unwrap();
    assert!(own.is_example("wer schrieb Faust"));
}

#[test]
fn spans_never_reach_outside_the_question() {
    let prompter = prompter("llama", "short");
    let prompt = prompter.prompt("Who?").unwrap();
    let whole = prompt.question_tokens(0..usize::MAX);
    assert_eq!(
        prompter
            .tokenizer()
            .decode(&prompt.tokens()[whole])
            .unwrap()
            .trim(),
        "Who?"
    );
    assert!(prompt.question_tokens(4..9).is_empty());
    assert!(
        prompter
            .prompt("")
            .unwrap()
            .question_tokens(0..9)
            .is_empty()
    );
}

#[test]
fn what_cannot_fit_is_refused() {
    // A byte that merges with nothing, so each is one token.
    let filler = |count| "\u{1}".repeat(count);
    let prompter = prompter("llama", "plain");
    let frame = prompter.prompt(&filler(1)).unwrap().tokens().len() - 1;
    let longest = prompter.prompt(&filler(2048 - 48 - frame)).unwrap();
    let too_long = prompter.prompt(&filler(2049 - 48 - frame));
    assert!(matches!(
        too_long,
        Err(Error::TooLong {
            tokens: 2049,
            limit: 2048,
            ..
        })
    ));
    assert!(too_long.unwrap_err().is_too_long());
    assert!(prompter.prompt(&filler(2 << 20)).unwrap_err().is_too_long());
    assert!(
        !prompter
            .tokenizer()
            .decode(&[u32::MAX])
            .unwrap_err()
            .is_too_long()
    );
    refused(
        prompter.tokenizer().encode_reply(&longest, &filler(49)),
        &["2048"],
    );
    refused(
        prompter.prompt(&format!("Who{}", filler(2 << 20))),
        &["Who", "limit is 1048576"],
    );
    refused(
        prompter.tokenizer().encode(&filler(2 << 20)),
        &["limit is 1048576"],
    );

    let bare = PromptStyle::Template("{question}".into());
    refused(
        Scratch::of("qwen2").prompter(&bare).unwrap().prompt(""),
        &["empty"],
    );
}

const _: fn() = || {
    fn crosses_threads<T: Send + Sync>() {}
    crosses_threads::<(Hub, Checkpoint, Prompter, Weights, Tensor, Error)>();
};

#[test]
fn a_token_that_is_partly_the_templates_is_not_inside_the_question() {
    let inner = |template: &str, question: &str| {
        let style = PromptStyle::Template(template.into());
        let prompter = Scratch::of("llama").prompter(&style).unwrap();
        let prompt = prompter.prompt(question).unwrap();
        let tokens = &prompt.tokens()[prompt.inner_question_tokens(usize::MAX)];
        prompter.tokenizer().decode(tokens).unwrap()
    };
    // This tokenizer, like Llama 3's, has "?\n" as one token.
    assert_eq!(inner("Q: {question}\nA:", "the end?"), " the end");
    assert_eq!(inner("Q: {question} A:", "the end?"), " the end?");
    assert_eq!(inner("in t{question}", "he"), "");
    assert_eq!(inner("Q: {question}\nA:", ""), "");
}

#[test]
fn a_reply_ends_at_the_tokenizers_own_end_token_too() {
    let (end_of_text, end_of_turn) = (440, 442);
    let copy = Scratch::of("qwen3");
    for config in ["config.json", "generation_config.json"] {
        copy.set(config, serde_json::json!({"eos_token_id": end_of_text}));
    }
    let ends = || {
        let prompter = copy.prompter(&PromptStyle::Chat).unwrap();
        Vec::from_iter((0..445).filter(|&id| prompter.ends_reply(id)))
    };
    assert_eq!(ends(), [end_of_text, end_of_turn]);
    copy.remove("tokenizer_config.json");
    assert_eq!(ends(), [end_of_text]);
    copy.write(
        "special_tokens_map.json",
        r#"{"eos_token": {"content": "<|im_end|>"}}"#,
    );
    assert_eq!(ends(), [end_of_text, end_of_turn]);
}

#[test]
fn thinking_reaches_the_template_and_an_open_block_is_noticed() {
    let copy = Scratch::of("qwen3");
    let ending = |thinking| {
        let prompter = Prompter::with_thinking(&copy.open().unwrap(), &PromptStyle::Chat, thinking);
        let prompter = prompter.unwrap();
        let prompt = prompter.prompt("Why?").unwrap();
        let (_, end) = prompt.text().split_once("assistant\n").unwrap();
        (end.to_owned(), prompter.opens_reasoning())
    };
    assert_eq!(ending(false), ("<think>\n\n</think>\n\n".into(), false));
    assert_eq!(ending(true), (String::new(), false));
    copy.write(
        "chat_template.jinja",
        "{{ messages[0].content + 'assistant\\n<think>\\n' }}",
    );
    assert_eq!(ending(false), ("<think>\n".into(), true));
}

#[test]
fn the_tags_of_a_reasoning_block_stay_even_if_they_are_special() {
    let copy = Scratch::of("qwen3");
    let mut tokenizer: serde_json::Value = crate::support::json(&copy.path("tokenizer.json"));
    for token in tokenizer["added_tokens"].as_array_mut().unwrap() {
        token["special"] = true.into();
    }
    copy.write("tokenizer.json", tokenizer.to_string());
    let prompter = copy.prompter(&PromptStyle::Chat).unwrap();
    let (tokenizer, prompt) = (prompter.tokenizer(), prompter.prompt("Why?").unwrap());
    let reply = tokenizer.decode_reply(&[443, 441, 444]).unwrap();
    assert_eq!(
        (&*reply.text, reply.tokens_in(7..15)),
        ("<think></think>", 2..3)
    );
    let given = tokenizer.encode_reply(&prompt, &reply.text).unwrap();
    assert_eq!(given.tokens, [443, 444]);
}
