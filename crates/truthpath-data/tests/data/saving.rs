//! One table, as people and their programs save it.

use crate::{assert_refused, gzip, read, rows, utf16};

const CSV: &str = "question,answer\nWhat is Colombia’s capital?,Bogotá\n\"Bond, James Bond is agent what?\",007\n";
const JSON_LINES: &str = r#"{"question": "What is Colombia’s capital?", "answer": "Bogotá"}
{"question": "Bond, James Bond is agent what?", "answer": "007"}
"#;
const EXPECTED: [&str; 2] = [
    "What is Colombia’s capital? = Bogotá",
    "Bond, James Bond is agent what? = 007",
];

#[test]
fn encodings_line_ends_and_packing_change_nothing() {
    let tsv = CSV
        .replace("n,a", "n\ta")
        .replace("?,", "?\t")
        .replace("\",", "\"\t");
    let array = format!("[\n{}]", JSON_LINES.replacen("}\n", "},\n", 1));
    for text in [CSV, &tsv, JSON_LINES, &array] {
        let marked = format!("\u{feff}{text}");
        let ways: [Vec<u8>; 13] = [
            text.into(),
            marked.clone().into(),
            utf16(&marked, u16::to_le_bytes),
            utf16(&marked, u16::to_be_bytes),
            encoding_rs::WINDOWS_1252.encode(text).0.into(),
            text.replace('\n', "\r\n").into(),
            text.replace('\n', "\r").into(),
            text.replace('\n', "\n\n  \n").into(),
            text.trim_end().into(),
            text.replace('á', "a\u{301}")
                .replace("is ", "is\u{a0}")
                .into(),
            format!("```data\n{text}\n```\n").into(),
            gzip(text),
            [gzip(&text.as_bytes()[..20]), gzip(&text.as_bytes()[20..])].concat(),
        ];
        for (way, bytes) in ways.iter().enumerate() {
            println!("way {way} of {text}");
            assert_eq!(rows(read(bytes)), EXPECTED);
        }
    }
}

#[test]
fn an_encoding_that_is_guessed_is_named() {
    let files = [
        (encoding_rs::WINDOWS_1252, "Windows-1252", "Price?", "£5"),
        (
            encoding_rs::WINDOWS_1251,
            "Windows-1251",
            "Столица Перу?",
            "Лима",
        ),
        // The second byte of ポ is that of `|`, and the second byte of 表 is that of `\`.
        (
            encoding_rs::SHIFT_JIS,
            "Shift_JIS",
            "ポルトガルを代表する都市は？",
            "リスボン",
        ),
    ];
    for (encoding, name, question, answer) in files {
        let text = format!("question|answer\n{question}|{answer}\n");
        let dataset = read(encoding.encode(&text).0);
        let notice = dataset.as_ref().unwrap().fields.to_string();
        assert!(notice.ends_with(&format!("read as {name}")), "{notice}");
        assert_eq!(rows(dataset), [format!("{question} = {answer}")]);
    }
}

#[test]
fn the_first_accent_may_come_late_in_a_large_file() {
    let blank_lines = format!("{}\n", " ".repeat(1 << 20)).repeat(24);
    let text = format!("question,answer\nA?,a\n{blank_lines}{CSV}");
    let found = rows(read(encoding_rs::WINDOWS_1252.encode(&text).0));
    assert_eq!(found[1..], EXPECTED);
}

#[test]
fn a_document_may_hold_what_python_writes() {
    let long = "é".repeat(5000);
    let text = format!(
        "{{\"mean\": NaN, \"data\": [{{\"q\": \"{long}?\", \"a\": 1, \"score\": NaN}}, {{'q': 'B]?', 'a': 2}}]}}"
    );
    assert_eq!(rows(read(text)), [format!("{long}? = 1"), "B]? = 2".into()]);
}

