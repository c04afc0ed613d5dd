//! The flags that several commands share. Each one overrides the study file's key of the same name.

use std::path::PathBuf;

use truthpath::{
    Devices, Experiment, Grading, Knockout, Position, Precision, RunOptions, Sample, Site, Study,
    Thinking,
};

use crate::knockout::TargetFlags;

#[derive(clap::Args)]
pub struct StudyFlags {
    /// A study file; flags override its keys
    #[arg(value_name = "STUDY.toml")]
    file: Option<PathBuf>,
    /// A built-in study: quick, smollm, llama-3.2, llama-3 or paper
    #[arg(long, value_name = "NAME", conflicts_with = "file")]
    preset: Option<String>,
    /// Hub ids (owner/name, owner/name@revision) or folders
    #[arg(long, num_args = 1..)]
    model: Vec<String>,
    /// popqa, triviaqa, hotpotqa, nq, starter, files, or hf://datasets/OWNER/NAME/FILE
    #[arg(long, num_args = 1..)]
    data: Vec<String>,
    /// The run folder [default with --preset: runs/NAME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[arg(long, value_name = "LIST", value_delimiter = ',', help = experiments_help())]
    experiments: Vec<Experiment>,

    #[command(flatten, next_help_heading = "Questions")]
    questions: DataFlags,
    #[command(flatten, next_help_heading = "Method")]
    method: MethodFlags,
    #[command(flatten, next_help_heading = "Machine")]
    machine: MachineFlags,
}

fn experiments_help() -> String {
    let names: Vec<_> = Experiment::ALL.iter().map(Experiment::to_string).collect();
    format!(
        "Any of {}. `all` leaves out knockout_sweep [default: core]",
        names.join(", ")
    )
}

impl StudyFlags {
    pub fn resolve(self) -> truthpath::Result<Study> {
        let mut study = match (&self.file, &self.preset) {
            (Some(file), _) => Study::read(file)?,
            (None, Some(name)) => Study::preset(name)?,
            (None, None) => Study::default(),
        };
        // Data that the user named has no stand-in.
        if !self.data.is_empty() {
            study.fallback.clear();
        }
        set_list(&mut study.models, self.model);
        set_list(&mut study.data, self.data);
        set_list(&mut study.experiments, self.experiments);
        set(&mut study.out, self.out.map(Some));
        self.machine.apply(&mut study);
        self.questions.apply(&mut study);
        self.method.apply(&mut study);
        Ok(study)
    }
}

#[derive(clap::Args)]
pub struct DataFlags {
    /// A folder that holds the benchmarks [default: download them]
    #[arg(long, value_name = "DIR", env = "TRUTHPATH_DATA_DIR")]
    data_dir: Option<PathBuf>,
    /// Sample this many questions from each dataset
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Seeds the sample and the folds [default: 0]
    #[arg(long, value_name = "S")]
    seed: Option<u64>,
    #[command(flatten)]
    fields: FieldFlags,
    /// The field that holds the gold answers, as a dotted path
    #[arg(long, value_name = "FIELD")]
    answer_field: Option<String>,
    /// The text that separates several answers in one cell
    #[arg(long, value_name = "TEXT")]
    answer_separator: Option<String>,
    /// Count unreadable rows and go on
    #[arg(long)]
    skip_bad_rows: bool,
}

impl DataFlags {
    pub fn apply(self, study: &mut Study) {
        set(&mut study.data_dir, self.data_dir.map(Some));
        set(&mut study.limit, self.limit.map(Some));
        set(&mut study.seed, self.seed);
        self.fields.apply(study);
        set(&mut study.answer_field, self.answer_field.map(Some));
        set(&mut study.answer_separator, self.answer_separator.map(Some));
        study.skip_bad_rows |= self.skip_bad_rows;
    }
}

