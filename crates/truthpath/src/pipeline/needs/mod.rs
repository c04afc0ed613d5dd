//! What a study will take, from configs alone, and whether this machine has it.

mod context;
mod cost;
mod further;

use std::fmt;

use truthpath_extract::{Device, Plan};
use truthpath_model::{Hub, PromptStyle};
use truthpath_report::printable;

use super::schedule::Schedule;
use crate::base::{Error, Result, bytes, duration};
use crate::config::Extraction;
use crate::inference::Job;
use crate::probing::bytes_per_layer;
use crate::store::{Disk, Folder, Manifest, tensors};
pub(crate) use context::check_reply_room;
use cost::Cost;
use further::GradientNeeds;

/// A question's rows in the Parquet files and tables, without its probe scores.
const TEXT_BYTES_PER_QUESTION: usize = 1000;
/// The figures and the page.
const REPORT_BYTES: u64 = 1_400_000;
/// `for_each_layer` keeps the layers in progress within this, or works on one at a time.
const PROBING_BUDGET: usize = 2 << 30;
/// The share of a device's matrix-product rate that the time estimate assumes.
const ASSUMED_EFFICIENCY: f64 = 0.5;

/// What the unfinished part of a study needs, in bytes. Its `Display` is the text of `--dry-run`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Needs {
    /// Each model that has questions or further passes left.
    pub models: Vec<ModelNeeds>,
    /// Main memory for probing, which starts after the last model is unloaded.
    pub probing_memory: u64,
    /// What the run folder will grow by.
    pub disk: u64,
    gradients: Vec<GradientNeeds>,
    free_memory: Option<u64>,
    run_disk: Disk,
    cache_disk: Disk,
}

/// What one model needs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ModelNeeds {
    /// Its name in the tables.
    pub name: String,
    /// The questions that it has yet to answer.
    pub questions: usize,
    /// Its questions in further passes, each counted once for each experiment.
    pub revisited: usize,
    /// Weights that are not in the cache yet.
    pub download: u64,
    /// Main memory while it runs: its layers on the CPU, and the chunks on their way to disk.
    pub main_memory: u64,
    /// A rough time for its questions, without downloading and loading.
    pub seconds: Option<f64>,
    placement: Vec<String>,
}

impl Needs {
    /// Asks the hub for the size of each model's weights, which also proves access to them.
    pub(crate) fn new(
        schedule: &Schedule,
        hub: &Hub,
        folder: &Folder,
        analyses: bool,
    ) -> Result<Self> {
        let manifest = &schedule.manifest;
        let models = schedule
            .jobs
            .iter()
            .map(|job| ModelNeeds::new(job, manifest));
        let stored = |job: &Job| {
            (job.questions() * stored_per_question(job, manifest)
                + further::stored(job, value_bytes(job, manifest))) as u64
        };
        let unprobed = manifest
            .pairs()
            .filter(|&pair| analyses && further::has_probing_left(pair, folder));
        Ok(Self {
            models: models.collect::<Result<_>>()?,
            probing_memory: unprobed
                .map(|pair| probing_memory(pair.dataset.questions, pair.model.width))
                .max()
                .unwrap_or(0),
            disk: schedule.jobs.iter().map(stored).sum::<u64>()
                + if analyses && !schedule.jobs.is_empty() {
                    REPORT_BYTES
                } else {
                    0
                },
            gradients: GradientNeeds::all(schedule)?,
            free_memory: Device::Cpu.free_memory(),
            run_disk: Disk::holding(folder.root()),
            cache_disk: Disk::holding(hub.cache_dir()),
        })
    }

