//! The study's four public question sets, and where their files are.

use std::path::{Path, PathBuf};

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

impl Benchmark {
    /// Every benchmark, in the order of the study's figures.
    pub const ALL: &'static [Self] = &[Self::PopQa, Self::TriviaQa, Self::HotpotQa, Self::Nq];

    /// The benchmark with this [`name`](Self::name), in any case.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL
            .iter()
            .copied()
            .find(|benchmark| benchmark.name().eq_ignore_ascii_case(name))
    }

    /// Its name on the command line and in tables, such as `popqa`.
    pub fn name(self) -> &'static str {
        match self {
            Self::PopQa => "popqa",
            Self::TriviaQa => "triviaqa",
            Self::HotpotQa => "hotpotqa",
            Self::Nq => "nq",
        }
    }

    /// Its name in a figure, such as `PopQA`.
    pub fn title(self) -> &'static str {
        match self {
            Self::PopQa => "PopQA",
            Self::TriviaQa => "TriviaQA",
            Self::HotpotQa => "HotpotQA",
            Self::Nq => "NQ",
        }
    }

    /// The dataset repository on the Hugging Face hub, and the file in it.
    pub fn hub_file(self) -> (&'static str, &'static str) {
        match self {
            Self::PopQa => ("akariasai/PopQA", "test.tsv"),
            Self::TriviaQa => (
                "mandarjoshi/trivia_qa",
                "rc.nocontext/validation-00000-of-00001.parquet",
            ),
            Self::HotpotQa => (
                "hotpotqa/hotpot_qa",
                "distractor/validation-00000-of-00001.parquet",
            ),
            Self::Nq => (
                "google-research-datasets/nq_open",
                "nq_open/validation-00000-of-00001.parquet",
            ),
        }
    }

    /// File names without case, punctuation and extensions, the preferred one first.
    fn file_names(self) -> &'static [&'static str] {
        match self {
            Self::PopQa => &["popqa", "popqatest"],
            Self::TriviaQa => &[
                "triviaqa",
                "triviaqadev",
                "triviaqavalidation",
                "triviaqatest",
                "unfilteredwebdev",
            ],
            Self::HotpotQa => &[
                "hotpotqa",
                "hotpotqadev",
                "hotpotqavalidation",
                "hotpotdevdistractorv1",
                "hotpotdevfullwikiv1",
            ],
            Self::Nq => &[
                "nq",
                "nqopen",
                "naturalquestions",
                "nqopendev",
                "nqopenvalidation",
                "nqdev",
                "nqtest",
            ],
        }
    }

    /// Finds it in a data folder: a file such as `popqa.tsv` or `NQ-open.dev.jsonl`, a folder of
    /// parts with such a name, or a copy of its hub repository.
    pub fn find_in(self, dir: impl AsRef<Path>) -> Result<PathBuf> {
        let dir = dir.as_ref();
        let entries = files::entries(dir)?;
        for name in self.file_names() {
            let found: Vec<_> = entries
                .iter()
                .filter(|path| plain_name(&files::stem(path)) == *name)
                .collect();
            match found[..] {
                [] => {}
                [path] => {
                    let in_repository = path.join(self.hub_file().1);
                    return Ok(if in_repository.is_file() {
                        in_repository
                    } else {
                        path.clone()
                    });
                }
                _ => {
                    let names = listed(found.iter().map(|path| files::name(path)));
                    let problem = format!(
                        "{} could be any of {names}; keep one, or give its path as the data",
                        self.title()
                    );
                    return Err(Error::format(dir, problem));
                }
            }
        }
        let problem = format!(
            "holds no file for {}; add one named like {1}.jsonl, {1}.tsv or {1}.parquet (found: {2})",
            self.title(),
            self.name(),
            listed(entries.iter().map(|path| files::name(path))),
        );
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
