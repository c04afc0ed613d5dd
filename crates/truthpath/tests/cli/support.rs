use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use parquet::column::writer::ColumnWriter;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::writer::SerializedFileWriter;
use parquet::record::Field;
use safetensors::SafeTensors;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_truthpath");
pub const FIXTURES: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../truthpath-model/tests/fixtures"
);
pub const LAYERS: usize = 3;
pub const WIDTH: usize = 40;
pub const QUESTIONS: usize = 120;
/// The usual study, in 15 chunks.
pub const STUDY: &str = "run --model llama --data quiz.jsonl --chunk-size 8";

/// Random weights know nothing, so half of the gold answers are the model's own replies.
static QUIZ: LazyLock<Vec<Value>> = LazyLock::new(|| {
    let things = [
        "river", "painter", "tower", "island", "song", "bridge", "poet", "engine",
    ];
    let verbs = ["named", "found", "built", "sold", "lost"];
    let question = |i: usize| {
        format!(
            "Which {} was {} in {}?",
            things[i % 8],
            verbs[i % 5],
            1800 + i
        )
    };
    let unanswerable: Vec<_> = (0..QUESTIONS)
        .map(|i| json!({"question": question(i), "answers": ["Zzyzx"]}))
        .collect();
    let desk = Desk::bare();
    desk.write_lines("quiz.jsonl", &unanswerable);
    desk.ok(&format!("{STUDY} --out run"));
    let rows = desk.parquet("run/tables/questions.parquet");
    let known = |(i, row): (usize, &Value)| {
        let reply = row["reply"]
            .as_str()
            .filter(|reply| i % 2 == 0 && !reply.is_empty());
        json!({"id": format!("q{i}"), "question": row["question"], "answers": [reply.unwrap_or("Zzyzx")]})
    };
    rows.iter().enumerate().map(known).collect()
});

/// The tables of [`STUDY`], run once without interruption.
pub static TABLES: LazyLock<Files> = LazyLock::new(|| {
    let desk = Desk::new();
    desk.ok(&format!("{STUDY} --out run"));
    desk.files("run/tables")
});

pub type Files = BTreeMap<PathBuf, Vec<u8>>;

/// A working directory with the model in `llama`, an empty model cache and no hub.
pub struct Desk(TempDir);

impl Desk {
    /// Without the model.
    pub fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn bare() -> Self {
        let desk = Self::empty();
        desk.add_model("llama", "llama");
        desk
    }

    /// With `quiz.jsonl`.
    pub fn new() -> Self {
        let desk = Self::bare();
        desk.write_lines("quiz.jsonl", &QUIZ);
        desk
    }

