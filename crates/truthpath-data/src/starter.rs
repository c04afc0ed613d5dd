//! The built-in questions.

use crate::dataset::Dataset;
use crate::options::ReadOptions;

const TOPICS: [(&str, &str); 4] = [
    (
        "starter-geography",
        include_str!("../starter/geography.tsv"),
    ),
    ("starter-science", include_str!("../starter/science.tsv")),
    ("starter-history", include_str!("../starter/history.tsv")),
    ("starter-arts", include_str!("../starter/arts.tsv")),
];

/// Short factual questions that need no download, as the datasets `starter-geography`,
/// `starter-science`, `starter-history` and `starter-arts`. They are model-written.
pub fn starter() -> Vec<Dataset> {
    let options = ReadOptions {
        answer_separator: Some("|".into()),
        ..ReadOptions::default()
    };
    let read = |(name, text)| {
        Dataset::embedded(name, text, &options).expect("the built-in files are well formed")
    };
    TOPICS.into_iter().map(read).collect()
}
