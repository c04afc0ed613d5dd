//! The crate's folders import each other in one direction.

use std::fs;

/// Each with the names by which the others would reach it.
const ORDER: [(&str, &[&str]); 6] = [
    ("hub", &[]),
    ("config", &["Config"]),
    ("weights", &["Weights", "Tensor"]),
    ("tokenizer", &["Tokenizer", "Text"]),
    ("checkpoint", &["Checkpoint"]),
    ("prompt", &["Prompter", "PromptStyle", "Query"]),
];

#[test]
fn each_folder_imports_only_those_before_it() {
    for (rank, (folder, _)) in ORDER.iter().enumerate() {
        let later = ORDER[rank + 1..].iter();
        let later = Vec::from_iter(later.flat_map(|(folder, names)| names.iter().chain([folder])));
        for file in fs::read_dir(format!("{}/src/{folder}", env!("CARGO_MANIFEST_DIR"))).unwrap() {
            let path = file.unwrap().path();
            let source = fs::read_to_string(&path).unwrap();
            for line in source
                .lines()
                .filter(|line| line.starts_with("use crate::"))
            {
                let mut names = line.split(|c: char| !c.is_alphanumeric());
                assert!(
                    !names.any(|name| later.contains(&&name)),
                    "{}: {line}",
                    path.display()
                );
            }
        }
    }
}
