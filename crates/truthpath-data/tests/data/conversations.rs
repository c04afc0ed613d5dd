//! Chat logs.

use serde_json::{Value, json};
use truthpath_data::{Message, Record, fold_groups};

use crate::{assert_refused, read, read_with, rows};

fn chat(turns: &[(&str, &str)]) -> Value {
    let turn = |&(role, content): &(&str, &str)| json!({"role": role, "content": content});
    turns.iter().map(turn).collect()
}

const TURNS: [(&str, &str); 5] = [
    ("system", "Be brief."),
    ("user", "Who wrote Emma?"),
    ("assistant", " Jane Austen\n"),
    ("user", "And Ulysses? "),
    ("assistant", "Homer"),
];

#[test]
fn every_form_of_a_conversation_gives_the_same_record() {
    let mut expected = Record::new("1", "And Ulysses? ", Vec::new());
    expected.messages = (TURNS[..4]
        .iter()
        .map(|&(role, text)| Message::new(role, text)))
    .collect();
    (expected.reply, expected.correct) = (Some("Homer".into()), Some(false));

    let parts = TURNS
        .map(|(role, text)| json!({"role": role, "content": [{"type": "text", "text": text}]}));
    let speakers = ["system", "human", "gpt", "human", "gpt"]
        .into_iter()
        .zip(TURNS);
    let share_gpt: Value = speakers
        .map(|(from, (_, text))| json!({"from": from, "value": text}))
        .collect();
    let files = [
        json!({"messages": chat(&TURNS), "correct": false}).to_string(),
        json!({"messages": parts, "feedback": "thumbs_down"}).to_string(),
        json!([{"conversations": share_gpt, "thumbs": "👎"}]).to_string(),
        json!({"system": "Be brief.", "prompt": chat(&TURNS[1..4]), "response": "Homer", "correct": 0}).to_string(),
        format!("messages\tcorrect\n{}\tno\n", chat(&TURNS)),
        // What `truthpath data` prints.
        serde_json::to_string(&expected).unwrap(),
    ];
    for file in files {
        assert_eq!(read(&file).unwrap().records, [expected.clone()], "{file}");
    }
}

#[test]
fn the_last_message_is_the_gold_answer_only_when_asked() {
    let file = json!({"messages": chat(&[("user", "Who wrote Emma?"), ("assistant", "Austen")])})
        .to_string();
    assert_refused(read(&file), &["--label-field", "--answer-field messages"]);
    let dataset = read_with(&file, |options| {
        options.answer_field = Some("messages".into())
    });
    assert_eq!(dataset.as_ref().unwrap().records[0].reply, None);
    assert_eq!(rows(dataset), ["Who wrote Emma? = Austen"]);
}

#[test]
fn the_same_words_after_other_turns_are_another_question() {
    let after = |book: &str| {
        let turns = [
            ("user", book),
            ("assistant", "A fine book."),
            ("user", "Who wrote it?"),
        ];
        format!("{}\n", json!({"messages": chat(&turns), "answer": "x"}))
    };
    let mut dataset = read(["Emma", "Dune", "Emma"].map(after).concat()).unwrap();
    assert_eq!(dataset.duplicates(), 1);
    assert_eq!(dataset.remove_duplicates(), 1);
    assert_eq!(fold_groups(&dataset.records), [0, 1]);
}

#[test]
fn what_the_model_cannot_be_shown_is_refused() {
    let image = json!([{"role": "user", "content": [{"type": "text", "text": "Who?"}, {"type": "image_url", "image_url": {}}]}]);
    let call = json!([{"role": "assistant", "content": null, "tool_calls": [{"id": "1"}]}, {"role": "user", "content": "Who?"}]);
    for (messages, cause) in [
        (image, "message 1 has a part that is not text (`image_url`)"),
        (call, "message 1 calls a tool"),
        (chat(&[("system", "Be brief.")]), "no message by the user"),
        (
            chat(&[("user", "Who?"), ("assistant", "A"), ("assistant", "B")]),
            "only one reply",
        ),
    ] {
        assert_refused(
            read(json!({"messages": messages, "answer": "x"}).to_string()),
            &[cause],
        );
    }
    let two_replies =
        json!({"messages": chat(&TURNS), "reply": "Joyce", "correct": true}).to_string();
    assert_refused(read(&two_replies), &["--reply-field reply"]);
    let followed = read_with(&two_replies, |options| {
        options.reply_field = Some("reply".into())
    });
    assert_eq!(followed.unwrap().records[0].reply.as_deref(), Some("Joyce"));
}
