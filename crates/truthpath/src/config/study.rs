//! What a user gives: every setting's key in a study, and its limits.
//!
//! A new setting needs this file, `settings.rs`, its flag in `cli/flags.rs`, and the code that reads it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use truthpath_data::{Grading, Offsets, ReadOptions};
use truthpath_extract::{Devices, Knockout, Precision, Site};
use truthpath_model::Config;

use super::{Experiment, Head, KnockoutTokens, Layers, Position, Sample, Target, Thinking};
use crate::base::{Error, Result};

pub const MOST_SEEDS: usize = 100;

/// Everything that a run is told. The fields are the keys of a study file.
///
/// Relative paths are taken from the working directory, in a study file too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Study {
    /// Hub ids (`owner/name`, `owner/name@revision`) or folders.
    #[serde(deserialize_with = "super::study_file::one_or_many")]
    pub models: Vec<String>,
    /// `popqa`, `triviaqa`, `hotpotqa`, `nq`, `starter`, files, folders of parts, or
    /// `hf://datasets/OWNER/NAME[@REVISION]/FILE`.
    #[serde(deserialize_with = "super::study_file::one_or_many")]
    pub data: Vec<String>,
    /// Stands in for `data` where a benchmark cannot be downloaded.
    #[serde(deserialize_with = "super::study_file::one_or_many")]
    pub fallback: Vec<String>,
    /// The run folder.
    pub out: Option<PathBuf>,
    /// If `out` is this folder and holds another study, the run goes on in `OUT-2` or the next free name.
    pub next_free_out: Option<PathBuf>,
    /// A folder that holds the benchmarks; without it they come from the hub.
    pub data_dir: Option<PathBuf>,
    /// The most questions to sample from each dataset.
    pub limit: Option<usize>,
    /// Seeds the sample and the folds.
    pub seed: u64,
    /// How many times folds, donors and random tokens are drawn, with the seeds from `seed` up.
    pub seeds: usize,
    /// `short`, `sentence`, `plain`, `chat` or the path of a template file.
    pub prompt: String,
    /// A system prompt for every question: its text, or `@` and the path of a file that holds it.
    pub system: Option<String>,
    /// The most tokens in a reply; by default the prompt style's own limit, or 1,024 where the model
    /// reasons first.
    pub max_new_tokens: Option<usize>,
    /// Whether the chat template asks the model to reason before it answers.
    pub thinking: Thinking,
    /// The experiments to run.
    #[serde(deserialize_with = "super::study_file::one_or_many")]
    pub experiments: Vec<Experiment>,
    /// At how many evenly spaced layers, besides the best, the controls fit their probes.
    pub control_layers: usize,
    /// The most questions of each dataset that gradient experiments and `steering` use.
    pub gradient_sample: usize,
    /// Where in each layer to probe. The pathways are found at the first.
    #[serde(deserialize_with = "super::study_file::one_or_many")]
    pub sites: Vec<Site>,
    /// Which tokens to probe. The pathways are found at the first.
    #[serde(deserialize_with = "super::study_file::one_or_many")]
    pub positions: Vec<Position>,
    /// How attention to the question is blocked.
    pub knockout: Knockout,
    /// Which of the question's words are blocked.
    pub knockout_tokens: KnockoutTokens,
    /// The layers in which they are blocked; by default all.
    pub knockout_layers: Option<Layers>,
    /// The heads in which they are blocked, in place of `knockout_layers`; by default all.
    #[serde(deserialize_with = "super::study_file::one_or_many")]
    pub knockout_heads: Vec<Head>,
    /// The layers in a window of `knockout_sweep`; by default an eighth of the model's.
    pub sweep_window: Option<usize>,
    /// The layers from one such window to the next; by default half a window.
    pub sweep_stride: Option<usize>,
    /// How many of the first layers `echo_knockout` computes; by default all.
    pub echo_layers: Option<usize>,
    /// How a reply is compared with the gold answers; by default a stored run's own rule, else
    /// `overlap` for the prompts `chat` and `sentence`, else `words`.
    pub grading: Option<Grading>,
    /// Which of the graded replies are probed; by default a stored run's own choice, else `balanced`.
    pub sample: Option<Sample>,
    /// Whether probes weigh both classes equally.
    pub balanced: bool,
    /// Folds of cross-fitting.
    pub folds: usize,
    /// Questions in a chunk: the unit of writing, resuming and sharding; by default a stored run's own
    /// size, else 256, or on a CUDA card a size chosen from free memory.
    pub chunk_size: Option<usize>,
    /// Where models run.
    #[serde(with = "super::study_file::as_text")]
    pub device: Devices,
    /// The precision that models run in; by default the device's fastest.
    pub dtype: Option<Precision>,
    /// The most tokens in a batch; by default chosen from free memory.
    pub token_budget: Option<usize>,
    /// The field of a question file that holds the question, as a dotted path.
    pub question_field: Option<String>,
    /// The field that holds the gold answers, as a dotted path.
    pub answer_field: Option<String>,
    /// The field that holds a passage for the model to read; without it the study is closed-book.
    pub context_field: Option<String>,
    /// The field that holds a supplied reply, or `none` to have the model write every reply.
    pub reply_field: Option<String>,
    /// The field that says whether a supplied reply is correct.
    pub label_field: Option<String>,
    /// The field that holds the stretches of that reply which are marked as wrong.
    pub spans_field: Option<String>,
    /// The field that holds the row's id.
    pub id_field: Option<String>,
    /// The field that holds the row's system prompt.
    pub system_field: Option<String>,
    /// The field that holds a multiple-choice question's options.
    pub choices_field: Option<String>,
    /// The field that holds what the question is about.
    pub subject_field: Option<String>,
    /// The field that holds what it asks of that subject.
    pub property_field: Option<String>,
    /// The field that holds how well known the subject is.
    pub popularity_field: Option<String>,
    /// The field that holds the words of the reply that give its answer.
    pub exact_answer_field: Option<String>,
    /// The labels that mark a wrong reply; by default they are known by their words.
    #[serde(deserialize_with = "super::study_file::one_or_many")]
    pub wrong_label: Vec<String>,
    /// What the offsets of marked spans count.
    pub offsets: Offsets,
    /// The text that separates several answers in one cell.
    pub answer_separator: Option<String>,
    /// Whether to count unreadable rows and go on, instead of stopping at the first.
    pub skip_bad_rows: bool,
}

