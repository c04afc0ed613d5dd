//! Seeded property tests of the reader, the grader and the spans.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::json;
use truthpath_data::{Error, Grading, answer_span, question_spans};
use unicode_normalization::UnicodeNormalization;

use crate::{gzip, read, read_with, record, utf16};

/// Text glued from pieces that trouble parsers and word splitting.
fn glued(pieces: &'static str, count: std::ops::Range<usize>) -> impl Strategy<Value = String> {
    vec(select(pieces.split('~').collect::<Vec<_>>()), count).prop_map(|pieces| pieces.concat())
}

fn cell() -> impl Strategy<Value = String> {
    glued("a~Z~7~ ~,~;~|~\t~\n~\"~'~\\~[~]~{~}~é~北~😀~#~=", 0..8)
        .prop_map(|inside| format!("x{inside}?"))
}

fn prose() -> impl Strategy<Value = String> {
    glued(
        " ~ ~ ~\n~.~,~?~:~'s~-~(~)~&~+~%~is~the~of~or~by~A~Lima~Peru~İ~ß~ﬃ~\u{301}~北~は~パ~ั~😀~1~000~yes",
        0..16,
    )
}

fn claims() -> impl Strategy<Value = String> {
    glued(
        " ~ ~ ~ ~.~,~-~−~/~=~$~(~)~{~####~0~7~12~1969~th~ July ~ of ~ million~twenty~ one~ not ~ or ~Sure!~Answer:~no wait ~Ann~Lée~北",
        0..10,
    )
}

fn name() -> impl Strategy<Value = String> {
    vec(
        select(vec![
            "Émile",
            "Zoë",
            "Núñez",
            "Ødegård",
            "Москва",
            "서울",
            "東京",
            "1949",
            "O'Neil",
        ]),
        1..4,
    )
    .prop_map(|words| words.join(" "))
}

fn python_list(answers: &[String], separator: &str) -> String {
    let repr = |text: &String| {
        format!(
            "'{}'",
            text.replace('\\', "\\\\")
                .replace('\'', "\\'")
                .replace('\n', "\\n")
        )
    };
    format!(
        "[{}]",
        answers.iter().map(repr).collect::<Vec<_>>().join(separator)
    )
}

