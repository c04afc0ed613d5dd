//! Bad rows, wrong files and the limits.

use truthpath_data::Place;

use crate::{assert_refused, gzip, read, read_with, rows, utf16};

#[test]
fn a_bad_row_is_named_or_skipped() {
    let csv = |row: &[u8]| {
        [
            b"question,answer,pop\n\n\"A\n?\",\xc3\xa9\n",
            row,
            b"\nB?,\"b\"\n",
        ]
        .concat()
    };
    let lines = |row: &str| {
        format!("{{\"q\": \"A\\n?\", \"a\": \"é\"}}\n\n\n\n{row}\n{{\"q\": \"B?\", \"a\": \"b\"}}")
            .into_bytes()
    };
    let array = |row: &str| {
        format!(
            "[{{\n\"q\": \"A\\n?\",\n\"a\": \"é\"\n}},\n{row},\n{{\"q\": \"B?\", \"a\": \"b\"}}]"
        )
        .into_bytes()
    };
    let deep = format!("{{\"q\": {}{}}}", "[".repeat(5000), "]".repeat(5000));
    let cases = [
        (csv(b",x"), "the question is empty"),
        (csv(b"C?,"), "`answer` is empty"),
        (csv(b"Well, C?,x,1"), "4 cells for 3 columns"),
        (csv(b"\"C?,x"), "a double quote is opened and not closed"),
        (csv(b"C?,['x' 'y"), "is broken: it is cut off"),
        (csv(b"C?,['x' ... 'z']"), "left out"),
        (csv(b"C?,\"[x, y]\""), "--answer-separator"),
        (
            csv(b"C?,x,\x1b[31mmany"),
            "the popularity `\\u{1b}[31mmany` is not a number",
        ),
        (csv(b"C?,\xe9"), "mixes UTF-8 with another encoding"),
        (
            csv(format!("C?,[{}]", "1 ".repeat(10_001)).as_bytes()),
            "limit of 10000 answers",
        ),
        (csv(&[b','; 20_000]), "limit of 16384 columns"),
        (lines(r#"{"q": "C?", "a": "#), "not valid JSON"),
        (lines(r#"{"text": "C?"}"#), "no question field among `text`"),
        (lines(r#"{"q": "C?", "a": {"name": "x"}}"#), "dotted path"),
        (
            lines(r#"{"q": "C?", "reply": "x", "correct": "maybe"}"#),
            "not true or false",
        ),
        (lines(&deep), "limit of 32 levels"),
        (array(r#"{"q": "C?", "a": ""}"#), "is empty"),
        (array(&deep), "limit of 32 levels"),
        (array("null"), "not an object"),
    ];
    for (bytes, cause) in cases {
        assert_refused(
            read(&bytes),
            &["quiz.dat, line 5: ", cause, "--skip-bad-rows"],
        );
        let dataset = read_with(&bytes, |options| options.skip_bad_rows = true).unwrap();
        let skipped: Vec<_> = dataset
            .skipped
            .iter()
            .map(|row| (row.place, row.index))
            .collect();
        assert_eq!(skipped, [(Place::Line(5), 1)], "{cause}");
        assert_eq!(dataset.records[1].id, "3");
        assert_eq!(rows(Ok(dataset)), ["A\n? = é", "B? = b"]);
    }
}

#[test]
fn an_unclosed_quote_takes_no_other_row_with_it() {
    let text = "question,answer\n\"A?,\"a\"\",\"\"\"x\nB?,b\nC?,12\"\n";
    let dataset = read_with(text, |options| options.skip_bad_rows = true);
    assert_eq!(rows(dataset), ["B? = b", "C? = 12\""]);
}

#[test]
fn a_first_row_without_an_answer_is_a_bad_row_and_not_a_test_split() {
    assert_refused(
        read("question,answer\nA?,\nB?,b\n"),
        &["line 2", "--skip-bad-rows"],
    );
    assert_refused(
        read("{\"question\": \"A\n{\"question\": \"B?\", \"answer\": \"b\"}\n"),
        &["line 1", "--skip-bad-rows"],
    );
}

#[test]
fn a_damaged_byte_is_blamed_and_not_the_utf8_after_it() {
    assert_refused(
        read(b"question,answer\nA?,\xff\nB?,\xc3\xa9\n"),
        &["line 2", "UTF-8"],
    );
}

#[test]
fn text_that_cannot_be_decoded_is_never_replaced() {
    let mut half_a_pair = utf16("\u{feff}question,answer\nA?,a\nB?,😀", u16::to_le_bytes);
    half_a_pair.truncate(half_a_pair.len() - 2);
    assert_refused(read(half_a_pair), &["line 3", "not valid UTF-16LE"]);

    // These rows lie far beyond the text from which the encoding is detected.
    let padding = format!("{}\n", " ".repeat(1 << 20)).repeat(9);
    let western = [
        b"question,answer\nWhich city?,Bogot\xe1\n",
        padding.as_bytes(),
    ]
    .concat();
    let followed_by = |row: &[u8]| read([&western, row].concat());
    assert_refused(followed_by("B?,é".as_bytes()), &["line 12", "mixes UTF-8"]);
    assert_refused(
        followed_by(b"B?,\x81"),
        &["line 12", "not valid windows-1252"],
    );

    assert_eq!(
        rows(read("question,answer\nA?,\u{fffd}")),
        ["A? = \u{fffd}"]
    );
}

#[test]
fn a_syntax_error_in_a_json_document_is_refused_even_when_skipping() {
    let text = "[{\"q\": \"A?\", \"a\": \"a\"},\n{\"q\": \"C?\" \"a\": \"x\"}]";
    assert_refused(
        read_with(text, |options| options.skip_bad_rows = true),
        &[
            "quiz.dat: line 2: not valid JSON",
            "column 12",
            "correct it",
        ],
    );
}

#[test]
fn a_file_that_is_cut_off_is_refused_even_when_skipping() {
    let array = r#"[{"question": "A?", "answer": "a"}, {"question": "B?", "answer": "b"}]"#;
    let skipping = |bytes: &[u8]| read_with(bytes, |options| options.skip_bad_rows = true);
    for end in 1..array.len() {
        assert_refused(skipping(&array.as_bytes()[..end]), &["cut off"]);
    }
    let packed = gzip("question,answer\nA?,a\n");
    assert_refused(skipping(&packed[..packed.len() - 9]), &["cannot read it"]);
}

#[test]
fn other_kinds_of_file_are_named() {
    let unmarked = utf16(
        "question,answer\nWho wrote Emma?,Austen\n",
        u16::to_le_bytes,
    );
    let cases: [(&[u8], &str); 8] = [
        (b"", "holds no questions"),
        (b"question,answer\n", "holds no questions"),
        (
            b"version https://git-lfs.github.com/spec/v1\n",
            "git lfs pull",
        ),
        (b"<!DOCTYPE html><html>", "web page"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "save it as xlsx"),
        (b"PK\x03\x04 and no more", "not a readable xlsx"),
        (&[1; 100], "is not CSV"),
        (&unmarked, "without a byte-order mark, save it as UTF-8"),
    ];
    for (bytes, cause) in cases {
        assert_refused(read(bytes), &["quiz.dat", cause]);
    }
}

#[test]
fn oversized_input_is_refused() {
    let long = "x".repeat(17 << 20);
    assert_refused(
        read(format!("question,answer\n{long},a")),
        &["line 2", "limit of 16 MiB"],
    );
    assert_refused(
        read(format!("[{{\"question\": \"{long}\"}}]")),
        &["line 1", "limit of 16 MiB"],
    );
    assert_refused(read("{\"a\":".repeat(5000)), &["limit of 32 levels"]);
    let blank_mebibyte = gzip(" ".repeat((1 << 20) - 1) + "\n");
    let bomb = [gzip("question,answer\nA?,a\n"), blank_mebibyte.repeat(200)].concat();
    assert_refused(read(bomb), &["unpacks past the limit of 128 MiB"]);
}

#[test]
fn a_folder_from_save_to_disk_gets_the_hint_of_its_arrow_file() {
    let folder = tempfile::tempdir().unwrap();
    let split = folder.path().join("train");
    std::fs::create_dir(&split).unwrap();
    let arrow = split.join("data-00000-of-00001.arrow");
    std::fs::write(&arrow, b"\xff\xff\xff\xff").unwrap();
    for name in [
        "dataset_dict.json",
        "train/state.json",
        "train/dataset_info.json",
    ] {
        std::fs::write(folder.path().join(name), "{}").unwrap();
    }
    for path in [&arrow, &split, folder.path()] {
        let read = truthpath_data::Dataset::read(path, &Default::default());
        assert_refused(read, &["Arrow", "`to_parquet`"]);
    }
}
