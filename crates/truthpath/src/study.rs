use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use truthpath_data::{Grading, ReadOptions};
use truthpath_extract::{Devices, Knockout, Precision, Site};

use crate::error::At;
use crate::store::manifest::MOST_SEEDS;
use crate::text::list;
use crate::{Error, Experiment, Position, Result};

const PRESETS: [(&str, &str); 4] = [
    ("quick", include_str!("../presets/quick.toml")),
    ("llama-3.2", include_str!("../presets/llama-3.2.toml")),
    ("llama-3", include_str!("../presets/llama-3.toml")),
    ("paper", include_str!("../presets/paper.toml")),
];

/// Everything that a run is told. The fields are the keys of a study file.
///
/// Relative paths are taken from the working directory, in a study file too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Study {
    /// Hub ids (`owner/name`, `owner/name@revision`) or folders.
    pub models: Vec<String>,
    /// `popqa`, `triviaqa`, `hotpotqa`, `nq`, `starter`, files, folders of parts, or
    /// `hf://datasets/OWNER/NAME[@REVISION]/FILE`.
    pub data: Vec<String>,
    /// Stands in for `data` where a benchmark cannot be downloaded.
    pub fallback: Vec<String>,
    /// The run folder.
    pub out: Option<PathBuf>,
    /// A folder that holds the benchmarks; without it they come from the hub.
    pub data_dir: Option<PathBuf>,
    /// The most questions to sample from each dataset.
    pub limit: Option<usize>,
    /// Seeds the sample and the folds.
    pub seed: u64,
    /// How many times folds, donors and random tokens are drawn, with the seeds from `seed` up.
    pub seeds: usize,
    /// `short`, `plain`, `chat` or the path of a template file.
    pub prompt: String,
    /// The most tokens in a reply; by default the prompt style's own limit.
    pub max_new_tokens: Option<usize>,
    /// The experiments to run.
    pub experiments: Vec<Experiment>,
    /// At how many evenly spaced layers, besides the best, the controls fit their probes.
    pub control_layers: usize,
    /// The most questions of each dataset that gradient experiments use.
    pub gradient_sample: usize,
    /// Where in each layer to probe. The pathways are found at the first.
    pub sites: Vec<Site>,
    /// Which tokens to probe. The pathways are found at the first.
    pub positions: Vec<Position>,
    /// How attention to the question is blocked.
    pub knockout: Knockout,
    /// How a reply is compared with the gold answers.
    pub grading: Grading,
    /// Whether probes weigh both classes equally.
    pub balanced: bool,
    /// Folds of cross-fitting.
    pub folds: usize,
    /// Questions in a chunk: the unit of writing, resuming and sharding.
    pub chunk_size: usize,
    /// Where models run.
    #[serde(with = "as_text")]
    pub device: Devices,
    /// The precision that models run in; by default the device's.
    pub dtype: Option<Precision>,
    /// The most tokens in a batch; by default chosen from free memory.
    pub token_budget: Option<usize>,
    /// The field of a question file that holds the question, as a dotted path.
    pub question_field: Option<String>,
    /// The field that holds the gold answers, as a dotted path.
    pub answer_field: Option<String>,
    /// What parts several answers in one cell.
    pub answer_separator: Option<String>,
    /// Whether to count unreadable rows and go on, instead of stopping at the first.
    pub skip_bad_rows: bool,
    /// Set by training, for a detector that needs no knockout.
    #[serde(skip)]
    pub(crate) clean_only: bool,
}

impl Default for Study {
    fn default() -> Self {
        Self {
            models: Vec::new(),
            data: Vec::new(),
            fallback: Vec::new(),
            out: None,
            data_dir: None,
            limit: None,
            seed: 0,
            seeds: 1,
            prompt: "short".into(),
            max_new_tokens: None,
            experiments: vec![Experiment::Core],
            control_layers: 4,
            gradient_sample: 128,
            sites: vec![Site::MlpOut],
            positions: vec![Position::AnswerLast],
            knockout: Knockout::Zero,
            grading: Grading::default(),
            balanced: false,
            folds: 5,
            chunk_size: 256,
            device: Devices::default(),
            dtype: None,
            token_budget: None,
            question_field: None,
            answer_field: None,
            answer_separator: None,
            skip_bad_rows: false,
            clean_only: false,
        }
    }
}

