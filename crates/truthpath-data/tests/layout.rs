//! The crate's modules form layers, so that reading is three steps which each know the one before.

use std::fs;
use std::path::{Path, PathBuf};

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src");
/// Each imports only those before it. So `rows` knows neither the options nor a record.
const ORDER: &str = "error dates words reasoning rows verdicts options fields record dataset texts \
    spans grading roles records read benchmark starter";

fn files_under(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries
            .flat_map(|it| files_under(it.unwrap().path()))
            .collect(),
        Err(_) => vec![path],
    }
}

/// The lines of a file that reach a later module, or the root, which re-exports from all.
fn violations(file: &str, source: &str) -> Vec<String> {
    let rank = |module: &str| ORDER.split(' ').position(|known| known == module);
    let own = rank(file.split(['/', '.']).next().unwrap()).expect(file);
    let to_root = "super::".repeat(file.trim_end_matches("/mod.rs").split('/').count());
    let is_violation = |line: &&str| {
        let line = line.replace(&to_root, "crate::");
        let mut paths = line.split("crate::").skip(1);
        paths.any(|path| rank(path.split([':', ';']).next().unwrap()).is_none_or(|it| it > own))
    };
    let code = source.lines().filter(|it| !it.trim().starts_with("//"));
    (code
        .filter(is_violation)
        .map(|line| format!("{file}: {line}")))
    .collect()
}

#[test]
fn each_module_imports_only_those_before_it() {
    for path in files_under(Path::new(SOURCE).into()) {
        let file = path.strip_prefix(SOURCE).unwrap().to_str().unwrap();
        if file != "lib.rs" {
            let source = fs::read_to_string(&path).unwrap();
            assert_eq!(violations(&file.replace('\\', "/"), &source), [""; 0]);
        }
    }
}

#[test]
fn a_step_that_looks_ahead_is_found() {
    for (file, line, expected) in [
        ("records/marks.rs", "use crate::roles::Layout;", 0),
        ("roles/search.rs", "use crate::records::Records;", 1),
        ("rows/csv.rs", "use crate::options::Role;", 1),
        ("rows/csv.rs", "use crate::Record;", 1),
        ("rows/mod.rs", "use super::roles::Layout;", 1),
    ] {
        assert_eq!(violations(file, line).len(), expected, "{file}: {line}");
    }
}
