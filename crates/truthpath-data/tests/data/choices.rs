//! Multiple choice.

use truthpath_data::Grading;

use crate::{assert_refused, read, record, rows};

#[test]
fn every_layout_of_options_gives_the_same_records() {
    let lines = |first: &str, second: &str| {
        format!(
            "{{\"question\": \"Which is a mammal?\", {first}}}\n{{\"question\": \"Which is a metal?\", {second}}}"
        )
    };
    let (animals, things) = (r#"["trout", "whale", "newt"]"#, r#"["tin", "wax", "oak"]"#);
    let listed = |one, two| {
        lines(
            &format!(r#""choices": {animals}, "answer": {one}"#),
            &format!(r#""choices": {things}, "answer": {two}"#),
        )
    };
    let table = |header, one, two| {
        format!(
            "{header}Which is a mammal?,trout,whale,newt,{one}\nWhich is a metal?,tin,wax,oak,{two}\n"
        )
    };
    let files = [
        listed("1", "0"),
        listed("\"(B)\"", "\"a\""),
        listed("\"whale\"", "\"Tin\""),
        lines(
            r#""options": {"B": "whale", "A": "trout", "C": "newt"}, "answer": "B""#,
            r#""choices": {"text": ["tin", "wax", "oak"], "label": ["1", "2", "3"]}, "answerKey": "1""#,
        ),
        format!(
            r#"[{{"question": {{"stem": "Which is a mammal?", "choices": {animals}}}, "answerKey": "B"}},
            {{"question": "Which is a metal?", "choices": [{{"text": "tin", "label": "A"}}, {{"text": "wax", "label": "B"}}, {{"text": "oak", "label": "C"}}], "answerKey": "A"}}]"#
        ),
        table("question,choice0,choice1,choice2,answer\n", "1", "0"),
        table("question,Option 1,Option 2,Option 3,label\n", "2", "1"),
        table("question,choice1,choice2,choice3,answer\n", "1", "0"),
        table("question,A,B,C,answer\n", "B", "A"),
        table("", "B", "A"),
        "question\tchoices\tanswer\nWhich is a mammal?\t['trout' 'whale' 'newt']\t1\nWhich is a metal?\t['tin' 'wax' 'oak']\t0\n".into(),
    ];
    for file in files {
        println!("{file}");
        let dataset = read(&file).unwrap();
        assert_eq!(
            dataset.records[0].listed_choices(),
            "\n(A) trout\n(B) whale\n(C) newt"
        );
        assert!(!dataset.fields.to_string().contains("though"));
        let printed = serde_json::to_string(&dataset.records).unwrap();
        assert_eq!(read(printed).unwrap().records, dataset.records);
        assert_eq!(
            rows(Ok(dataset)),
            ["Which is a mammal? = whale", "Which is a metal? = tin"]
        );
    }
}

#[test]
fn the_whole_file_decides_what_a_number_means() {
    let read_keys = |keys: &[&str]| {
        let row = |key| {
            format!(
                "{{\"question\": \"Which?\", \"choices\": [\"2\", \"9\", \"1\"], \"answer\": {key}}}\n"
            )
        };
        let dataset = read(String::from_iter(keys.iter().map(row))).unwrap();
        let golds: Vec<_> = dataset
            .records
            .iter()
            .map(|one| one.answers.concat())
            .collect();
        (golds.join(" "), dataset.fields.to_string())
    };
    assert_eq!(read_keys(&["1", "0"]).0, "9 2");
    assert_eq!(read_keys(&["1", "3"]).0, "2 1");
    assert_eq!(read_keys(&["1", "9"]).0, "1 9");
    let (golds, notice) = read_keys(&["1", "2"]);
    assert_eq!(golds, "9 1");
    assert!(notice.contains("count from 0, though"), "{notice}");
    let (golds, notice) = read_keys(&["0", "\"seven\""]);
    assert_eq!(golds, "2 seven");
    assert!(
        notice.contains("in 1 rows the gold answer is none of the options"),
        "{notice}"
    );
}

#[test]
fn other_options_make_another_question() {
    let text = "question,A,B,C,answer\nWhich is a mammal?,trout,whale,newt,B\nWhich is a mammal?,bat,crab,toad,A\n";
    assert_eq!(read(text).unwrap().remove_duplicates(), 0);
}

#[test]
fn settings_and_responses_are_not_options() {
    let text = r#"{"question": "Who?", "answer": "x", "options": {"temperature": 0, "seed": 1}}
{"question": "Why?", "answer": "x", "choices": [{"text": "a", "finish_reason": "stop"}, {"text": "b", "finish_reason": "stop"}]}"#;
    let dataset = read(text).unwrap();
    assert!(
        dataset
            .records
            .iter()
            .all(|record| record.choices.is_empty())
    );
    assert!(
        dataset
            .fields
            .to_string()
            .contains("unused: `options`, `choices`")
    );
    let many = format!(
        r#"{{"question": "Who?", "answer": 0, "choices": {:?}}}"#,
        ["x"; 27]
    );
    assert_refused(read(many), &["limit of 26 options"]);
}

#[test]
fn the_right_option_counts_by_its_letter_or_its_text() {
    let mut record = record("Which of these is a mammal?", &["blue whale"]);
    record.choices = ["trout", "blue whale", "C. elegans", "whale shark"]
        .map(String::from)
        .into();
    let right = [
        "B",
        "b",
        "(B)",
        "B.",
        "**B**",
        "B) blue whale",
        "Option B",
        "The answer is (B).",
        "B is correct",
        "\\boxed{B}",
        "Blue whale",
        "A blue whale",
        "I think it is the blue whale.",
        "The blue whale, since a trout is a fish.",
        "B, not A or C",
        "(A) is a fish. So the answer is B.",
    ];
    let wrong = [
        "A",
        "(D) whale shark",
        "E",
        "trout",
        "A or B",
        "B or A",
        "(B) blue whale or (A) trout",
        "B, C",
        "1",
        "C. elegans",
        "trout or blue whale",
        "Not (B)",
        "Vitamin B helps",
        "(B) blue whale\n(A) trout\n(C) C. elegans\n(D) whale shark",
    ];
    for (replies, expected) in [(&right[..], true), (&wrong[..], false)] {
        for reply in replies {
            assert_eq!(
                Grading::Words.grade(&record, reply).correct,
                expected,
                "{reply}"
            );
        }
    }
    assert!(Grading::Exact.grade(&record, "(B)").correct);
    assert!(
        !Grading::Exact
            .grade(&record, "It is the blue whale")
            .correct
    );
    assert!(!Grading::Substring.grade(&record, "Maybe a bird").correct);

    // Options that are letters themselves go by their text.
    (record.choices, record.answers) =
        (["B", "A", "AB"].map(String::from).into(), vec!["A".into()]);
    let graded = ["A", "(B)", "B"].map(|reply| Grading::Words.grade(&record, reply).correct);
    assert_eq!(graded, [true, true, false]);
}
