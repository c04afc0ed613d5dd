//! Every setting: its key in a study, its default and limits, and how a run folder records it.
//!
//! A new setting needs this file, its flag in `cli/flags.rs`, and the code that reads it.

use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use truthpath_data::{Grading, ReadOptions, Record, SpanRule, SpanSource};
use truthpath_extract::{Devices, Intervention, Knockout, Precision, Site};
use truthpath_model::{Config, PromptStyle};

use super::{Experiment, Head, KnockoutTokens, Layers, Position, Sample, Target, Thinking};
use crate::base::{Error, Result, list};

pub const MOST_SEEDS: usize = 100;
pub const DEFAULT_CHUNK_SIZE: usize = 256;
/// The default limit on a reply that holds a reasoning block.
pub const REASONING_TOKENS: usize = 1024;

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
    /// The most questions of each dataset that gradient experiments use.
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
    /// How a reply is compared with the gold answers. A study file without it gets `overlap` for the
    /// prompts `chat` and `sentence`, else `words`, and that gives way to a stored run's own rule.
    pub grading: Grading,
    /// Which of the graded replies are probed; by default a stored run's own choice, else `balanced`.
    pub sample: Option<Sample>,
    /// Whether probes weigh both classes equally.
    pub balanced: bool,
    /// Folds of cross-fitting.
    pub folds: usize,
    /// Questions in a chunk: the unit of writing, resuming and sharding. Left at its default of 256,
    /// it gives way to a stored run's own size, and on a CUDA card to one chosen from free memory.
    pub chunk_size: usize,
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
    /// The text that separates several answers in one cell.
    pub answer_separator: Option<String>,
    /// Whether to count unreadable rows and go on, instead of stopping at the first.
    pub skip_bad_rows: bool,
    /// Set by training, for a detector that needs no knockout.
    #[serde(skip)]
    pub(crate) clean_only: bool,
    /// Set by training, for a detector that learns from marked stretches.
    #[serde(skip)]
    pub(crate) with_spans: bool,
    /// Set where a flag or a study file gives the default `chunk_size`, which then holds.
    #[serde(skip)]
    pub(crate) chunk_size_is_given: bool,
    #[serde(skip)]
    pub(crate) origin: super::study_file::Origin,
    /// The value that `grading` got for want of a flag or a key.
    #[serde(skip)]
    pub(crate) default_grading: Option<Grading>,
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
            grading: Grading::default(),
            sample: None,
            balanced: false,
            folds: 5,
            chunk_size: DEFAULT_CHUNK_SIZE,
            device: Devices::default(),
            dtype: None,
            token_budget: None,
            question_field: None,
            answer_field: None,
            context_field: None,
            reply_field: None,
            label_field: None,
            answer_separator: None,
            skip_bad_rows: false,
            clean_only: false,
            with_spans: false,
            chunk_size_is_given: false,
            origin: Default::default(),
            default_grading: None,
        }
    }
}

/// Sets the chunk size as a flag does: it is used as it is, on any device.
pub fn give_chunk_size(study: &mut Study, size: usize) {
    (study.chunk_size, study.chunk_size_is_given) = (size, size == DEFAULT_CHUNK_SIZE);
}

/// Sets the grading rule as a flag does. Without one it is the default of the study's prompt.
pub fn give_grading(study: &mut Study, rule: Option<Grading>) {
    let default = match study.prompt.as_str() {
        "chat" | "sentence" => Grading::Overlap,
        _ => Grading::Words,
    };
    study.grading = rule.unwrap_or(default);
    study.default_grading = rule.is_none().then_some(default);
}

/// Whether `grading` is only the prompt's default.
pub fn grading_is_open(study: &Study) -> bool {
    study.default_grading == Some(study.grading)
}

impl Study {
    pub(crate) fn chunk_size_is_open(&self) -> bool {
        self.chunk_size == DEFAULT_CHUNK_SIZE && !self.chunk_size_is_given
    }

    /// The single experiments that this study runs, in the report's order.
    pub(crate) fn members(&self) -> Vec<Experiment> {
        let mut members = Experiment::members_of(&self.experiments);
        members.retain(|one| !self.origin.left_out.contains(one));
        members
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
            (self.chunk_size == 0, "`chunk_size` must be at least 1"),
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
        options.answer_separator = self.answer_separator.clone();
        options.skip_bad_rows = self.skip_bad_rows;
        options.with_spans = self.with_spans;
        options
    }
}

/// The settings as a run folder's manifest records them, grouped by the work that depends on them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    pub extraction: Extraction,
    pub probing: Probing,
    pub reporting: Reporting,
}

/// What the chunks depend on. These cannot change once a folder holds a chunk.
///
/// This and [`Probing`] are hashed whole into the seals' keys, so a new field must be left out at its
/// default, or stored work would turn stale.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Extraction {
    /// The style's name, or a template's whole text.
    pub prompt: String,
    /// The system prompt's text. [`Settings::new`] reads no file, and leaves it to its caller.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub system: Option<String>,
    pub max_new_tokens: usize,
    #[serde(default, skip_serializing_if = "Thinking::is_off")]
    pub thinking: Thinking,
    pub sites: Vec<Site>,
    pub positions: Vec<Position>,
    #[serde(
        default = "first_span_rule",
        skip_serializing_if = "is_first_span_rule"
    )]
    pub span_rule: SpanRule,
    pub knockout: Knockout,
    #[serde(flatten)]
    pub target: Target,
    pub chunk_size: usize,
    /// Skips the knockout, for a detector that does not read it. Never so in a study.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub clean_only: bool,
}

