//! Questions about a passage.

use truthpath_data::{Dataset, Grading, Result, fold_groups};

use crate::{assert_refused, read, read_with, rows};

fn open_book(text: &str, field: &str) -> Result<Dataset> {
    read_with(text, |options| options.context_field = Some(field.into()))
}

#[test]
fn equal_questions_about_other_passages_stay_apart() {
    let lines = r#"{"context": "Mira moved to Ghent.", "question": "Where did she move?", "answer": "Ghent"}
{"context": "Edda moved to Turin.", "question": "Where did she move?", "answer": "Turin"}
{"context": "Edda moved to Turin.", "question": "Where did she move?", "answer": "Turin"}"#;
    let table = "sentence,answer,q\nMira moved to Ghent.,Ghent,Where did she move?\n\
        Edda moved to Turin.,Turin,Where did she move?\nEdda moved to Turin.,Turin,Where did she move?\n";
    let expected = ["Where did she move? = Ghent", "Where did she move? = Turin"];
    for (text, field) in [(lines, "context"), (table, "sentence")] {
        let mut closed = read(text).unwrap();
        let notice = closed.fields.to_string();
        assert!(notice.contains(&format!("unused: `{field}`")), "{notice}");
        assert!(
            notice.contains(&format!("--context-field {field}")),
            "{notice}"
        );
        assert_eq!(
            (closed.remove_duplicates(), &closed.records[0].context),
            (1, &None)
        );
        assert_eq!(rows(Ok(closed)), expected);

        let mut open = open_book(text, field).unwrap();
        assert!(!open.fields.to_string().contains("unused"));
        assert_eq!(open.remove_duplicates(), 1);
        assert_eq!(
            open.records[1].context.as_deref(),
            Some("Edda moved to Turin.")
        );
        assert_eq!(fold_groups(&open.records), [0, 1]);
        assert_eq!(rows(Ok(open)), expected);
    }
}

#[test]
fn an_unused_passage_does_not_change_the_sample() {
    let sample = |header: &str, cell: &str| {
        let row = |n| format!("Question {n}?,x{cell}\n");
        let mut dataset =
            read(format!("{header}\n{}", String::from_iter((0..20).map(row)))).unwrap();
        dataset.sample(6, 0);
        rows(Ok(dataset))
    };
    assert_eq!(
        sample("question,answer,context", ",Words."),
        sample("question,answer", "")
    );
}

#[test]
fn documents_are_joined_in_every_usual_shape() {
    let shapes = [
        r#""Po: It rises. It ends.\n\nInn: It flows.""#,
        r#"["Po: It rises. It ends.", "Inn: It flows."]"#,
        r#"[["Po", ["It rises.", " It ends."]], ["Inn", ["It flows."]]]"#,
        r#"{"title": ["Po", "Inn"], "sentences": [["It rises.", " It ends."], ["It flows."]]}"#,
        r#"[{"title": "Po", "text": "It rises. It ends.", "score": 2}, {"page_content": "Inn: It flows."}]"#,
        r#""['Po: It rises. It ends.', 'Inn: It flows.']""#,
    ];
    let row = |shape| format!(r#"{{"question": "Which?", "answer": "Po", "ctxs": {shape}}}"#);
    for shape in shapes {
        let context = open_book(&row(shape), "ctxs")
            .unwrap()
            .records
            .remove(0)
            .context;
        assert_eq!(
            context.unwrap(),
            "Po: It rises. It ends.\n\nInn: It flows.",
            "{shape}"
        );
    }
    let record = r#"{"river": "Po", "text": "It rises.", "km": 652, "towns": ["Turin"]}"#;
    assert_eq!(
        open_book(&row(record), "ctxs").unwrap().records[0]
            .context
            .as_deref(),
        Some("river: Po\ntext: It rises.\nkm: 652\ntowns: [\"Turin\"]")
    );
    assert_refused(
        open_book(&row("[]"), "context"),
        &["--context-field `context`", "`ctxs`"],
    );
}

#[test]
fn squad_s_nested_layout_is_read_whole() {
    let qas = r#"[{"id": "a", "question": "Where does it rise?", "answers": [{"text": "the Alps", "answer_start": 9}]},
        {"id": "b", "question": "Where does it end?", "answers": [{"text": "the sea", "answer_start": 21}]}]"#
        .replace('\n', "");
    let paragraph = format!(r#"{{"context": "From the Alps to the sea.", "qas": {qas}}}"#);
    let article = format!(r#"{{"title": "Po", "paragraphs": [{paragraph}]}}"#);
    let release = format!(r#"{{"version": "1.1", "data": [{article}]}}"#);
    for text in [&release, &article, &paragraph] {
        let dataset = open_book(text, "context").unwrap();
        for (record, id) in dataset.records.iter().zip(["a", "b"]) {
            assert_eq!(
                (&*record.id, record.context.as_deref()),
                (id, Some("From the Alps to the sea."))
            );
        }
        let expected = [
            "Where does it rise? = the Alps",
            "Where does it end? = the sea",
        ];
        assert_eq!(rows(Ok(dataset)), expected);
        assert_eq!(rows(read(text)), expected);
    }
}

#[test]
fn an_answer_that_stands_in_the_passage_is_no_echo() {
    let text =
        "context,question,answer\nMira moved to Ghent in spring.,Where did she move?,Ghent\n";
    let record = open_book(text, "context").unwrap().records.remove(0);
    assert!(
        Grading::Words
            .grade(&record, "Mira moved to Ghent in spring.")
            .correct
    );
}

#[test]
fn a_passage_that_is_empty_in_every_row_is_neither_advised_nor_taken() {
    let text =
        "question,reply,correct,context,evidence\nWhy?,So,1,,It rises.\nHow?,So,0,[],It ends.\n";
    assert!(
        read(text)
            .unwrap()
            .fields
            .to_string()
            .contains("--context-field evidence")
    );
    assert_refused(
        open_book(text, "context"),
        &["empty in every row", "`evidence`"],
    );

    let file = tempfile::NamedTempFile::new().unwrap();
    let mut options = truthpath_data::ReadOptions::default();
    options.context_field = Some("context".into());
    for (text, expected) in [(text.to_owned(), 0), (format!("{text}Who?,So,1,Po,\n"), 3)] {
        std::fs::write(file.path(), text).unwrap();
        let mut rows = 0;
        let read = truthpath_data::read_each(file.path(), &options, |_, _| {
            rows += 1;
            Ok(())
        });
        assert_eq!((read.is_ok(), rows), (expected > 0, expected));
    }
}
