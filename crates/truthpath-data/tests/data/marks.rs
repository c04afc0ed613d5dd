//! Marked stretches of replies.

use serde_json::{Value, json};
use truthpath_data::{Dataset, ReadOptions, Record};

const REPLY: &str = "Zürich. 它是首都。";

fn options() -> ReadOptions {
    let mut options = ReadOptions::default();
    options.with_spans = true;
    options
}

fn read(more: Value) -> Result<Record, String> {
    let mut row = json!({"question": "Which city?", "reply": REPLY});
    row.as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    Record::from_line(&row.to_string(), 1, &options()).map_err(|error| error.to_string())
}

#[test]
fn every_usual_form_gives_the_same_marks_and_the_label() {
    let objects = json!([{"start": 0, "end": 6, "text": "Zürich"}, {"start": 8, "end": 13}]);
    for more in [
        json!({"spans": objects}),
        json!({"labels": objects, "correct": false}),
        json!({"spans": objects.to_string()}),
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
            "Unicode characters",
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

#[test]
fn a_table_holds_marks_too_and_they_are_read_only_on_request() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("marks.csv");
    let rows =
        "question,answer,reply,spans\nWho?,Ann,It is Bo.,\"[[0, 2], [6, 8]]\"\nWhy?,So,So.,[]\n";
    std::fs::write(&path, rows).unwrap();
    let marks = |options: &ReadOptions| {
        let records = Dataset::read(&path, options).unwrap().records;
        Vec::from_iter(records.into_iter().map(|record| record.spans))
    };
    assert_eq!(
        marks(&options()),
        [Some(vec![0..2, 6..8]), Some(Vec::new())]
    );
    assert_eq!(marks(&ReadOptions::default()), [None, None]);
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
