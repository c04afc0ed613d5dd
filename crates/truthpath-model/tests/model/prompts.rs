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