impl Study {
    /// Reads a study file in TOML. Unknown keys are refused.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::parse(
            &fs::read_to_string(path).at(path)?,
            &path.display().to_string(),
        )
    }

    /// A built-in study: `quick`, `llama-3.2`, `llama-3` or `paper`. Its folder is `runs/NAME`.
    pub fn preset(name: &str) -> Result<Self> {
        let (_, text) = PRESETS
            .iter()
            .find(|(known, _)| *known == name)
            .ok_or_else(|| {
                let known = list(PRESETS.map(|(known, _)| known));
                Error::Setting(format!(
                    "there is no preset `{name}`; choose one of {known}"
                ))
            })?;
        Ok(Self {
            out: Some(Path::new("runs").join(name)),
            ..Self::parse(text, name)?
        })
    }

    /// This study as a study file.
    pub fn to_toml(&self) -> Result<String> {
        toml::to_string(self)
            .map_err(|error| Error::Setting(format!("cannot write the study as TOML: {error}")))
    }

    fn parse(text: &str, origin: &str) -> Result<Self> {
        toml::from_str(text).map_err(|error| {
            let start = error.span().map_or(0, |span| span.start);
            let line = 1 + text
                .bytes()
                .take(start)
                .filter(|&byte| byte == b'\n')
                .count();
            Error::Setting(format!("{origin}, line {line}: {}", error.message()))
        })
    }

    /// Refuses a study that cannot run, and returns its folder.
    pub(crate) fn check(&self) -> Result<&Path> {
        let missing = match &self.out {
            _ if self.models.is_empty() => "no model: pass --model, a study file or --preset quick",
            _ if self.data.is_empty() => "no questions: pass --data, such as --data starter",
            None => "no run folder: pass --out DIR",
            Some(out) => return self.check_settings().map(|()| out.as_path()),
        };
        Err(Error::Setting(missing.into()))
    }

    pub(crate) fn check_settings(&self) -> Result<()> {
        let faults = [
            (
                self.experiments.is_empty(),
                "`experiments` must not be empty",
            ),
            (self.sites.is_empty(), "`sites` must not be empty"),
            (self.positions.is_empty(), "`positions` must not be empty"),
            (self.limit == Some(0), "`limit` must be at least 1"),
            (
                self.max_new_tokens == Some(0),
                "`max_new_tokens` must be at least 1",
            ),
            (
                self.token_budget == Some(0),
                "`token_budget` must be at least 1",
            ),
            (
                !(1..=MOST_SEEDS).contains(&self.seeds),
                "`seeds` must be from 1 to 100",
            ),
            (
                self.gradient_sample == 0,
                "`gradient_sample` must be at least 1",
            ),
            (self.chunk_size == 0, "`chunk_size` must be at least 1"),
            (self.folds < 2, "`folds` must be at least 2"),
        ];
        if let Some((_, fault)) = faults.into_iter().find(|(found, _)| *found) {
            return Err(Error::Setting(fault.into()));
        }
        Ok(())
    }

    pub(crate) fn read_options(&self) -> ReadOptions {
        let mut options = ReadOptions::default();
        options.question_field = self.question_field.clone();
        options.answer_field = self.answer_field.clone();
        options.answer_separator = self.answer_separator.clone();
        options.skip_bad_rows = self.skip_bad_rows;
        options
    }
}

/// Devices are written in a study file as on the command line.
mod as_text {
    use serde::{Deserialize, Deserializer, Serializer, de};
    use truthpath_extract::Devices;

    pub fn serialize<S: Serializer>(devices: &Devices, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(devices)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Devices, D::Error> {
        String::deserialize(from)?
            .parse()
            .map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_preset_is_a_complete_study_that_survives_writing() {
        for (name, _) in PRESETS {
            let study = Study::preset(name).unwrap();
            assert_eq!(study.check().unwrap(), Path::new("runs").join(name));
            let again = Study::parse(&study.to_toml().unwrap(), name).unwrap();
            assert_eq!(again, study);
        }
    }

    #[test]
    fn an_unknown_key_is_refused_with_its_line() {
        let error = Study::parse("seed = 1\nlimt = 5\n", "s.toml")
            .unwrap_err()
            .to_string();
        assert!(
            error.starts_with("s.toml, line 2: unknown field `limt`"),
            "{error}"
        );
    }
}
