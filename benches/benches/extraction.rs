//! Questions a second on a real model: answering, capture and knockout.
//!
//! The model is `TRUTHPATH_MODEL`, by default SmolLM2-360M. The questions are TriviaQA's if
//! `TRUTHPATH_DATA_DIR` is set, and otherwise the starter set's.

use std::env;
use std::time::Duration;

use criterion::{Criterion, Throughput};
use truthpath::Study;
use truthpath::command::{BenchOptions, bench};

/// As many as `cargo xtask bench --compare` gives transformers.
const QUESTIONS: usize = 64;

fn extraction(criterion: &mut Criterion) {
    let mut study = Study::default();
    study.models = vec![env::var("TRUTHPATH_MODEL").unwrap_or("HuggingFaceTB/SmolLM2-360M".into())];
    study.data_dir = env::var_os("TRUTHPATH_DATA_DIR").map(Into::into);
    let data = study.data_dir.as_ref().map_or("starter", |_| "triviaqa");
    study.data = vec![data.into()];
    study.limit = Some(QUESTIONS);
    study.device = truthpath_benches::devices();

    let seconds = |_| {
        let found = bench(&study, &BenchOptions::default(), |_| {});
        found.expect("the model and the questions load").seconds
    };
    truthpath_benches::group(criterion, "extraction")
        .throughput(Throughput::Elements(QUESTIONS as u64))
        .bench_function(data, |bencher| {
            bencher.iter_custom(|runs| Duration::from_secs_f64((0..runs).map(seconds).sum()));
        });
}

fn main() {
    truthpath_benches::run(&[extraction]);
}