// How every command reads a row.
#[derive(clap::Args)]
pub struct FieldFlags {
    /// The field that holds the question, as a dotted path
    #[arg(long, value_name = "FIELD")]
    question_field: Option<String>,
    /// The field that holds a passage for the model to read [default: none, or as a detector was trained]
    #[arg(long, value_name = "FIELD")]
    context_field: Option<String>,
    /// The field that holds a supplied reply, or none to have the model write them all
    #[arg(long, value_name = "FIELD")]
    reply_field: Option<String>,
    /// The field that holds whether that reply is correct, or none
    #[arg(long, value_name = "FIELD")]
    label_field: Option<String>,
    /// The labels that mark a wrong reply; any other then marks a correct one
    #[arg(long, value_name = "VALUE", num_args = 1.., allow_negative_numbers = true)]
    wrong_label: Vec<String>,
    /// The field that holds the stretches of that reply which are marked as wrong
    #[arg(long, value_name = "FIELD")]
    spans_field: Option<String>,
    /// What their offsets count [default: chars]
    #[arg(long, value_name = "chars|utf16|bytes")]
    offsets: Option<truthpath::Offsets>,
    /// The field that holds the row's id
    #[arg(long, value_name = "FIELD")]
    id_field: Option<String>,
    /// The field that holds the row's system prompt
    #[arg(long, value_name = "FIELD")]
    system_field: Option<String>,
    /// The field that holds a multiple-choice question's options
    #[arg(long, value_name = "FIELD")]
    choices_field: Option<String>,
    /// The field that holds what the question is about
    #[arg(long, value_name = "FIELD")]
    subject_field: Option<String>,
    /// The field that holds what it asks of that subject
    #[arg(long, value_name = "FIELD")]
    property_field: Option<String>,
    /// The field that holds how well known the subject is
    #[arg(long, value_name = "FIELD")]
    popularity_field: Option<String>,
    /// The field that holds the words of the reply that give its answer
    #[arg(long, value_name = "FIELD")]
    exact_answer_field: Option<String>,
}

impl FieldFlags {
    pub fn apply(self, study: &mut Study) {
        set(&mut study.question_field, self.question_field.map(Some));
        set(&mut study.context_field, self.context_field.map(Some));
        set(&mut study.reply_field, self.reply_field.map(Some));
        set(&mut study.label_field, self.label_field.map(Some));
        set(&mut study.spans_field, self.spans_field.map(Some));
        set(&mut study.id_field, self.id_field.map(Some));
        set(&mut study.system_field, self.system_field.map(Some));
        set(&mut study.choices_field, self.choices_field.map(Some));
        set(&mut study.subject_field, self.subject_field.map(Some));
        set(&mut study.property_field, self.property_field.map(Some));
        set(&mut study.popularity_field, self.popularity_field.map(Some));
        set(
            &mut study.exact_answer_field,
            self.exact_answer_field.map(Some),
        );
        set_list(&mut study.wrong_label, self.wrong_label);
        set(&mut study.offsets, self.offsets);
    }
}

#[derive(clap::Args)]
pub struct ReadingFlags {
    /// short, sentence, plain, chat or a template file [default: short]
    #[arg(long, value_name = "STYLE")]
    prompt: Option<String>,
    /// A system prompt for every question, or @ and a file that holds one
    #[arg(long, value_name = "TEXT|@FILE")]
    system: Option<String>,
    /// The most tokens in a reply [default: 16 with the short prompt, 1024 where the model reasons, else 48]
    #[arg(long, value_name = "N")]
    max_new_tokens: Option<usize>,
    /// Whether the chat template asks the model to reason before it answers [default: off]
    #[arg(long, value_name = "on|off")]
    thinking: Option<Thinking>,
    /// Any of attn_out, mlp_out, resid_post. The pathways are found at the first [default: mlp_out]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    sites: Vec<Site>,
    /// Any of answer_last, before_answer, reply_last. The pathways are found at the first [default: answer_last]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    positions: Vec<Position>,
    /// Block attention after the softmax (zero) or before it (mask) [default: zero]
    #[arg(long, value_name = "MODE")]
    knockout: Option<Knockout>,
    /// words, overlap, exact or substring [default: overlap with the prompts chat and sentence, else words]
    #[arg(long, value_name = "RULE")]
    grading: Option<Grading>,
}

