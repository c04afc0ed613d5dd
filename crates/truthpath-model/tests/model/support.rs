use std::fs;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde_json::Value;
use tempfile::TempDir;
use truthpath_model::{Checkpoint, Hub, PromptStyle, Prompter, Result};

pub const TOKENIZERS: [&str; 4] = ["llama", "mistral", "qwen2", "qwen3"];

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/fixtures")
        .join(name)
}

pub fn json<T: DeserializeOwned>(path: &Path) -> T {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

pub fn expected<T: DeserializeOwned>(name: &str) -> Vec<T> {
    let cases: Vec<T> = json(&fixture(&format!("../expected/{name}.json")));
    assert!(!cases.is_empty());
    cases
}

pub fn offline_hub() -> Hub {
    Hub::from_vars(|name| match name {
        "HF_HUB_OFFLINE" => Some("1".into()),
        "HF_HOME" => Some(format!("{}/empty-hub", env!("CARGO_TARGET_TMPDIR"))),
        _ => None,
    })
}

pub fn open(folder: &Path) -> Result<Checkpoint> {
    Checkpoint::open(folder, &offline_hub())
}

pub fn prompter(name: &str, style: &str) -> Prompter {
    let style = PromptStyle::parse(style).unwrap();
    Prompter::new(&open(&fixture(name)).unwrap(), &style).unwrap()
}

/// Overwrites the top-level fields of `json` with those of `changes`.
pub fn merged(mut json: Value, changes: Value) -> Value {
    let changes = changes.as_object().unwrap().clone();
    json.as_object_mut().unwrap().extend(changes);
    json
}

/// A copy of a tiny checkpoint that a test may change.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn of(name: &str) -> Self {
        let copy = Self(TempDir::new().unwrap());
        for file in fs::read_dir(fixture(name)).unwrap() {
            let file = file.unwrap();
            fs::copy(file.path(), copy.0.path().join(file.file_name())).unwrap();
        }
        copy
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    pub fn write(&self, file: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(file), content).unwrap();
    }

    pub fn remove(&self, file: &str) {
        fs::remove_file(self.path(file)).unwrap();
    }

    pub fn set(&self, file: &str, changes: Value) {
        self.write(file, merged(json(&self.path(file)), changes).to_string());
    }

    pub fn open(&self) -> Result<Checkpoint> {
        open(self.0.path())
    }

    pub fn prompter(&self, style: &PromptStyle) -> Result<Prompter> {
        Prompter::new(&self.open()?, style)
    }
}

/// Requires an error of one line that holds all these words, and returns it.
#[track_caller]
pub fn refused<T>(result: Result<T>, words: &[&str]) -> String {
    let Err(error) = result else {
        panic!("accepted, but expected an error with {words:?}");
    };
    let message = error.to_string();
    assert!(!message.contains(char::is_control), "{message:?}");
    for word in words {
        assert!(message.contains(word), "no {word:?} in {message:?}");
    }
    message
}

#[track_caller]
pub fn assert_close(actual: &[f32], expected: &[f32]) {
    assert_eq!(actual.len(), expected.len());
    for (actual, expected) in actual.iter().zip(expected) {
        assert!(
            (actual / expected - 1.0).abs() < 1e-6,
            "{actual} is not {expected}"
        );
    }
}

pub fn seeded() -> proptest::test_runner::TestRunner {
    proptest::test_runner::TestRunner::new(proptest::test_runner::Config {
        cases: 200,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })
}
