//! Reading question files, and writing and checking a run folder.

use std::fs;

use criterion::{BatchSize, Criterion, Throughput};
use tempfile::TempDir;
use truthpath::{RunOptions, Study};
use truthpath_benches::group;
use truthpath_data::{Dataset, ReadOptions};

const ROWS: usize = 100_000;
/// It computes next to nothing, which leaves the store's own time.
const TINY_MODEL: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../crates/truthpath-model/tests/fixtures/llama"
);

fn folder() -> TempDir {
    tempfile::tempdir().expect("a temporary folder")
}

fn dataset(criterion: &mut Criterion) {
    let rows = |row: fn(usize) -> String, separator| {
        (0..ROWS).map(row).collect::<Vec<_>>().join(separator)
    };
    let cells = |n| format!("Which tower was built in {n}?,\"['Tower {n}', 'the {n}th']\"");
    let object =
        |n| format!(r#"{{"question": "Which tower was built in {n}?", "answers": ["Tower {n}"]}}"#);
    let files = [
        ("csv", format!("question,answers\n{}", rows(cells, "\n"))),
        ("jsonl", rows(object, "\n")),
        ("json", format!("[{}]", rows(object, ","))),
    ];

    let (folder, mut group) = (folder(), group(criterion, "dataset"));
    group.throughput(Throughput::Elements(ROWS as u64));
    for (format, text) in files {
        let path = folder.path().join("questions").with_extension(format);
        fs::write(&path, text).expect("the file is written");
        group.bench_function(format, |bencher| {
            bencher.iter(|| Dataset::read(&path, &ReadOptions::default()).expect("it reads"));
        });
    }
}

fn store(criterion: &mut Criterion) {
    let extract_into = |folder: &TempDir| {
        let mut study = Study::default();
        study.models = vec![TINY_MODEL.into()];
        study.data = vec!["starter".into()];
        study.limit = Some(256);
        study.max_new_tokens = Some(2);
        study.out = Some(folder.path().join("run"));
        study.device = truthpath_benches::devices();
        let whole = "0/1".parse().expect("a shard");
        truthpath::run_shard(&study, whole, &RunOptions::default(), |_| {}).expect("it runs");
    };
    let mut group = group(criterion, "store");
    group.throughput(Throughput::Elements(4 * 256));
    group.bench_function("write", |bencher| {
        let write = |folder: &mut TempDir| extract_into(folder);
        bencher.iter_batched_ref(folder, write, BatchSize::PerIteration);
    });
    group.bench_function("verify", |bencher| {
        let finished = folder();
        extract_into(&finished);
        bencher.iter(|| extract_into(&finished));
    });
}

fn main() {
    truthpath_benches::run(&[dataset, store]);
}