    /// Measures the devices, which takes about a second a model.
    pub(crate) fn add_times(&mut self, schedule: &Schedule, style: &PromptStyle) -> Result<()> {
        for (model, job) in self.models.iter_mut().zip(&schedule.jobs) {
            let first = job
                .chunks
                .iter()
                .chain(job.pending_passes.iter().map(|one| &one.0));
            let records = first.take(1).flat_map(|chunk| chunk.records());
            let settings = &schedule.manifest.settings.extraction;
            let cost = Cost::new(job.checkpoint, &job.prompter, records, settings);
            // A question and its reply go through the layers twice: clean, and knocked out.
            let passes = if settings.clean_only { 1.0 } else { 2.0 };
            let flops = job.questions() as f64 * (passes * cost.sequence + cost.logits)
                + further::sequences(job) * cost.sequence;
            let rate = job.plan.matmul_rate()? * job.plan.copies().len() as f64;
            model.seconds = Some(flops / (rate * ASSUMED_EFFICIENCY));
        }
        for (needs, job) in self.gradients.iter_mut().zip(&schedule.gradients) {
            needs.add_time(job, &schedule.manifest, style)?;
        }
        Ok(())
    }

    /// The weights of all models that are not in the cache yet.
    pub fn download(&self) -> u64 {
        let further = self.gradients.iter().map(|needs| needs.download);
        self.models
            .iter()
            .map(|model| model.download)
            .chain(further)
            .sum()
    }

    /// Refuses what this machine cannot hold, with the figures and what to change.
    pub fn check(&self) -> Result<()> {
        let within = |what: &str, need: u64, free: Option<u64>, remedy: &str| match free {
            Some(free) if need > free => Err(Error::DoesNotFit(format!(
                "{what} needs {}, and {} is free; {remedy}",
                bytes(need),
                bytes(free)
            ))),
            _ => Ok(()),
        };
        for model in &self.models {
            let remedy = "lower --chunk-size or --token-budget, name fewer --sites or --positions, or choose a smaller model";
            within(
                &format!("in main memory, {}", model.name),
                model.main_memory,
                self.free_memory,
                remedy,
            )?;
        }
        within(
            "in main memory, probing",
            self.probing_memory,
            self.free_memory,
            "lower --limit or RAYON_NUM_THREADS",
        )?;

        let (run, cache) = (&self.run_disk, &self.cache_disk);
        let what = format!("on the disk of {}, the download", cache.path.display());
        within(
            &what,
            self.download(),
            cache.free,
            "make room, or point HF_HOME at a larger disk",
        )?;
        let shared = if run.is_same(cache) {
            self.download()
        } else {
            0
        };
        let what = format!(
            "on the disk of {}, the run{}",
            run.path.display(),
            if shared > 0 { " with its download" } else { "" }
        );
        let remedy =
            "make room, choose another --out, lower --limit, or name fewer --sites or --positions";
        within(&what, self.disk + shared, run.free, remedy)
    }
}

impl ModelNeeds {
    fn new(job: &Job, manifest: &Manifest) -> Result<Self> {
        let (config, settings) = (job.checkpoint.config(), &manifest.settings.extraction);
        let name = manifest.models[job.model].name.clone();
        let mut datasets: Vec<_> = job.chunks.iter().collect();
        datasets.dedup_by_key(|chunk| chunk.dataset);
        let records = datasets.iter().flat_map(|chunk| chunk.all);
        check_reply_room(&name, config, &job.prompter, records, settings)?;

        let shares = job.plan.shares();
        let idle = job
            .plan
            .token_budget()
            .saturating_sub(cached_tokens(job, settings)) as u64;
        let on_cpu: u64 = shares
            .iter()
            .filter(|share| share.device == Device::Cpu)
            .map(|share| share.bytes - idle * share.bytes_per_token)
            .sum();
        let cards = job
            .plan
            .copies()
            .into_iter()
            .flat_map(|copy| copy.shares().to_vec());
        let pinned: u64 = cards.map(|share| share.pinned_bytes).sum();
        // Each copy of the model has two chunks in memory, with both passes at every position read.
        let held = job.questions().max(job.pass_questions()).min(
            settings
                .chunk_size
                .saturating_mul(2 * job.plan.copies().len()),
        );
        let readings = (2 * (settings.positions.len() + 1)).max(further::held(job));
        let vectors = readings * settings.sites.len() * config.layers;
        Ok(Self {
            name,
            questions: job.questions(),
            revisited: job.pass_questions(),
            download: job.checkpoint.pending_download()?,
            main_memory: on_cpu
                + pinned
                + (held * vectors * config.width * value_bytes(job, manifest)) as u64,
            seconds: None,
            placement: job.plan.copies().iter().flat_map(placement).collect(),
        })
    }
}

