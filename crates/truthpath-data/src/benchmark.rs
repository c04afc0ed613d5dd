//! The study's four public question sets, and where their files are.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use crate::dataset::Dataset;
use crate::error::{Error, Result, listed};
use crate::options::ReadOptions;
use crate::rows::{files, plain_name};

/// A public question set of the study.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Benchmark {
    /// PopQA (Mallen et al., 2023).
    PopQa,
    /// TriviaQA (Joshi et al., 2017).
    TriviaQa,
    /// HotpotQA (Yang et al., 2018), without its context.
    HotpotQa,
    /// NQ-open (Kwiatkowski et al., 2019; Lee et al., 2019).
    Nq,
}

/// For each benchmark, its name and title, its hub repository and file, and the names that its file may
/// have in a folder. Those lack case, punctuation and extensions, and the preferred one is first.
const FACTS: [[&str; 5]; 4] = [
    [
        "popqa",
        "PopQA",
        "akariasai/PopQA",
        "test.tsv",
        "popqa popqatest",
    ],
    [
        "triviaqa",
        "TriviaQA",
        "mandarjoshi/trivia_qa",
        "rc.nocontext/validation-00000-of-00001.parquet",
        "triviaqa triviaqadev triviaqavalidation triviaqatest unfilteredwebdev",
    ],
    [
        "hotpotqa",
        "HotpotQA",
        "hotpotqa/hotpot_qa",
        "distractor/validation-00000-of-00001.parquet",
        "hotpotqa hotpotqadev hotpotqavalidation hotpotdevdistractorv1 hotpotdevfullwikiv1",
    ],
    [
        "nq",
        "NQ",
        "google-research-datasets/nq_open",
        "nq_open/validation-00000-of-00001.parquet",
        "nq nqopen naturalquestions nqopendev nqopenvalidation nqdev nqtest",
    ],
];

impl Benchmark {
    /// Every benchmark, in the order of the study's figures.
    pub const ALL: &'static [Self] = &[Self::PopQa, Self::TriviaQa, Self::HotpotQa, Self::Nq];

    /// The benchmark with this [`name`](Self::name), in any case.
    pub fn from_name(name: &str) -> Option<Self> {
        let mut all = Self::ALL.iter().copied();
        all.find(|benchmark| benchmark.name().eq_ignore_ascii_case(name))
    }

    /// Its name on the command line and in tables, such as `popqa`.
    pub fn name(self) -> &'static str {
        let [name, ..] = FACTS[self as usize];
        name
    }

    /// Its name in a figure, such as `PopQA`.
    pub fn title(self) -> &'static str {
        let [_, title, ..] = FACTS[self as usize];
        title
    }

    /// The dataset repository on the Hugging Face hub, and the file in it.
    pub fn hub_file(self) -> (&'static str, &'static str) {
        let [.., repository, file, _] = FACTS[self as usize];
        (repository, file)
    }

    /// Finds it in a data folder: a file such as `popqa.tsv` or `NQ-open.dev.jsonl`, a folder of
    /// parts with such a name, or a copy of its hub repository.
    pub fn find_in(self, dir: impl AsRef<Path>) -> Result<PathBuf> {
        let (dir, [name, title, _, file, names]) = (dir.as_ref(), FACTS[self as usize]);
        let entries = files::entries(dir)?;
        let place = |path: &&PathBuf| {
            let stem = plain_name(&files::stem(path));
            names.split(' ').position(|name| name == stem)
        };
        let named = entries.iter().filter(|path| place(path).is_some());
        let problem = match &named.min_set_by_key(place)[..] {
            [path] if path.join(file).is_file() => return Ok(path.join(file)),
            [path] => return Ok(path.to_path_buf()),
            [] => format!(
                "holds no file for {title}; add one named like {name}.jsonl, {name}.tsv or {name}.parquet (found: {})",
                listed(entries.iter().map(|path| files::name(path))),
            ),
            found => format!(
                "{title} could be any of {}; keep one, or give its path as the data",
                listed(found.iter().map(|path| files::name(path))),
            ),
        };
        Err(Error::format(dir, problem))
    }

    /// Reads its file, and names the dataset after the benchmark.
    pub fn read(self, path: impl AsRef<Path>, options: &ReadOptions) -> Result<Dataset> {
        let mut dataset = Dataset::read(path, options)?;
        dataset.name = self.name().into();
        // Its questions stand without their passages, so equal ones are duplicates.
        for record in &mut dataset.records {
            record.unused_passage = 0;
        }
        Ok(dataset)
    }
}