/// The rows as the `csv` and `serde_json` crates write them.
fn write(rows: &[(String, Vec<String>)], format: usize, list_style: usize) -> String {
    let objects: Vec<_> = rows
        .iter()
        .map(|(question, answers)| json!({"question": question, "answers": answers}))
        .collect();
    match format {
        0 => objects.iter().map(|object| format!("{object}\n")).collect(),
        1 => json!(objects).to_string(),
        2 => format!("{:#}", json!({"version": 1, "data": objects})),
        _ => {
            let mut writer = csv::WriterBuilder::new()
                .delimiter(b",;\t"[format - 3])
                .from_writer(Vec::new());
            writer.write_record(["question", "answers"]).unwrap();
            for (question, answers) in rows {
                let lists = [
                    json!(answers).to_string(),
                    python_list(answers, ", "),
                    python_list(answers, "\n "),
                ];
                writer.write_record([question, &lists[list_style]]).unwrap();
            }
            String::from_utf8(writer.into_inner().unwrap()).unwrap()
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 512, rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn what_is_written_is_read(
        rows in vec((cell(), proptest::collection::btree_set(cell(), 1..4).prop_map(Vec::from_iter)), 1..5),
        format in 0..6usize,
        list_style in 0..3usize,
        line_end in select(vec!["\n", "\r\n", "\r"]),
        saving in 0..3,
    ) {
        let text = write(&rows, format, list_style).replace('\n', line_end);
        let bytes = match saving {
            0 => text.into_bytes(),
            1 => utf16(&format!("\u{feff}{text}"), u16::to_be_bytes),
            _ => gzip(text),
        };
        let dataset = read(bytes);
        // With as many tabs on each line, a quoted cell cannot be told from rows with stray quotes.
        let undecidable = |error: &Error| error.to_string().contains("look like whole rows");
        prop_assume!(format != 5 || !dataset.as_ref().is_err_and(undecidable));
        let found: Vec<_> = dataset?.records.into_iter().map(|record| (record.question, record.answers)).collect();
        prop_assert_eq!(found, rows);
    }

    #[test]
    fn any_text_gives_whole_records_or_a_one_line_message(
        text in glued("question~answer~Who is it?~,~\t~\n~\"~'~[~]~{~}~:~\"question\":~\"answer\":~\"x\"~1~\u{1b}", 0..24),
    ) {
        match read_with(text, |options| options.skip_bad_rows = true) {
            Ok(dataset) => prop_assert!(dataset.records.iter().all(|record| !record.question.is_empty() && !record.answers.is_empty())),
            Err(error) => prop_assert!(!error.to_string().contains(char::is_control)),
        }
    }

    #[test]
    fn an_alias_is_found_however_it_is_typed(alias in name(), frame in select(vec!["X", " X.", "It was X, I think", "“X”", "\nthe X"])) {
        let record = record("Who did it?", &[&alias]);
        for typed in [alias.to_uppercase(), alias.to_lowercase(), alias.nfd().collect(), alias.replace(' ', "\u{a0}")] {
            prop_assert!(Grading::Words.grade(&record, &frame.replace('X', &typed)).correct, "{typed}");
        }
    }

    #[test]
    fn an_alias_is_not_found_inside_a_longer_word(alias in "[b-z]{1,6}", extra in "[b-z]{1,3}") {
        let record = record("?", &[&alias]);
        for reply in [format!("{alias}{extra}"), format!("{extra}{alias}")] {
            prop_assert!(!Grading::Words.grade(&record, &reply).correct);
            prop_assert!(Grading::Substring.grade(&record, &reply).correct);
        }
    }

    #[test]
    fn more_aliases_never_turn_a_reply_wrong(question in prose(), alias in prose(), other in prose(), tail in prose()) {
        let reply = format!("{alias} {tail}");
        let correct = |aliases: &[&str]| Grading::Words.grade(&record(&question, aliases), &reply).correct;
        prop_assert_eq!(correct(&[&other, &alias]), correct(&[&alias]) || correct(&[&other]));
    }

    #[test]
    fn overlap_passes_whatever_words_does(question in prose(), alias in claims(), reply in claims()) {
        let (record, reply) = (record(&question, &[&alias]), format!("{reply} {alias}"));
        let [words, overlap] = [Grading::Words, Grading::Overlap].map(|rule| rule.grade(&record, &reply).correct);
        prop_assert!(overlap || !words);
    }

    #[test]
    fn spans_are_whole_characters_in_order(question in prose(), subject in proptest::option::of(prose()), reply in prose()) {
        let mut record = record(&question, &[]);
        record.subject = subject;
        let spans = question_spans(&record).spans;
        prop_assert_eq!(spans.is_empty(), question.trim().is_empty());
        prop_assert!(spans.iter().all(|span| question.get(span.clone()).is_some_and(|text| !text.is_empty())));
        prop_assert!(spans.windows(2).all(|pair| pair[0].end <= pair[1].start));

        let answer = answer_span(&question, &reply).map(|span| &reply[span]);
        prop_assert_eq!(answer.is_none(), reply.trim().is_empty());
        prop_assert!(answer.is_none_or(|text| !text.is_empty() && text == text.trim() && !text.contains('\n')));
    }

    #[test]
    fn spans_land_on_the_subject_and_the_answer(subject in name(), answer in "[A-Z][b-z]{7} İ[b-z]{3}", space in "[ \n]{0,3}") {
        let mut record = record(&format!("Who is the father of {subject}?"), &[]);
        (record.subject, record.property) = (Some(subject.to_uppercase()), Some("father".into()));
        let texts: Vec<_> = question_spans(&record).spans.into_iter().map(|span| &record.question[span]).collect();
        prop_assert_eq!(texts, ["father", &subject]);

        for reply in [format!("{space}{answer}"), format!("{space}The father of {subject} is {answer}. More")] {
            prop_assert_eq!(&reply[answer_span(&record.question, &reply).unwrap()], &answer);
        }
    }
}