#[test]
fn the_furniture_of_a_spreadsheet_changes_nothing() {
    let tables = [
        "| question | answer |\n|---|:-:|\n| What is Colombia’s capital? | Bogotá |\n| Bond, James Bond is agent what? | 007 |\n",
        "sep=;\nQuestions\n;\n;Question ; ANSWER;\n0;What is Colombia’s capital?;Bogotá;\n;;;\n1;Bond, James Bond is agent what?;007;\n",
        "# Made for the quiz night, by us\nanswer, question\nBogotá, What is Colombia’s capital?\n007, \"Bond, James Bond is agent what?\" \n",
        "question,answer\nWhat is Colombia’s capital?,Bogotá\n\u{feff}question,answer\n\"Bond, James Bond is agent what?\",007\n",
    ];
    for text in tables {
        assert_eq!(rows(read(text)), EXPECTED, "{text}");
    }
}

#[test]
fn a_line_end_or_a_character_may_straddle_two_reads() {
    for length in 32_735..32_755 {
        let question = format!("{}😀?", "x".repeat(length));
        let text = format!("\u{feff}question,answer\r\n{question},a\r\nB?,\r\n");
        assert_refused(read(utf16(&text, u16::to_le_bytes)), &["line 3:"]);
        assert_eq!(
            rows(read(utf16(&text.replace("B?,", ""), u16::to_le_bytes))),
            [format!("{question} = a")]
        );
    }
}

#[test]
fn a_line_end_may_straddle_two_chunks_of_a_long_line() {
    let header = "question,answer\r\n";
    let question = "x".repeat((8 << 20) - header.len() - ",a\r".len());
    let text = format!("{header}{question},a\r\nB?,\r\n");
    assert_refused(read(text), &["line 3:"]);
}

#[test]
fn answers_stay_as_typed() {
    let typed = [
        "007", "1949", "1.50", "Na", "None", "N/A", "null", "NaN", "TRUE", "=1+1", "(1; 2)",
        "[sic]", "{x}",
    ];
    let text: String = typed
        .iter()
        .map(|answer| format!("What?,{answer}\n"))
        .collect();
    assert_eq!(
        rows(read(format!("question,answer\n{text}"))),
        typed.map(|answer| format!("What? = {answer}"))
    );
    let numbers =
        r#"{"question": "What?", "answer": [1949, 1950.0, 3.10, 123456789012345678901234567890]}"#;
    assert_eq!(
        rows(read(numbers)),
        ["What? = 1949 | 1950 | 3.10 | 123456789012345678901234567890"]
    );
}

#[test]
fn stray_quotes_in_a_tab_separated_file_are_text() {
    let text = "question\tanswer\n\"Jaws\" is by whom?\tBenchley\n\"Call me what?\tIshmael\n";
    assert_eq!(
        rows(read(text)),
        [
            "\"Jaws\" is by whom? = Benchley",
            "\"Call me what? = Ishmael"
        ]
    );
    assert_refused(
        read(format!("{text}What is 12\"\ta foot\n")),
        &["line 3: a double quote here and one on line 4"],
    );
}

#[test]
fn popularity_is_read_in_any_locale() {
    let popularity = |column: &[&str]| {
        let text: String = column
            .iter()
            .map(|number| format!("What?;x;{number}\n"))
            .collect();
        let dataset = read(format!("question;answer;popularity\n{text}")).unwrap();
        let numbers: Vec<_> = dataset
            .records
            .iter()
            .map(|record| record.popularity.unwrap_or(-1.0))
            .collect();
        (numbers, dataset.fields.to_string().contains("is taken as"))
    };
    assert_eq!(
        popularity(&["1,250", "12,5", "1.234,5", "1\u{a0}234", "5.766", "n/a"]),
        (vec![1.25, 12.5, 1234.5, 1234.0, 5766.0, -1.0], false)
    );
    assert_eq!(
        popularity(&["1,250", "1,234,567", "5.766", "1e3"]),
        (vec![1250.0, 1234567.0, 5.766, 1000.0], false)
    );
    assert_eq!(popularity(&["142", "5.766"]), (vec![142.0, 5766.0], true));
}
