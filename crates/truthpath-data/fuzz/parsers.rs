//! Gives each input to every parser of the crate.
#![no_main]

use std::io::{Cursor, Write};
use std::sync::LazyLock;

use serde_json::json;
use tempfile::NamedTempFile;
use truthpath_data::{
    Dataset, Grading, ReadOptions, Record, answer_span, echo_spans, question_spans, split_reasoning,
};
use zip::write::{SimpleFileOptions, ZipWriter};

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

/// A workbook with these rows below a header. Mutating a whole one would only break its checksums.
fn workbook(rows: &[u8]) -> Vec<u8> {
    let header = br#"<worksheet><sheetData><row><c t="str"><v>question</v></c><c t="str"><v>answer</v></c></row>"#;
    let sheet = [header, rows, b"</sheetData></worksheet>"].concat();
    let parts: [(&str, &[u8]); 5] = [
        ("_rels/.rels", br#"<Relationships><Relationship Id="r" Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/officeDocument" Target="xl/workbook.xml"/></Relationships>"#),
        ("xl/workbook.xml", br#"<workbook><sheets><sheet name="data" r:id="r"/></sheets></workbook>"#),
        ("xl/_rels/workbook.xml.rels", br#"<Relationships><Relationship Id="r" Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/worksheet" Target="worksheets/sheet.xml"/></Relationships>"#),
        ("xl/styles.xml", br#"<styleSheet><numFmts><numFmt numFmtId="164" formatCode="000"/></numFmts><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/><xf numFmtId="9"/><xf numFmtId="164"/><xf numFmtId="46"/></cellXfs></styleSheet>"#),
        ("xl/worksheets/sheet.xml", &sheet),
    ];
    let stored = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in parts {
        archive.start_file(name, stored).unwrap();
        archive.write_all(content).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// A Parquet file with up to three bytes changed, and a field of it. Few whole inputs stay Parquet.
fn changed_parquet(changes: &[u8]) -> (Vec<u8>, &'static str) {
    let typed: &[u8] = include_bytes!("../tests/fixtures/typed.parquet");
    let files = [
        (typed, "day"),
        (typed, "moment"),
        (typed, "time"),
        (typed, "price"),
        (typed, "events.at"),
        (
            include_bytes!("../tests/fixtures/chat.parquet"),
            "reward_model.ground_truth",
        ),
        (include_bytes!("../tests/fixtures/unused.parquet"), "answer"),
    ];
    let (file, field) = files[changes.len() % files.len()];
    let mut file = file.to_vec();
    for change in changes.rchunks_exact(3).take(1 + changes.len() % 3) {
        let at = usize::from(u16::from_le_bytes([change[0], change[1]])) % file.len();
        file[at] = change[2];
    }
    (file, field)
}

/// The reader turns a panic of the Parquet or xlsx library into an error. Any other is a finding,
/// and so is one of theirs that gets past the reader.
fn start() {
    let abort = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let file = panic.location().map_or("", |place| place.file());
        if !["/parquet-", "/bytes-", "/calamine-"]
            .iter()
            .any(|library| file.contains(library))
        {
            abort(panic);
        }
    }));

    std::fs::write(FILE.path(), workbook(include_bytes!("seeds/rows.xml"))).unwrap();
    let seed = Dataset::read(FILE.path(), &ReadOptions::default()).unwrap();
    assert_eq!(seed.records[0].answers, ["1969-07-20 12:00"]);
}

libfuzzer_sys::fuzz_target!(init: start(), |bytes: &[u8]| {
    let mut options = ReadOptions::default();
    options.skip_bad_rows = true;
    options.answers_optional = bytes.len() % 2 == 0;
    if bytes.len() % 5 == 0 {
        options.question_field = Some(["1", "data.question.0"][bytes.len() % 2].into());
        options.answer_separator = Some("|".into());
    }

    // As a whole file, as the rows of a table or of a sheet, and as the items of a JSON array.
    read(&[bytes], &options);
    read(&[b"question,answer,popularity\n", bytes], &options);
    read(&[&workbook(bytes)], &options);
    read(&[b"{\"data\": [{\"question\": \"?\"},", bytes], &options);

    // As rows to score, as plain texts, and as a conversation, options and a passage.
    std::fs::write(FILE.path(), bytes).unwrap();
    let _ = truthpath_data::read_each(FILE.path(), &options, |_, _| Ok(()));
    let _ = truthpath_data::Texts::read(FILE.path(), &Default::default());
    let mut with_passage = options.clone();
    with_passage.context_field = Some("context".into());
    read(&[b"messages\tchoices\tanswer\tcontext\n", bytes], &with_passage);

    // As the rows of a TSV file, where quotes follow other rules, and as UTF-16 text.
    read(&[b"question\tanswer\n", bytes], &options);
    read(&[b"\xff\xfe", bytes], &options);

    let (parquet, field) = changed_parquet(bytes);
    let mut by_field = ReadOptions::default();
    by_field.answer_field = Some(field.into());
    read(&[&parquet], &by_field);

    // As the schema in a Parquet footer, after the version and the opening of the list.
    let footer = [b"\x15\x02\x19\xfc", bytes].concat();
    let length = (footer.len() as u32).to_le_bytes();
    read(&[b"PAR1", &footer, &length, b"PAR1"], &options);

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
    let said = split_reasoning(reply).1.unwrap_or_default();
    assert_eq!(answer.is_none(), said.trim().is_empty());
    let echo = echo_spans(&record, reply);
    let echo = echo.subject.into_iter().chain(echo.other);
    for span in echo.chain(answer).chain(record.marked_answer(reply)) {
        assert!(!reply[span].is_empty());
    }
    for rule in [Grading::Words, Grading::Overlap, Grading::Exact, Grading::Substring] {
        let grade = rule.grade(&record, reply);
        assert_eq!(grade.correct, grade.alias.is_some());
    }
});
