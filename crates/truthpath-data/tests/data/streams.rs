//! Rows for scoring, from files and from pipes.

use std::io::Write;
use std::path::Path;

use truthpath_data::{ReadOptions, Result, read_each};

use crate::{gzip, utf16};

/// Each row as `id question = reply`, or as `id ! cause`.
fn lines(path: &Path, mut on_line: impl FnMut()) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    read_each(path, &ReadOptions::default(), |row, _| {
        lines.push(match row {
            Ok(one) => format!(
                "{} {} = {}",
                one.id,
                one.question,
                one.reply.unwrap_or("?".into())
            ),
            Err(bad) => format!("{} ! {}", bad.id, bad.cause),
        });
        on_line();
        Ok(())
    })?;
    Ok(lines)
}

#[cfg(unix)]
fn pipe() -> (std::path::PathBuf, std::io::PipeReader, std::io::PipeWriter) {
    let (reader, writer) = std::io::pipe().unwrap();
    let path = format!("/dev/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&reader));
    (path.into(), reader, writer)
}

/// Writes each piece only when the rows of the one before have been handed over.
#[cfg(unix)]
fn in_turns(pieces: &[&[u8]]) -> Result<Vec<String>> {
    let (path, _reader, writer) = pipe();
    let (mut writer, mut pieces) = (Some(writer), pieces.iter());
    let mut write_next = move || match pieces.next() {
        Some(piece) => writer.as_ref().unwrap().write_all(piece).unwrap(),
        None => drop(writer.take()),
    };
    write_next();
    lines(&path, write_next)
}

/// What a file gives, which a pipe must give too.
#[track_caller]
fn scored(bytes: impl AsRef<[u8]>) -> Vec<String> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes.as_ref()).unwrap();
    let found = lines(file.path(), || {}).unwrap();
    #[cfg(unix)]
    {
        let (path, _reader, mut writer) = pipe();
        writer.write_all(bytes.as_ref()).unwrap();
        drop(writer);
        assert_eq!(lines(&path, || {}).unwrap(), found);
    }
    found
}

#[test]
fn every_format_is_scored_from_a_file_and_from_a_pipe() {
    let line = "{\"question\": \"Who wrote Thérèse?\", \"reply\": \"Zola\"}\n";
    let table = "question,reply\nWho wrote Thérèse?,Zola\n";
    let files: [Vec<u8>; 10] = [
        line.into(),
        line.replace(", ", ",\n  ")
            .replace('{', "{\n  ")
            .replace('}', "\n}")
            .into(),
        format!("{{\"data\": [{}]}}\n", line.trim()).into(),
        b"{\"question\": [\"Who wrote Th\\u00e9r\\u00e8se?\"], \"reply\": [\"Zola\"]}\n".into(),
        encoding_rs::WINDOWS_1252.encode(line).0.into(),
        utf16(&format!("\u{feff}{line}"), u16::to_le_bytes),
        table.into(),
        format!("Our résumé of replies\n\n{table}").into(),
        table.replace("question,reply", "prompt,completion").into(),
        gzip(table),
    ];
    for bytes in files {
        assert_eq!(
            scored(&bytes),
            ["1 Who wrote Thérèse? = Zola"],
            "{}",
            bytes.escape_ascii()
        );
    }
    assert_eq!(scored(include_bytes!("../fixtures/lists.parquet")).len(), 3);
    assert_eq!(scored(include_bytes!("../fixtures/titled.xlsx")).len(), 3);
    assert_eq!(scored(""), [""; 0]);
}

#[test]
fn a_comma_in_a_bare_question_is_punctuation() {
    let lists = [
        "Who is the mayor of Paris, Texas\nWhat river flows through Cairo, Egypt\n",
        "who wrote dune\nwhat is the population of lima, peru\nwhen did it end\n",
    ];
    for list in lists {
        let whole = (1..)
            .zip(list.lines())
            .map(|(number, line)| format!("{number} {line} = ?"));
        let whole: Vec<_> = whole.collect();
        assert_eq!(scored(list), whole);
        assert_eq!(
            scored(utf16(
                &format!("\u{feff}{}", list.replace('\n', "\r\n")),
                u16::to_le_bytes
            )),
            whole
        );
    }
}

#[test]
fn only_what_is_scored_can_spoil_a_row_and_a_bad_row_keeps_its_id() {
    let table = "id,question,reply,correct,popularity,answer\nx7,Who?,Zola,partly,high,['a\nx8,,Eco\nx9,Why?,\nx10,a,b,c,d,e,f\n";
    let found = scored(table);
    assert_eq!(
        found[..3],
        ["x7 Who? = Zola", "x8 ! the question is empty", "x9 Why? = "]
    );
    assert!(found[3].starts_with("x10 ! 7 cells"), "{found:?}");
}

#[cfg(unix)]
#[test]
fn a_line_is_handed_over_before_the_next_is_written() {
    let pieces: [&[u8]; 5] = [
        b"{\"id\": \"a\", \"question\": \"Who?\", \"reply\": \"Zola\"}\n",
        "Où est Paris,Texas\n".as_bytes(),
        b"\n{\"id\": \"b\", \"query\": \"Who?\", \"prompt\": \"Why?\"}\n",
        b"{\"id\": \"c\", \"quest\": \"Who?\"}\n",
        b"{\"question\": \"Who\n",
    ];
    let expected = [
        "a Who? = Zola",
        " Où est Paris,Texas = ?",
        "b ! the question could be",
        "c ! no question field",
        " ! not valid JSON",
    ];
    // Each may also be the first, which decides the format.
    for first in 0..pieces.len() {
        let found = in_turns(&pieces[first..]).unwrap();
        assert_eq!(found.len(), pieces.len() - first);
        for (found, expected) in found.iter().zip(&expected[first..]) {
            assert!(found.contains(expected), "{found}");
        }
    }
    let late_header = in_turns(&[b"Our replies\n", b"question,reply\n"]).unwrap_err();
    assert!(
        late_header
            .to_string()
            .contains("line 2 is a table's header")
    );
}