#[derive(clap::Args)]
struct MethodFlags {
    #[command(flatten)]
    reading: ReadingFlags,
    #[command(flatten)]
    target: TargetFlags,
    /// The layers in a window of knockout_sweep [default: an eighth of the model's]
    #[arg(long, value_name = "N")]
    sweep_window: Option<usize>,
    /// The layers from one such window to the next [default: half a window]
    #[arg(long, value_name = "N")]
    sweep_stride: Option<usize>,
    /// Run echo_knockout on only this many of the first layers, which must include the best [default: all]
    #[arg(long, value_name = "N")]
    echo_layers: Option<usize>,
    /// Probe every reply of the rarer grade and as many of the other, or all replies [default: a
    /// stored run's own choice, else balanced]
    #[arg(long, value_name = "balanced|all")]
    sample: Option<Sample>,
    /// Weigh correct and wrong answers equally in the probes
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    balanced: Option<bool>,
    /// Folds of cross-fitting [default: 5]
    #[arg(long, value_name = "N")]
    folds: Option<usize>,
    /// Repeat folds, donors and random tokens with this many seeds [default: 1]
    #[arg(long, value_name = "N")]
    seeds: Option<usize>,
    /// Fit the controls' probes at this many layers besides the best [default: 4]
    #[arg(long, value_name = "N")]
    control_layers: Option<usize>,
    /// The most questions of each dataset for gradient experiments. `detection` trains PR only
    /// from 1200 up, and may need 8000 to finish it [default: 128]
    #[arg(long, value_name = "N")]
    gradient_sample: Option<usize>,
}

impl ReadingFlags {
    pub fn apply(self, study: &mut Study) {
        set(&mut study.prompt, self.prompt);
        set(&mut study.system, self.system.map(Some));
        set(&mut study.max_new_tokens, self.max_new_tokens.map(Some));
        set(&mut study.thinking, self.thinking);
        set_list(&mut study.sites, self.sites);
        set_list(&mut study.positions, self.positions);
        set(&mut study.knockout, self.knockout);
        set(&mut study.grading, self.grading.map(Some));
    }
}

impl MethodFlags {
    fn apply(self, study: &mut Study) {
        self.reading.apply(study);
        self.target.apply(study);
        set(&mut study.sweep_window, self.sweep_window.map(Some));
        set(&mut study.sweep_stride, self.sweep_stride.map(Some));
        set(&mut study.echo_layers, self.echo_layers.map(Some));
        set(&mut study.sample, self.sample.map(Some));
        set(&mut study.balanced, self.balanced);
        set(&mut study.folds, self.folds);
        set(&mut study.seeds, self.seeds);
        set(&mut study.control_layers, self.control_layers);
        set(&mut study.gradient_sample, self.gradient_sample);
    }
}

#[derive(clap::Args)]
pub struct DeviceFlags {
    /// auto, cpu, cuda, wgpu, or a list such as cuda:0,cuda:1 [default: auto]
    #[arg(long)]
    pub device: Option<Devices>,
    /// f32, bf16 or int16 [default: bf16 on CUDA; int16 on a CPU where that is faster, except for
    /// extract and for a detector that was trained in another; else f32]
    #[arg(long)]
    pub dtype: Option<Precision>,
}

#[derive(clap::Args)]
pub struct MachineFlags {
    #[command(flatten)]
    device: DeviceFlags,
    /// The most tokens in a batch [default: from free memory]
    #[arg(long, value_name = "N")]
    token_budget: Option<usize>,
    /// Questions that go through the model together; the unit of resuming and sharding [default: 256,
    /// or on CUDA up to 2048, from free memory]
    #[arg(long, value_name = "N")]
    chunk_size: Option<usize>,
}

impl MachineFlags {
    pub fn apply(self, study: &mut Study) {
        set(&mut study.device, self.device.device);
        set(&mut study.dtype, self.device.dtype.map(Some));
        set(&mut study.token_budget, self.token_budget.map(Some));
        set(&mut study.chunk_size, self.chunk_size.map(Some));
    }
}

#[derive(clap::Args)]
pub struct WaitFlag {
    /// Wait for a folder or file that another process holds, instead of failing
    #[arg(long)]
    wait: bool,
}

impl WaitFlag {
    pub fn options(&self) -> RunOptions {
        let mut options = RunOptions::default();
        options.wait = self.wait;
        options
    }
}

fn set<T>(setting: &mut T, flag: Option<T>) {
    if let Some(value) = flag {
        *setting = value;
    }
}

fn set_list<T>(setting: &mut Vec<T>, flag: Vec<T>) {
    set(setting, Some(flag).filter(|values| !values.is_empty()));
}
