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

struct Facts {
    name: &'static str,
    title: &'static str,
    repository: &'static str,
    file: &'static str,
    /// What a folder may call it, without case, punctuation and extensions. The first is preferred.
    stems: &'static str,
}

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
        self.facts().name
    }

    /// Its name in a figure, such as `PopQA`.
    pub fn title(self) -> &'static str {
        self.facts().title
    }

    /// The dataset repository on the Hugging Face hub, and the file in it.
    pub fn hub_file(self) -> (&'static str, &'static str) {
        (self.facts().repository, self.facts().file)
    }

    fn facts(self) -> Facts {
        match self {
            Self::PopQa => Facts {
                name: "popqa",
                title: "PopQA",
                repository: "akariasai/PopQA",
                file: "test.tsv",
                stems: "popqa popqatest",
            },
            Self::TriviaQa => Facts {
                name: "triviaqa",
                title: "TriviaQA",
                repository: "mandarjoshi/trivia_qa",
                file: "rc.nocontext/validation-00000-of-00001.parquet",
                stems: "triviaqa triviaqadev triviaqavalidation triviaqatest unfilteredwebdev",
            },
            Self::HotpotQa => Facts {
                name: "hotpotqa",
                title: "HotpotQA",
                repository: "hotpotqa/hotpot_qa",
                file: "distractor/validation-00000-of-00001.parquet",
                stems: "hotpotqa hotpotqadev hotpotqavalidation hotpotdevdistractorv1 hotpotdevfullwikiv1",
            },
            Self::Nq => Facts {
                name: "nq",
                title: "NQ",
                repository: "google-research-datasets/nq_open",
                file: "nq_open/validation-00000-of-00001.parquet",
                stems: "nq nqopen naturalquestions nqopendev nqopenvalidation nqdev nqtest",
            },
        }
    }

    /// Finds it in a data folder: a file such as `popqa.tsv` or `NQ-open.dev.jsonl`, a folder of
    /// parts with such a name, or a copy of its hub repository.
    pub fn find_in(self, dir: impl AsRef<Path>) -> Result<PathBuf> {
        let (dir, facts) = (dir.as_ref(), self.facts());
        let (name, title, file) = (facts.name, facts.title, facts.file);
        let entries = files::entries(dir)?;
        let place = |path: &&PathBuf| {
            let stem = plain_name(&files::stem(path));
            facts.stems.split(' ').position(|known| known == stem)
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