impl Default for Study {
    fn default() -> Self {
        Self {
            models: Vec::new(),
            data: Vec::new(),
            fallback: Vec::new(),
            out: None,
            next_free_out: None,
            data_dir: None,
            limit: None,
            seed: 0,
            seeds: 1,
            prompt: "short".into(),
            system: None,
            max_new_tokens: None,
            thinking: Thinking::Off,
            experiments: vec![Experiment::Core],
            control_layers: 4,
            gradient_sample: 128,
            sites: vec![Site::MlpOut],
            positions: vec![Position::AnswerLast],
            knockout: Knockout::Zero,
            knockout_tokens: KnockoutTokens::Exact,
            knockout_layers: None,
            knockout_heads: Vec::new(),
            sweep_window: None,
            sweep_stride: None,
            echo_layers: None,
            grading: None,
            sample: None,
            balanced: false,
            folds: 5,
            chunk_size: None,
            device: Devices::default(),
            dtype: None,
            token_budget: None,
            question_field: None,
            answer_field: None,
            context_field: None,
            reply_field: None,
            label_field: None,
            spans_field: None,
            id_field: None,
            system_field: None,
            choices_field: None,
            subject_field: None,
            property_field: None,
            popularity_field: None,
            exact_answer_field: None,
            wrong_label: Vec::new(),
            offsets: Offsets::Chars,
            answer_separator: None,
            skip_bad_rows: false,
        }
    }
}

impl Study {
    /// The single experiments that this study runs, in the report's order.
    pub(crate) fn members(&self) -> Vec<Experiment> {
        Experiment::members_of(&self.experiments)
    }

    pub(crate) fn target(&self) -> Target {
        Target::new(
            self.knockout_tokens,
            self.knockout_layers,
            &self.knockout_heads,
        )
    }

    /// Refuses settings that name more layers or heads than this model has.
    pub(crate) fn check_model(&self, name: &str, config: &Config) -> Result<()> {
        match self.sweep_window {
            Some(window) if window > config.layers => Err(Error::Setting(format!(
                "`sweep_window` is {window}, but {name} has {} layers",
                config.layers
            ))),
            _ => self.target().check(name, config),
        }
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
            (
                self.chunk_size == Some(0),
                "`chunk_size` must be at least 1",
            ),
            (
                self.sweep_window == Some(0),
                "`sweep_window` must be at least 1",
            ),
            (
                self.sweep_stride == Some(0),
                "`sweep_stride` must be at least 1",
            ),
            (
                self.echo_layers == Some(0),
                "`echo_layers` must be at least 1",
            ),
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
        options.context_field = self.context_field.clone();
        options.reply_field = self.reply_field.clone();
        options.label_field = self.label_field.clone();
        options.spans_field = self.spans_field.clone();
        options.id_field = self.id_field.clone();
        options.system_field = self.system_field.clone();
        options.choices_field = self.choices_field.clone();
        options.subject_field = self.subject_field.clone();
        options.property_field = self.property_field.clone();
        options.popularity_field = self.popularity_field.clone();
        options.exact_answer_field = self.exact_answer_field.clone();
        options.wrong_labels = self.wrong_label.clone();
        options.offsets = self.offsets;
        options.answer_separator = self.answer_separator.clone();
        options.skip_bad_rows = self.skip_bad_rows;
        options
    }
}
