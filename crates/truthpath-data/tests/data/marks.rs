//! Marked stretches of replies.

use serde_json::{Value, json};
use truthpath_data::{Dataset, Offsets, ReadOptions, Record, Result};

use crate::roles::read_flagged;
use crate::{assert_refused, read_with};

const REPLY: &str = "Zürich. 它是首都。";

fn read(more: Value) -> Result<Record, String> {
    let mut row = json!({"question": "Which city?", "reply": REPLY});
    row.as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    Record::from_line(&row.to_string(), 1, &ReadOptions::default())
        .map_err(|error| error.to_string())
}

#[test]
fn every_usual_form_gives_the_same_marks_and_the_label() {
    let objects = json!([{"start": 0, "end": 6, "text": "Zürich"}, {"start": 8, "end": 13}]);
    for more in [
        json!({"spans": objects}),
        json!({"labels": objects, "correct": false}),
        json!({"spans": objects.to_string()}),
        json!({"label": [[0, 6, "made up"], [6, 8, "supported"], [8, 13, "made up"]]}),
        json!({"entities": [{"start_offset": 0, "end_offset": 6}, {"start_offset": 8, "end_offset": 13}]}),
        json!({"spans": [[0, 6], [8.0, 13.0]]}),
        json!({"spans": "[{'start': 0, 'end': 6}, {'start': 8, 'end': 13}]"}),
        json!({"spans": {"start": [0, 8], "end": [6, 13]}}),
    ] {
        let record = read(more).unwrap();
        assert_eq!(
            (record.spans, record.correct),
            (Some(vec![0..6, 8..13]), Some(false))
        );
    }
    let clean = read(json!({"spans": []})).unwrap();
    assert_eq!((clean.spans, clean.correct), (Some(Vec::new()), Some(true)));
    // A wrong reply without a mark does not say where it is wrong.
    let unmarked = read(json!({"spans": [], "correct": false})).unwrap();
    assert_eq!((unmarked.spans, unmarked.correct), (None, Some(false)));
}

