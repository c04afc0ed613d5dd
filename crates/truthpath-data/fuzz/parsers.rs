//! Drives every hand-written parser of the crate with each input.
#![no_main]

use std::sync::LazyLock;

use serde_json::json;
use tempfile::NamedTempFile;
use truthpath_data::{Dataset, Grading, ReadOptions, Record, answer_span, question_spans};

static FILE: LazyLock<NamedTempFile> = LazyLock::new(|| NamedTempFile::new().unwrap());

fn read(parts: &[&[u8]], options: &ReadOptions) {
    std::fs::write(FILE.path(), parts.concat()).unwrap();
    match Dataset::read(FILE.path(), options) {
        Ok(dataset) => assert!(
            dataset
                .records
                .iter()
                .all(|record| !record.question.is_empty())
        ),
        Err(error) => assert!(!error.to_string().contains(char::is_control)),
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut options = ReadOptions::default();
    options.skip_bad_rows = true;
    options.answers_optional = bytes.len() % 2 == 0;
    if bytes.len() % 5 == 0 {
        options.question_field = Some(["1", "data.question.0"][bytes.len() % 2].into());
        options.answer_separator = Some("|".into());
    }

    // As a whole file, as the rows of a table, and as the items of a JSON array.
    read(&[bytes], &options);
    read(&[b"question,answer,popularity\n", bytes], &options);
    read(&[b"{\"data\": [{\"question\": \"?\"},", bytes], &options);

    // As a JSON line, a printed list and a number.
    let text = String::from_utf8_lossy(bytes);
    let list = json!({"question": "?", "answer": format!("['a', {text}")});
    let number = json!({"question": "?", "answer": "a", "popularity": text});
    for line in [&*text, &list.to_string(), &number.to_string()] {
        let _ = Record::from_line(line, 1, &options);
    }

    // As a question, an alias and a reply.
    let mut parts = text.splitn(3, '\t');
    let [question, alias, reply] = [(); 3].map(|()| parts.next().unwrap_or(&text));
    let mut record = Record::new("1", question, vec![alias.into()]);
    record.subject = Some(alias.into());
    record.exact_answer = Some(alias.into());
    for span in question_spans(&record).spans {
        assert!(!question[span].is_empty());
    }
    let answer = answer_span(question, reply);
    assert_eq!(answer.is_none(), reply.trim().is_empty());
    for span in answer.into_iter().chain(record.marked_answer(reply)) {
        assert!(!reply[span].is_empty());
    }
    for rule in [Grading::Words, Grading::Exact, Grading::Substring] {
        let grade = rule.grade(&record, reply);
        assert_eq!(grade.correct, grade.alias.is_some());
    }
});