/// About how many tokens the largest chunk would hold in the cache, were there room for all.
fn cached_tokens(job: &Job, settings: &Extraction) -> usize {
    let largest = job.chunks.iter().max_by_key(|chunk| chunk.records().len());
    let Some(chunk) = largest.filter(|_| job.pending_passes.is_empty()) else {
        return usize::MAX;
    };
    let cost = Cost::new(
        job.checkpoint,
        &job.prompter,
        chunk.records().iter(),
        settings,
    );
    let mut opening = truthpath_model::Query::new("");
    opening.system = settings.system.as_deref();
    let shared = job
        .prompter
        .prompt_for(&opening)
        .map_or(0, |prompt| prompt.tokens().len());
    shared + (cost.tokens * chunk.records().len() as f64) as usize
}

fn value_bytes(job: &Job, manifest: &Manifest) -> usize {
    tensors::value_bytes(manifest.dtype(Some(job.plan.precision())))
}

fn stored_per_question(job: &Job, manifest: &Manifest) -> usize {
    let (config, settings) = (job.checkpoint.config(), &manifest.settings.extraction);
    let vectors = settings.captures().len() * config.width * value_bytes(job, manifest);
    let scores = 2 * settings.positions.len() * size_of::<f64>();
    settings.sites.len() * config.layers * (vectors + scores) + TEXT_BYTES_PER_QUESTION
}

fn probing_memory(questions: usize, width: usize) -> u64 {
    // The solver works on a copy.
    let layer = 2 * bytes_per_layer(questions, width);
    (layer * (PROBING_BUDGET / layer.max(1)).clamp(1, rayon::current_num_threads())) as u64
}

fn placement(plan: &Plan) -> Vec<String> {
    let shares = plan.shares().iter().map(|share| {
        format!(
            "on {}: {}{} for layers {} to {} in {}",
            share.device,
            bytes(share.bytes),
            of_free(share.free_bytes),
            share.layers.start,
            share.layers.end.saturating_sub(1),
            plan.precision()
        )
    });
    shares.collect()
}

fn of_free(free: Option<u64>) -> String {
    free.map(|free| format!(" (of {} free)", bytes(free)))
        .unwrap_or_default()
}

impl fmt::Display for Needs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for model in &self.models {
            writeln!(
                f,
                "{}: {} questions to answer",
                printable(&model.name),
                model.questions
            )?;
            if model.revisited > 0 {
                writeln!(f, "  further passes: {} questions", model.revisited)?;
            }
            writeln!(f, "  download: {}", bytes(model.download))?;
            for share in &model.placement {
                writeln!(f, "  memory {share}")?;
            }
            writeln!(
                f,
                "  main memory in all: {}{}",
                bytes(model.main_memory),
                of_free(self.free_memory)
            )?;
            if let Some(seconds) = model.seconds {
                writeln!(f, "  time: roughly {}", duration(seconds))?;
            }
        }
        if self.models.is_empty() {
            writeln!(f, "No question is left to answer.")?;
        }
        for gradients in &self.gradients {
            write!(f, "{gradients}")?;
        }
        let place = |disk: &Disk| {
            format!(
                "{} in {}",
                of_free(disk.free),
                printable(&disk.path.display().to_string())
            )
        };
        writeln!(f, "Memory for probing: {}", bytes(self.probing_memory))?;
        writeln!(
            f,
            "Download: {}{}",
            bytes(self.download()),
            place(&self.cache_disk)
        )?;
        write!(f, "Disk: {}{}", bytes(self.disk), place(&self.run_disk))
    }
}
