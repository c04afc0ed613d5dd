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
    let call = json!([{"role": "user", "content": "Who?"}, {"role": "assistant", "content": null, "tool_calls": [{"id": "1"}]}]);
    for (messages, cause) in [
        (image, "message 1 has a part that is not text (`image_url`)"),
        (call, "no result follows"),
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

#[test]
fn tool_turns_read_alike_in_every_product_s_form() {
    let (asks, says, found) = ("How deep?", "It is 40 m.", "Depth: 40 m");
    let (arguments, user) = (
        json!({"lake": "Ness"}),
        json!({"role": "user", "content": asks}),
    );
    let function = json!({"name": "depth", "arguments": arguments.to_string()});
    let calling = json!({"role": "assistant", "content": null, "tool_calls": [{"id": "c1", "function": function}]});
    let result = json!({"role": "tool", "tool_call_id": "c1", "content": found});
    let answer = json!({"role": "assistant", "content": says});
    let chain = [
        ("human", "HumanMessage", json!({"content": asks})),
        (
            "ai",
            "AIMessage",
            json!({"content": "", "tool_calls": [{"id": "c1", "name": "depth", "args": arguments}]}),
        ),
        (
            "tool",
            "ToolMessage",
            json!({"content": found, "tool_call_id": "c1"}),
        ),
        (
            "ai",
            "AIMessage",
            json!({"content": says, "tool_calls": []}),
        ),
    ];
    let files = [
        json!({"messages": [user, calling, result, answer]}),
        json!({"request": {"messages": [user, calling, result]}, "response": {"choices": [{"index": 0, "message": answer}]}}),
        json!({"input": [user], "output": [
            {"type": "reasoning", "summary": []},
            {"type": "function_call", "call_id": "c1", "id": "f", "name": "depth", "arguments": arguments.to_string()},
            {"type": "function_call_output", "call_id": "c1", "output": found},
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": says}]},
        ]}),
        json!({"messages": [
            user,
            {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm."}, {"type": "tool_use", "id": "c1", "name": "depth", "input": arguments}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "text", "text": found}]}]},
            {"role": "assistant", "content": [{"type": "redacted_thinking", "data": "x"}, {"type": "text", "text": "It is "}, {"type": "text", "text": "40 m", "citations": []}, {"type": "text", "text": "."}]},
        ]}),
        json!({"messages": chain.clone().map(|(kind, _, data)| json!({"type": kind, "data": data}))}),
        json!({"messages": [chain.map(|(_, class, kwargs)| json!({"lc": 1, "type": "constructor", "id": ["langchain", class], "kwargs": kwargs}))]}),
        json!({"input": json!({"messages": [["human", asks]]}).to_string(), "output": json!([user, calling, result, answer]).to_string()}),
    ];
    let expected = json!([user, {"role": "assistant", "content": "", "tool_calls": [{"id": "c1", "name": "depth", "arguments": arguments.to_string()}]}, result]);
    for mut file in files {
        file["correct"] = true.into();
        let record = read(file.to_string()).unwrap().records.remove(0);
        assert_eq!(json!(record.messages), expected, "{file}");
        assert_eq!(
            (&*record.question, record.reply.as_deref()),
            (asks, Some(says))
        );
        assert_eq!((record.history().len(), record.tool_turns().len()), (0, 2));
        assert!(record.setting().unwrap().contains(found));
        assert_eq!(read(json!(record).to_string()).unwrap().records, [record]);
    }
}

#[test]
fn a_system_prompt_may_be_in_blocks_and_a_reply_may_be_json() {
    let blocks = json!([{"type": "text", "text": "Be brief."}, {"type": "text", "text": "Be right.", "cache_control": {}}]);
    let written = r#"{"answer": "Lima", "text": "Peru"}"#;
    let row = json!({"system": blocks, "question": "Where?", "reply": written, "correct": true});
    let record = read(row.to_string()).unwrap().records.remove(0);
    assert_eq!(
        record.messages[0],
        Message::new("system", "Be brief.\nBe right.")
    );
    assert_eq!(
        (record.reply.as_deref(), record.answers.len()),
        (Some(written), 0)
    );
}
