//! Parquet and xlsx, as `scripts/make_data_fixtures.py` has pyarrow and openpyxl write them.

use std::io::{Cursor, Write};

use crate::{assert_refused, gzip, read, read_with, rows};

const EXPECTED: [&str; 3] = [
    "What is the capital of Colombia? = Bogotá | Santa Fe de Bogotá",
    "Which number has James Bond? = 007",
    "What is the symbol of sodium? = Na",
];

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(format!(
        "{}/tests/fixtures/{name}",
        env!("CARGO_MANIFEST_DIR")
    ))
    .unwrap()
}

#[test]
fn every_layout_gives_the_same_rows() {
    for name in [
        "lists.parquet",
        "nested.parquet",
        "chat.parquet",
        "titled.xlsx",
    ] {
        assert_eq!(rows(read(fixture(name))), EXPECTED, "{name}");
        assert_eq!(rows(read(gzip(fixture(name)))), EXPECTED, "{name}");
    }
}

#[test]
fn parquet_columns_that_are_not_used_are_not_read() {
    let mut bytes = fixture("unused.parquet");
    let at = bytes
        .windows(6)
        .position(|window| window == b"UNUSED")
        .unwrap();
    bytes[at - 12..at + 6].fill(0xff);
    assert_eq!(rows(read(&bytes)), EXPECTED);
    assert_refused(
        read_with(&bytes, |options| {
            options.answer_field = Some("context".into())
        }),
        &["Parquet"],
    );
}

#[test]
fn typed_values_become_the_text_that_people_write() {
    for (field, text) in [
        ("year", "1949"),
        ("day", "1969-07-20"),
        ("count", "8"),
        ("pandas", "1969-07-20"),
        ("moment", "1969-07-20 20:17"),
        ("time", "9:30"),
        ("whole", "1950"),
        ("price", "1.5"),
        ("events.at", "1969-07-20"),
        ("events.crew", "3"),
    ] {
        let dataset = read_with(fixture("typed.parquet"), |options| {
            options.answer_field = Some(field.into())
        });
        assert_eq!(rows(dataset), [format!("When? = {text}")]);
    }
    assert_refused(
        read(fixture("typed.parquet")),
        &["no row has a gold answer", "`year`, `day`"],
    );

    assert_refused(read(fixture("typed.xlsx")), &["row 14: `answer` is empty"]);
    let typed = [
        "1949",
        "007",
        "007",
        "50%",
        "0.3",
        "1969-07-20",
        "July 1969",
        "July 1969",
        "4 July",
        "1969",
        "9:30",
        "N/A",
    ];
    let dataset = read_with(fixture("typed.xlsx"), |options| {
        options.skip_bad_rows = true
    });
    assert_eq!(
        rows(dataset),
        typed.map(|answer| format!("What is it? = {answer}"))
    );
}

#[test]
fn one_of_two_sheets_is_chosen_by_path() {
    assert_refused(
        read(fixture("splits.xlsx")),
        &["`train`, `test`", "--question-field"],
    );
    let dataset = read_with(fixture("splits.xlsx"), |options| {
        options.question_field = Some("test.question".into())
    });
    assert_eq!(rows(dataset), EXPECTED[1..2]);
}

#[test]
fn a_file_that_is_cut_off_is_refused() {
    for (name, cause) in [("lists.parquet", "Parquet"), ("titled.xlsx", "xlsx")] {
        let bytes = fixture(name);
        assert_refused(read(&bytes[..bytes.len() / 2]), &["quiz.dat", cause]);
    }
}

#[test]
fn a_parquet_row_that_unpacks_too_far_is_refused() {
    assert_refused(
        read(fixture("repeated.parquet")),
        &["row 2 is larger than the limit of 16 MiB"],
    );
}

/// A file without rows whose one column has a path of `depth` names. The library's writer would
/// overflow the stack on a deep one.
fn nested_parquet(depth: usize) -> Vec<u8> {
    let mut footer = b"\x15\x02\x19\xfc".to_vec();
    let elements = depth + 1;
    footer.extend([elements | 0x80, elements >> 7 | 0x80, elements >> 14].map(|part| part as u8));
    footer.extend(b"\x35\x02\x18\x01g\x15\x02\x00".repeat(depth));
    footer.extend(b"\x15\x0c\x25\x02\x18\x01x\x00\x16\x00\x19\x0c\x00");
    let length = (footer.len() as u32).to_le_bytes();
    [b"PAR1", &footer[..], &length, b"PAR1"].concat()
}

#[test]
fn a_parquet_schema_that_is_too_deep_is_refused() {
    assert_refused(read(nested_parquet(32)), &["no question field"]);
    for depth in [33, 200_000] {
        assert_refused(
            read(nested_parquet(depth)),
            &["quiz.dat", "nested deeper than the limit of 32 levels"],
        );
    }
}

#[test]
fn a_workbook_that_unpacks_too_far_is_refused() {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    archive
        .start_file("xl/styles.xml", zip::write::SimpleFileOptions::default())
        .unwrap();
    archive.write_all(&vec![b' '; 17 << 20]).unwrap();
    assert_refused(
        read(archive.finish().unwrap().into_inner()),
        &["`xl/styles.xml` unpacks past the limit of 16 MiB"],
    );
}

#[test]
fn a_workbook_whose_cells_share_one_long_text_is_refused() {
    assert_refused(
        read(fixture("repeated.xlsx")),
        &["its cells hold more than the limit of 512 MiB"],
    );
}