impl Extraction {
    /// Blocks attention to these positions in the run's own way.
    pub fn knockout_of(&self, keys: Vec<usize>) -> Intervention {
        self.target.knockout(keys, self.knockout)
    }

    /// The words of the record's question that the run blocks.
    pub fn question_spans(&self, record: &Record) -> Vec<Range<usize>> {
        let found = self.span_rule.question_spans(record);
        self.target.tokens.spans(found)
    }

    /// Who marked those words.
    pub fn question_source(&self, record: &Record) -> SpanSource {
        self.target.tokens.source(self.span_rule, record)
    }
}

fn first_span_rule() -> SpanRule {
    SpanRule::FirstClause
}

fn is_first_span_rule(rule: &SpanRule) -> bool {
    *rule == first_span_rule()
}

/// What only the probe scores depend on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Probing {
    pub grading: Grading,
    /// A folder keeps it for as long as it keeps the rule.
    #[serde(default = "first_version", skip_serializing_if = "is_first_version")]
    pub grading_version: u32,
    #[serde(default = "every_reply", skip_serializing_if = "is_every_reply")]
    pub sample: Sample,
    pub balanced: bool,
    pub folds: usize,
}

fn every_reply() -> Sample {
    Sample::All
}

fn is_every_reply(sample: &Sample) -> bool {
    *sample == every_reply()
}

fn first_version() -> u32 {
    1
}

fn is_first_version(version: &u32) -> bool {
    *version == 1
}

/// Which experiments are shown, and how far they go.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reporting {
    pub experiments: Vec<Experiment>,
    /// With `position`, the probes that define the pathways.
    pub site: Site,
    pub position: Position,
    pub seeds: usize,
    pub control_layers: usize,
    pub gradient_sample: usize,
    /// False in a folder whose random knockout also drew from the template and the reply.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub draws_from_question: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sweep_window: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sweep_stride: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub echo_layers: Option<usize>,
}

impl Settings {
    pub fn new(study: &Study, style: &PromptStyle) -> Self {
        Self {
            extraction: Extraction {
                prompt: match style {
                    PromptStyle::Template(text) => text.clone(),
                    _ => study.prompt.clone(),
                },
                max_new_tokens: study.max_new_tokens.unwrap_or(match study.thinking {
                    Thinking::Off => style.max_new_tokens(),
                    Thinking::On => REASONING_TOKENS,
                }),
                thinking: study.thinking,
                system: None,
                sites: Site::ALL
                    .iter()
                    .copied()
                    .filter(|site| study.sites.contains(site))
                    .collect(),
                positions: Position::ALL
                    .iter()
                    .copied()
                    .filter(|at| study.positions.contains(at))
                    .collect(),
                span_rule: SpanRule::NEWEST,
                knockout: study.knockout,
                target: study.target(),
                chunk_size: study.chunk_size,
                clean_only: study.clean_only,
            },
            probing: Probing {
                grading: study.grading,
                grading_version: Grading::VERSION,
                sample: study.sample.unwrap_or(Sample::Balanced),
                balanced: study.balanced,
                folds: study.folds,
            },
            reporting: Reporting {
                experiments: study.members(),
                site: study.sites[0],
                position: study.positions[0],
                seeds: study.seeds,
                control_layers: study.control_layers,
                gradient_sample: study.gradient_sample,
                draws_from_question: true,
                sweep_window: study.sweep_window,
                sweep_stride: study.sweep_stride,
                echo_layers: study.echo_layers,
            },
        }
    }

    /// Each setting's label and value, for the report.
    pub fn describe(&self) -> Vec<(&'static str, String)> {
        let Self {
            extraction,
            probing,
            reporting,
        } = self;
        let weighting = if probing.balanced {
            "balanced"
        } else {
            "unweighted"
        };
        let captured = format!(
            "{} at {}",
            list(&extraction.sites),
            list(&extraction.positions)
        );
        vec![
            ("Prompt", extraction.prompt.clone()),
            (
                "System prompt",
                extraction.system.clone().unwrap_or("none".into()),
            ),
            (
                "Reply",
                format!("greedy, up to {} tokens", extraction.max_new_tokens),
            ),
            ("Thinking", extraction.thinking.to_string()),
            (
                "Grading",
                match probing.grading_version {
                    Grading::VERSION => probing.grading.to_string(),
                    earlier => format!("{}, version {earlier}", probing.grading),
                },
            ),
            ("Sample", probing.sample.to_string()),
            (
                "Exact words",
                match extraction.span_rule {
                    SpanRule::FirstClause => "from the data, else every content word".into(),
                    _ => "from the data, else a subject and a property".into(),
                },
            ),
            ("Captured", captured),
            (
                "Pathways read at",
                format!("{}, {}", reporting.site, reporting.position),
            ),
            ("Knockout", extraction.knockout.to_string()),
            ("Blocked", extraction.target.to_string()),
            (
                "Probes",
                format!("logistic, {} folds, {weighting} classes", probing.folds),
            ),
            (
                "Layers with control probes",
                reporting.control_layers.to_string(),
            ),
            (
                "Sample for gradients",
                reporting.gradient_sample.to_string(),
            ),
            ("Repeats of folds and draws", reporting.seeds.to_string()),
        ]
    }
}
