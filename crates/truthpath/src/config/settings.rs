//! A study's settings, resolved, as a run folder records them.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use truthpath_data::{Grading, Record, SpanRule, SpanSource};
use truthpath_extract::{Intervention, Knockout, Site};
use truthpath_model::PromptStyle;

use super::{Experiment, Position, Sample, Study, Target, Thinking};
use crate::base::list;

pub const DEFAULT_CHUNK_SIZE: usize = 256;
/// The default limit on a reply that holds a reasoning block.
pub const REASONING_TOKENS: usize = 1024;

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
    /// Of the rule that the folder began with. It stays while today's rule gives the same grades.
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
    /// Resolves what the study leaves open, for a new folder.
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
                chunk_size: study.chunk_size.unwrap_or(DEFAULT_CHUNK_SIZE),
                clean_only: false,
            },
            probing: Probing {
                grading: study.grading.unwrap_or(match study.prompt.as_str() {
                    "chat" | "sentence" => Grading::Overlap,
                    _ => Grading::Words,
                }),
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
                    earlier => format!("{}, begun with version {earlier}", probing.grading),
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
