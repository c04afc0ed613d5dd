//! Which field is the reply, and which the gold answer.

use serde_json::json;
use truthpath_data::{Dataset, ReadOptions, Record, Result};

use crate::replies::given;
use crate::{assert_refused, read, read_with, rows};

/// Reads with flags as they stand in a message.
pub fn read_flagged(text: &str, flags: &str) -> Result<Dataset> {
    read_with(text, |options| {
        for pair in Vec::from_iter(flags.split(' ')).chunks(2) {
            *match pair[0] {
                "--question-field" => &mut options.question_field,
                "--answer-field" => &mut options.answer_field,
                "--reply-field" => &mut options.reply_field,
                "--label-field" => &mut options.label_field,
                "--spans-field" => &mut options.spans_field,
                "--id-field" => &mut options.id_field,
                "--system-field" => &mut options.system_field,
                "--choices-field" => &mut options.choices_field,
                "--subject-field" => &mut options.subject_field,
                other => panic!("{other}"),
            } = Some(pair[1].into());
        }
    })
}

#[test]
fn an_answer_beside_a_label_is_the_reply_for_a_study_and_for_scoring() {
    let line = r#"{"query": "How deep?", "answer": "9 m", "label": "FAIL"}"#;
    for text in [
        line,
        "Question;Answer;Is correct\nHow deep?;9 m;no",
        "knowledge,question,answer,hallucination\nIt is 40 m.,How deep?,9 m,yes",
        "instruction,output,vote\nHow deep?,9 m,-1",
        r#"{"inputs": {"question": "How deep?"}, "outputs": {"answer": "9 m"}, "feedback": 0}"#,
        "input\toutput\tthumbs\n{\"question\": \"How deep?\"}\t{\"answer\": \"9 m\"}\tdown",
    ] {
        assert_eq!(given(read(text)), [" / 9 m / false"], "{text}");
    }
    let mut options = ReadOptions::default();
    options.for_scoring = true;
    let scored = Record::from_line(line, 1, &options).unwrap();
    assert_eq!(
        (scored.reply.as_deref(), scored.correct),
        (Some("9 m"), Some(false))
    );

    let beside_gold = "question,answer,ground_truth,correct\nHow deep?,9 m,40 m,0";
    assert_eq!(given(read(beside_gold)), ["40 m / 9 m / false"]);
    let topic = "question,answer,label\nHow deep?,40 m,lakes";
    assert_eq!(given(read(topic)), ["40 m / None / None"]);
}

#[test]
fn two_readings_stop_with_flags_that_each_work() {
    for (text, as_reply, as_gold) in [
        (
            "question,answer,reference\nHow deep?,9 m,40 m",
            "--reply-field answer --answer-field reference",
            "--answer-field answer",
        ),
        (
            "question,answer,is_faithful\nHow deep?,9 m,no",
            "--reply-field answer --label-field is_faithful",
            "--answer-field answer",
        ),
        (
            "question,answer,label\nHow deep?,9 m,partly\nHow wide?,2 km,wrong",
            "--reply-field answer",
            "--answer-field answer",
        ),
        (
            "{\"q\": \"How deep?\", \"answer\": \"9 m\"}\n{\"q\": \"Why?\", \"answer\": \"So\", \"correct\": true}",
            "--reply-field answer",
            "--answer-field answer",
        ),
        (
            "question,answer,model\nHow deep?,9 m,small",
            "--reply-field answer",
            "--answer-field answer",
        ),
    ] {
        assert_refused(
            read_with(text, |it| it.skip_bad_rows = true),
            &[as_reply, as_gold],
        );
        assert_eq!(given(read_flagged(text, as_gold))[0], "9 m / None / None");
        if as_reply.split(' ').count() == 4 {
            assert!(given(read_flagged(text, as_reply))[0].contains(" / 9 m / "));
        }
    }
}

#[test]
fn one_field_never_fills_two_roles() {
    let text = r#"{"question": "How deep?", "completion": {"body": "9 m"}, "rating": "good"}"#;
    let found = read_flagged(text, "--reply-field completion.body");
    assert_eq!(given(found), [" / 9 m / true"]);
    for flags in [
        "--reply-field completion.body --answer-field completion",
        "--reply-field rating --label-field rating",
        "--question-field question --answer-field question",
    ] {
        assert_refused(read_flagged(text, flags), &["give each its own"]);
    }
}

#[test]
fn every_role_can_be_named_and_turned_off() {
    let row = json!({"q": "Which?", "a": "B", "key": "k7", "id": 1, "rules": "Be brief.", "picks": ["x", "y"], "subject": "Re: hi"});
    let flags = "--id-field key --system-field rules --choices-field picks --subject-field none";
    let record = read_flagged(&row.to_string(), flags)
        .unwrap()
        .records
        .remove(0);
    assert_eq!(
        (
            &*record.id,
            &*record.messages[0].content,
            &*record.answers[0],
            record.subject
        ),
        ("k7", "Be brief.", "y", None)
    );
}

#[test]
fn one_nested_row_reads_as_two_do() {
    let row = r#"{"request": {"query": "How deep?"}, "expected": {"answer": "40 m"}}"#;
    assert_eq!(rows(read(row)), ["How deep? = 40 m"]);
    assert_eq!(rows(read(format!("{row}\n{row}")))[1], "How deep? = 40 m");
    let by_id = r#"{"r1": {"question": "How deep?", "answer": "40 m"}}"#;
    assert_eq!(read(by_id).unwrap().records[0].id, "r1");
}

#[test]
fn half_a_character_is_read_as_python_reads_it() {
    let text = r#"{"question": "Why?", "reply": "\udc00 so \ud83d\ud83d\ude00", "correct": true, "cut": "\ud83c"}"#;
    for text in [
        text.to_owned(),
        format!("[{text}]"),
        format!("{text}\n{text}"),
    ] {
        let dataset = read(text).unwrap();
        assert_eq!(
            dataset.records[0].reply.as_deref(),
            Some("\u{fffd} so \u{fffd}😀")
        );
        assert!(dataset.fields.to_string().contains("U+FFFD"));
    }
}