#[test]
fn a_mark_that_cannot_be_meant_is_refused_with_its_cause() {
    for (more, cause) in [
        (
            json!({"spans": [[0, 6], [8, 24]]}),
            "span 2 runs from 8 to 24, in a reply of 13",
        ),
        (json!({"spans": [[6, 2]]}), "runs from 6 to 2"),
        (
            json!({"spans": [{"start": -1, "end": 2}]}),
            "lacks a whole `start`",
        ),
        (
            json!({"spans": [{"start": 0, "end": 7, "text": "Zürich"}]}),
            "it fits as bytes; pass --offsets bytes",
        ),
        (
            json!({"spans": [{"start": 0, "end": 7, "p_correct": 0.9}]}),
            "`detect` scored",
        ),
        (json!({"spans": "Zürich"}), "no list"),
        (json!({"spans": null}), "write []"),
        (
            json!({"spans": [[0, 6]], "correct": true}),
            "labelled correct",
        ),
        (
            json!({"spans": [], "reply": null, "answer": "Bern"}),
            "no reply",
        ),
    ] {
        let refusal = read(more).unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

/// The texts of each reply's marks.
#[track_caller]
fn marked(dataset: Result<Dataset>) -> Vec<String> {
    let texts = |record: Record| {
        let reply = Vec::from_iter(record.reply.unwrap().chars());
        let spans = record.spans.unwrap().into_iter();
        Vec::from_iter(spans.map(|span| String::from_iter(&reply[span]))).join("|")
    };
    dataset.unwrap().records.into_iter().map(texts).collect()
}

#[test]
fn a_cell_keeps_its_reply_as_it_was_saved() {
    let replies = [" Hi.\r\nIt is red. ", "\n\tHi.\rIt is red.", " It is red."];
    for ending in ["\n", "\r\n", "\r"] {
        let mut table = format!("question,reply,spans{ending}");
        for reply in replies {
            let start = reply.find("red").unwrap();
            let quote = if reply.contains('\n') { "\"" } else { "" };
            table += &format!(
                "\" Why{ending}so? \",{quote}{reply}{quote},\"[[{start}, {}]]\"{ending}",
                start + 3
            );
        }
        let records = crate::read(&table).unwrap().records;
        assert_eq!(records[0].question, "Why\nso?");
        assert_eq!(
            Vec::from_iter(records.iter().flat_map(|it| it.reply.as_deref())),
            replies
        );
        assert_eq!(marked(crate::read(&table)), ["red"; 3]);
    }
    let padded = "question, reply, spans\nWhy?, It is red., \"[[6, 9]]\"";
    assert_eq!(marked(crate::read(padded)), ["red"]);
}

#[test]
fn marks_that_fit_the_words_only_in_another_unit_are_refused() {
    let reply = "  👍 Grüße.\r\n\r\nLakes freeze early around Windhoek, always.";
    let file = |start: usize| {
        json!({"q": "Why?", "reply": reply, "spans": [[start, start + 6]]}).to_string()
    };
    let units = [
        (Offsets::Chars, 20),
        (Offsets::Utf16, 21),
        (Offsets::Bytes, 25),
    ];
    for (unit, start) in units {
        for (chosen, _) in units {
            let found = read_with(file(start), |options| options.offsets = chosen);
            match chosen == unit {
                true => assert_eq!(marked(found), ["freeze"]),
                false => assert_refused(found, &["line 1", &format!("--offsets {unit}")]),
            }
        }
    }
    assert_refused(crate::read(file(18)), &["LF line ends"]);
    let indented = json!({"q": "Why?", "reply": "  Lakes freeze early", "spans": [[6, 12]]});
    assert_refused(crate::read(indented.to_string()), &["first word"]);
    // One careless mark does not outweigh the others.
    let mixed = [file(20), file(21), file(20)].join("\n");
    assert_eq!(marked(crate::read(mixed)), ["freeze", "reeze ", "freeze"]);
}

#[test]
fn the_exports_of_labelling_tools_are_read() {
    let doccano = r#"{"id": 1, "text": "It is red.", "question": "Why?", "label": [], "Comments": []}
        {"id": 2, "text": "It is blue.", "question": "Why?", "label": [[6, 10, "ERROR"]]}"#;
    assert_eq!(marked(crate::read(doccano)), ["", "blue"]);

    let value = json!({"start": 6, "end": 10, "text": "blue", "labels": ["Error"]});
    let found =
        json!({"id": 9, "was_cancelled": false, "result": [{"type": "labels", "value": value}]});
    let (clean, skipped) = (
        json!({"result": []}),
        json!({"was_cancelled": true, "result": []}),
    );
    let tasks = json!([
        {"id": 1, "annotations": [clean], "predictions": [], "data": {"question": "Why?", "text": "It is red."}},
        {"id": 2, "annotations": [skipped, found, clean, found], "predictions": [], "data": {"question": "Why?", "text": "It is blue."}},
    ]);
    let mut dataset = crate::read(tasks.to_string()).unwrap();
    assert_eq!(dataset.disputes(), [[2, 1]]);
    dataset.remove_duplicates();
    assert_eq!(dataset.records[1].id, "2");
    assert_eq!(marked(Ok(dataset)), ["", "blue|blue"]);
    let unseen = json!([{"annotations": [], "data": {"question": "Why?", "reply": "So."}}]);
    assert_refused(crate::read(unseen.to_string()), &["no row has"]);

    let short = json!([
        {"question": "Why?", "response": "It is red.", "annotation_id": 1},
        {"question": "Why?", "response": "It is blue.", "annotation_id": 2, "label": [value]},
    ]);
    assert_eq!(marked(crate::read(short.to_string())), ["", "blue"]);
}

#[test]
fn a_list_of_tags_is_not_taken_for_marks() {
    let row =
        |tags| json!({"q": "Why?", "a": "So", "reply": "No", "labels": tags}).to_string() + "\n";
    let [tagged, bare] = [json!(["lakes"]), json!([])].map(row);
    let records = crate::read(format!("{tagged}{bare}")).unwrap().records;
    assert!(records.iter().all(|one| one.correct.is_none()));
    for text in [format!("{bare}{tagged}"), bare] {
        assert_refused(
            crate::read(&text),
            &["--spans-field labels", "--spans-field none"],
        );
        assert_eq!(
            read_flagged(&text, "--spans-field none").unwrap().records[0].correct,
            None
        );
    }
    let other = r#"{"q": "Why?", "reply": "It is red.", "faults": [[6, 9]]}"#;
    assert_eq!(marked(read_flagged(other, "--spans-field faults")), ["red"]);
}

#[test]
fn a_reply_in_several_rows_gets_the_marks_of_them_all() {
    let rows = [json!([]), json!([[0, 6]]), json!([[8, 13]])];
    let records = rows.map(|spans| read(json!({"spans": spans})).unwrap());
    let mut dataset = Dataset::new("twice", records.into());
    assert_eq!(dataset.remove_duplicates(), 2);
    let record = dataset.records.remove(0);
    assert_eq!(
        (record.spans, record.correct),
        (Some(vec![0..6, 8..13]), Some(false))
    );
}
