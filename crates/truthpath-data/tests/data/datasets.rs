//! Duplicates, samples, groups, the benchmarks' files and the starter set.

use std::collections::HashSet;

use truthpath_data::{
    Benchmark, Dataset, Grading, ReadOptions, Record, SpanSource, fold_groups, question_spans,
    starter,
};

use crate::{record, rows};

#[test]
fn equal_questions_merge_their_answers() {
    let records = vec![
        record("Who wrote Emma?", &["Jane Austen"]),
        record("What is 2+2?", &["4"]),
        record("who  wrote emma", &["Austen", "Jane Austen"]),
        record("What is 2-2?", &["0"]),
    ];
    let mut dataset = Dataset::new("quiz", records);
    dataset.records[3].id = "1-2".into();
    assert_eq!(dataset.remove_duplicates(), 1);
    let ids: Vec<_> = dataset.records.iter().map(|record| &record.id).collect();
    assert_eq!(ids, ["1", "1-3", "1-2"]);
    assert_eq!(
        rows(Ok(dataset)),
        [
            "Who wrote Emma? = Jane Austen | Austen",
            "What is 2+2? = 4",
            "What is 2-2? = 0"
        ]
    );
}

#[test]
fn different_replies_to_one_question_all_stay() {
    let replied = |reply: &str| {
        let mut record = record("Who wrote Emma?", &["Austen"]);
        record.reply = Some(reply.into());
        record
    };
    let mut dataset = Dataset::new("quiz", ["Austen", "Eliot", "Austen"].map(replied).into());
    assert_eq!(dataset.remove_duplicates(), 1);
    assert_eq!(fold_groups(&dataset.records), [0, 0]);
}

/// The expected order is Python's:
/// `sorted(range(20), key=lambda n: sha256(seed.to_bytes(8, "little") + f"question {n}".encode()).digest())`
#[test]
fn a_sample_depends_only_on_the_seed_and_the_questions() {
    let sample = |order: &mut dyn Iterator<Item = usize>, limit, seed| {
        let records =
            order.map(|n| Record::new(n.to_string(), format!("Question {n}?"), Vec::new()));
        let mut dataset = Dataset::new("quiz", records.collect());
        dataset.sample(limit, seed);
        dataset
            .records
            .iter()
            .map(|record| record.id.parse().unwrap())
            .collect::<Vec<usize>>()
    };
    assert_eq!(sample(&mut (0..20), 6, 0), [17, 2, 0, 15, 6, 5]);
    assert_eq!(sample(&mut (0..20).rev(), 6, 7), [19, 18, 3, 14, 16, 4]);
    assert_eq!(sample(&mut (0..20), 99, 0)[..6], sample(&mut (0..20), 6, 0));
}

#[test]
fn groups_join_through_questions_and_subjects() {
    let about = |(question, subject): (&str, &str)| {
        let mut record = record(question, &[]);
        record.subject = (!subject.is_empty()).then(|| subject.into());
        record
    };
    let records = [
        ("A?", "x"),
        ("B?", "y"),
        ("C?", ""),
        ("D?", ""),
        ("b", "X"),
        ("x", "z"),
    ]
    .map(about);
    assert_eq!(fold_groups(&records), [0, 0, 1, 2, 0, 3]);
}

#[test]
fn benchmarks_are_found_under_their_usual_names() {
    let folder = tempfile::tempdir().unwrap();
    let dir = folder.path();
    let write = |name: &str| {
        std::fs::create_dir_all(dir.join(name).parent().unwrap()).unwrap();
        std::fs::write(dir.join(name), "question,answer\nA?,a\n").unwrap();
    };
    write("NQ-open.train.jsonl");
    assert!(
        Benchmark::Nq
            .find_in(dir)
            .unwrap_err()
            .to_string()
            .contains("nq.jsonl")
    );

    let names = [
        "PopQA/test.tsv",
        "trivia_qa.jsonl.gz",
        "hotpot_dev_distractor_v1.json",
        "NQ-open.dev.jsonl",
    ];
    names.into_iter().for_each(write);
    for (benchmark, name) in Benchmark::ALL.iter().copied().zip(names) {
        let path = benchmark.find_in(dir).unwrap();
        assert_eq!(path, dir.join(name));
        let dataset = benchmark.read(path, &ReadOptions::default()).unwrap();
        assert_eq!(Benchmark::from_name(&dataset.name), Some(benchmark));
    }
    write("triviaqa.csv");
    assert!(
        Benchmark::TriviaQa
            .find_in(dir)
            .unwrap_err()
            .to_string()
            .contains("`triviaqa.csv`")
    );
}

#[test]
fn the_starter_set_is_sound() {
    let topics = starter();
    let names: Vec<_> = topics.iter().map(|topic| &topic.name).collect();
    assert_eq!(
        names,
        [
            "starter-geography",
            "starter-science",
            "starter-history",
            "starter-arts"
        ]
    );
    let mut all = Dataset::new(
        "starter",
        topics.into_iter().flat_map(|topic| topic.records).collect(),
    );
    assert!(all.records.len() >= 1000);
    assert_eq!(
        all.records
            .iter()
            .map(|record| &record.id)
            .collect::<HashSet<_>>()
            .len(),
        all.records.len()
    );
    assert_eq!(all.remove_duplicates(), 0);
    for record in &all.records {
        assert!(
            record.subject.is_some() && record.property.is_some(),
            "{record:?}"
        );
        assert_eq!(
            question_spans(record).source,
            SpanSource::Data,
            "{record:?}"
        );
        assert!(
            !Grading::Words.grade(record, &record.question).correct,
            "{record:?}"
        );
        for answer in &record.answers {
            assert!(
                Grading::Words.grade(record, answer).correct,
                "{answer} for {record:?}"
            );
        }
    }
}
