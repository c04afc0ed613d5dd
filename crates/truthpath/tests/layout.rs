//! The crate's folders form layers: each imports only those before it.

use std::fs;
use std::path::{Path, PathBuf};

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src");
/// `cli` comes last. It is a crate of its own, so the compiler keeps it to the public API.
const ORDER: [&str; 10] = [
    "base",
    "config",
    "store",
    "inference",
    "probing",
    "detector",
    "experiments",
    "report",
    "pipeline",
    "tools",
];

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
}

fn files_under(path: PathBuf) -> Vec<PathBuf> {
    if path.is_dir() {
        entries(&path).flat_map(files_under).collect()
    } else {
        vec![path]
    }
}

/// The lines of `file`, a path under `src`, that reach anything but an earlier folder or their own.
///
/// That includes `crate::Name` and `crate::{…}`, since the root re-exports from every folder. The unit
/// tests at the end of a file may use the whole crate.
fn violations(file: &str, source: &str) -> Vec<String> {
    let rank = |folder: &str| ORDER.iter().position(|known| *known == folder);
    let own = rank(file.split('/').next().unwrap()).unwrap();
    let depth = file.trim_end_matches("/mod.rs").split('/').count();
    let to_root = "super::".repeat(depth);
    let is_violation = |line: &&str| {
        let line = line.replace(&to_root, "crate::");
        line.split("crate::").skip(1).any(|path| {
            let folder = path.split([':', ';']).next().unwrap();
            rank(folder).is_none_or(|other| other > own)
        })
    };
    let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    code.lines()
        .filter(|line| !line.trim_start().starts_with("//"))
        .filter(is_violation)
        .map(|line| format!("{file}: {}", line.trim()))
        .collect()
}

#[test]
fn each_folder_imports_only_those_before_it() {
    let mut found = Vec::new();
    for folder in ORDER {
        for path in files_under(Path::new(SOURCE).join(folder)) {
            let file = path.strip_prefix(SOURCE).unwrap().to_str().unwrap();
            found.extend(violations(
                &file.replace('\\', "/"),
                &fs::read_to_string(&path).unwrap(),
            ));
        }
    }
    assert!(
        found.is_empty(),
        "write `crate::FOLDER::…`, with no folder later in {ORDER:?}:\n{}",
        found.join("\n")
    );
}

#[test]
fn an_import_against_the_order_is_found_however_it_is_written() {
    for (file, line, expected) in [
        ("store/rows.rs", "use crate::config::Study;", 0),
        ("store/rows.rs", "use super::table::Cell;", 0),
        ("store/rows.rs", "use crate::experiments::Run;", 1),
        ("store/rows.rs", "use crate::Summary;", 1),
        ("store/rows.rs", "use crate::{base, pipeline};", 1),
        ("store/rows.rs", "let x = crate::pipeline::run();", 1),
        ("store/rows.rs", "use super::super::report::Summary;", 1),
        ("store/mod.rs", "use super::report::Summary;", 1),
    ] {
        assert_eq!(violations(file, line).len(), expected, "{file}: {line}");
    }
}

#[test]
fn every_folder_is_in_the_order_and_few_files_lie_loose() {
    let (folders, files): (Vec<_>, Vec<_>) =
        entries(Path::new(SOURCE)).partition(|path| path.is_dir());
    assert!(files.len() <= 5, "{files:?}");
    for folder in folders {
        let name = folder.file_name().unwrap().to_str().unwrap();
        assert!(name == "cli" || ORDER.contains(&name), "{name}");
    }
}