    pub fn quiz(&self) -> &'static [Value] {
        &QUIZ
    }

    pub fn add_model(&self, fixture: &str, name: &str) {
        for file in fs::read_dir(Path::new(FIXTURES).join(fixture))
            .unwrap()
            .flatten()
        {
            self.write(
                Path::new(name).join(file.file_name()),
                fs::read(file.path()).unwrap(),
            );
        }
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn write_lines(&self, name: &str, lines: &[Value]) {
        self.write(
            name,
            lines
                .iter()
                .map(|line| format!("{line}\n"))
                .collect::<String>(),
        );
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    pub fn edit_json(&self, name: &str, edit: impl FnOnce(&mut Value)) {
        let mut value = self.json(name);
        edit(&mut value);
        self.write(name, value.to_string());
    }

    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.0.path())
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap());
        command
            .env("HF_HOME", self.path("hf"))
            .env("HF_HUB_OFFLINE", "1");
        command
    }

    /// `line` is split at spaces.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.program(BINARY);
        command.args(line.split_whitespace());
        command
    }

    pub fn spawn(&self, line: &str) -> Child {
        self.command(line)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> Said {
        ended(0, self.command(line).output().unwrap())
    }

    /// Returns standard error.
    #[track_caller]
    pub fn fails(&self, code: i32, line: &str) -> String {
        ended(code, self.command(line).output().unwrap()).err
    }

    /// Every file under a folder that is not hidden.
    pub fn files(&self, folder: impl AsRef<Path>) -> Files {
        let mut files = Files::new();
        for entry in fs::read_dir(self.path(folder))
            .into_iter()
            .flatten()
            .flatten()
        {
            let name = PathBuf::from(entry.file_name());
            if name.to_string_lossy().starts_with('.') {
                continue;
            } else if entry.path().is_dir() {
                files.extend(
                    self.files(entry.path())
                        .into_iter()
                        .map(|(path, bytes)| (name.join(path), bytes)),
                );
            } else {
                files.insert(name, fs::read(entry.path()).unwrap());
            }
        }
        files
    }

    /// A seal holds the time that its folder took, so an equal seal means that nothing was redone.
    pub fn seals(&self, folder: &str) -> Files {
        self.files(folder)
            .into_iter()
            .filter(|(path, _)| path.ends_with("seal.json"))
            .collect()
    }

    #[track_caller]
    pub fn assert_usual_tables(&self, run: &str) {
        let tables = self.files(format!("{run}/tables"));
        assert!(tables.keys().eq(TABLES.keys()), "{:?}", tables.keys());
        for (name, bytes) in &tables {
            assert!(*bytes == TABLES[name], "{} differs", name.display());
        }
    }

    pub fn parquet(&self, name: &str) -> Vec<Value> {
        fn value(field: &Field) -> Value {
            match field {
                Field::Null => Value::Null,
                Field::Str(text) => json!(text),
                Field::Double(number) => json!(number),
                Field::ListInternal(list) => list.elements().iter().map(value).collect(),
                whole_or_bool => serde_json::from_str(&whole_or_bool.to_string()).unwrap(),
            }
        }
        let reader = SerializedFileReader::new(File::open(self.path(name)).unwrap()).unwrap();
        let rows = reader.into_iter().map(Result::unwrap);
        rows.map(|row| {
            row.get_column_iter()
                .map(|(name, field)| (name.clone(), value(field)))
                .collect()
        })
        .collect()
    }

    pub fn tensor(&self, file: &str, name: &str) -> (Vec<usize>, Vec<f32>) {
        let bytes = fs::read(self.path(file)).unwrap();
        let tensor = SafeTensors::deserialize(&bytes)
            .unwrap()
            .tensor(name)
            .unwrap();
        let values = tensor
            .data()
            .as_chunks()
            .0
            .iter()
            .map(|&bytes| f32::from_le_bytes(bytes));
        (tensor.shape().to_vec(), values.collect())
    }

    /// Rewrites one tensor of a sealed folder's file, and mends the seal.
    pub fn plant(&self, folder: &str, file: &str, name: &str, values: &[f32]) {
        let path = format!("{folder}/{file}");
        let mut bytes = fs::read(self.path(&path)).unwrap();
        let (header, tensors) = SafeTensors::read_metadata(&bytes).unwrap();
        let (start, end) = tensors.info(name).unwrap().data_offsets;
        let values: Vec<_> = values
            .iter()
            .flat_map(|value| value.to_le_bytes())
            .collect();
        bytes[8 + header..][start..end].copy_from_slice(&values);
        self.write_sealed(folder, file, bytes);
    }

    /// Edits each row of a sealed folder's table, which has no lists, and mends the seal.
    pub fn edit_table(&self, folder: &str, file: &str, edit: impl FnMut(&mut Value)) {
        let path = format!("{folder}/{file}");
        let mut rows = self.parquet(&path);
        rows.iter_mut().for_each(edit);
        let reader = SerializedFileReader::new(File::open(self.path(path)).unwrap()).unwrap();
        let schema = reader.metadata().file_metadata().schema_descr();
        let root = schema.root_schema_ptr();
        let mut writer = SerializedFileWriter::new(Vec::new(), root, Default::default()).unwrap();
        let mut group = writer.next_row_group().unwrap();
        for column in schema.columns() {
            let cells = || rows.iter().map(|row| &row[column.name()]);
            let present = Vec::from_iter(cells().map(|cell| i16::from(!cell.is_null())));
            let mut out = group.next_column().unwrap().unwrap();
            macro_rules! write_as {
                ($out:ident, $read:expr) => {{
                    let values = Vec::from_iter(cells().filter_map($read));
                    $out.write_batch(&values, Some(&present), None).unwrap()
                }};
            }
            match out.untyped() {
                ColumnWriter::BoolColumnWriter(out) => write_as!(out, Value::as_bool),
                ColumnWriter::Int64ColumnWriter(out) => write_as!(out, Value::as_i64),
                ColumnWriter::DoubleColumnWriter(out) => write_as!(out, Value::as_f64),
                ColumnWriter::ByteArrayColumnWriter(out) => {
                    write_as!(out, |cell| cell.as_str().map(Into::into))
                }
                _ => panic!("{} has another type", column.name()),
            };
            out.close().unwrap();
        }
        group.close().unwrap();
        self.write_sealed(folder, file, writer.into_inner().unwrap());
    }

    fn write_sealed(&self, folder: &str, file: &str, bytes: Vec<u8>) {
        self.edit_json(&format!("{folder}/seal.json"), |seal| {
            seal["files"][file] = format!("{:08x}", crc32fast::hash(&bytes)).into()
        });
        self.write(format!("{folder}/{file}"), bytes);
    }

    /// Holds the claim on a chunk of [`STUDY`], which stops any process just before that chunk.
    pub fn block_chunk(&self, run: &str, chunk: usize) -> File {
        let name = format!("{run}/chunks/llama/quiz/.{chunk:05}.lock");
        self.write(&name, "");
        let claim = File::options().write(true).open(self.path(name)).unwrap();
        claim.lock().unwrap();
        claim
    }

    /// Returns early if the process ends.
    pub fn await_path(&self, name: &str, process: &mut Child) {
        while !self.path(name).exists() && process.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_micros(200));
        }
    }
}

pub fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

pub fn whole(value: &Value) -> usize {
    value.as_u64().unwrap() as usize
}

pub fn numbers(list: &Value) -> Vec<f32> {
    let items = list.as_array().unwrap().iter();
    items.map(|item| item.as_f64().unwrap() as f32).collect()
}

/// The length of the difference over that of `expected`.
pub fn relative_error(found: &[f32], expected: &[f32]) -> f32 {
    assert_eq!(found.len(), expected.len());
    let error: f32 = found
        .iter()
        .zip(expected)
        .map(|(a, b)| (a - b).powi(2))
        .sum();
    (error / expected.iter().map(|b| b * b).sum::<f32>()).sqrt()
}

/// One row's `[layers, width]` out of a stored `[layers, rows, width]`.
pub fn row_of((shape, values): &(Vec<usize>, Vec<f32>), row: usize) -> Vec<f32> {
    let layers = values.chunks(shape[1] * WIDTH);
    layers
        .flat_map(|layer| &layer[row * WIDTH..][..WIDTH])
        .copied()
        .collect()
}

pub struct Said {
    pub out: String,
    pub err: String,
}

#[track_caller]
pub fn ended(code: i32, output: Output) -> Said {
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(code), "{out}{err}");
    Said { out, err }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

#[track_caller]
pub fn assert_kept(before: &Files, after: &Files) {
    for (path, bytes) in before {
        assert!(
            after.get(path) == Some(bytes),
            "{} was lost or made again",
            path.display()
        );
    }
}
