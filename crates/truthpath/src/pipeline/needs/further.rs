//! What the experiments add to a study's needs.

use std::fmt;

use truthpath_model::{PromptStyle, Prompter};
use truthpath_report::printable;

use super::{Cost, TEXT_BYTES_PER_QUESTION, placement};
use crate::base::{Result, duration, list};
use crate::experiments::steps_of;
use crate::inference::Job;
use crate::inference::passes::Pass;
use crate::pipeline::schedule::{GradientJob, Schedule};
use crate::store::{Folder, Manifest, Pair};

/// The clean pass, the pass that is differentiated, and the way back.
const SEQUENCES_PER_GRADIENT: f64 = 3.0;
/// As `ASSUMED_EFFICIENCY`, for the portable kernels under autodiff.
const GRADIENT_EFFICIENCY: f64 = 0.25;

/// Each pass of each chunk, with the chunk's size.
fn passes<'j>(job: &'j Job) -> impl Iterator<Item = (usize, &'j Pass)> {
    job.pending_passes
        .iter()
        .flat_map(|(chunk, passes)| passes.iter().map(|pass| (chunk.rows.len(), pass)))
}

/// The most bytes that the job's passes write.
pub fn stored(job: &Job, value_bytes: usize) -> usize {
    let config = job.checkpoint.config();
    let layer = config.width * value_bytes + size_of::<f64>();
    let bytes = |pass: &Pass| pass.readings * pass.layers.unwrap_or(config.layers) * layer;
    passes(job)
        .map(|(size, pass)| size * (bytes(pass) + TEXT_BYTES_PER_QUESTION / 2))
        .sum()
}

pub fn sequences(job: &Job) -> f64 {
    let all = job.checkpoint.config().layers;
    let share = |pass: &Pass| pass.layers.unwrap_or(all) as f64 / all as f64;
    passes(job)
        .map(|(size, pass)| size as f64 * pass.sequences * share(pass))
        .sum()
}

/// The most readings of a question that are in memory: from the engine, and on their way to disk.
pub fn held(job: &Job) -> usize {
    let readings = |passes: &[Pass]| passes.iter().map(|pass| pass.readings).sum::<usize>();
    let each = job
        .pending_passes
        .iter()
        .map(|(_, passes)| 2 * readings(passes));
    each.max().unwrap_or(0)
}

pub fn has_probing_left(pair: Pair, folder: &Folder) -> bool {
    let mut steps = steps_of(&pair.reporting().experiments, pair).into_iter();
    pair.repeats()
        .any(|repeat| !folder.scores(pair, repeat).exists())
        || steps.any(|step| !step.sealed(folder, pair).exists())
}

/// One model's gradient experiments, which load it a second time.
#[derive(Clone, Debug)]
pub struct GradientNeeds {
    model: String,
    questions: usize,
    differentiates: bool,
    /// Unless answering already counts it.
    pub download: u64,
    /// Where the whole model would go, or why it does not fit.
    placement: Result<Vec<String>, String>,
    left_out: String,
    seconds: Option<f64>,
}

impl GradientNeeds {
    pub fn all(schedule: &Schedule) -> Result<Vec<Self>> {
        let needs = |job: &GradientJob| {
            let counted = schedule.jobs.iter().any(|other| other.model == job.model);
            Ok(Self {
                model: schedule.manifest.models[job.model].name.clone(),
                questions: job.questions,
                differentiates: job.loader.options.gradients,
                download: if counted || job.questions == 0 {
                    0
                } else {
                    job.loader.checkpoint.pending_download()?
                },
                placement: job.plan.as_ref().map(placement).map_err(Clone::clone),
                left_out: list(&job.left_out),
                seconds: None,
            })
        };
        schedule.gradients.iter().map(needs).collect()
    }

    pub fn add_time(
        &mut self,
        job: &GradientJob,
        manifest: &Manifest,
        style: &PromptStyle,
    ) -> Result<()> {
        if let Ok(plan) = &job.plan {
            let prompter = Prompter::new(&job.loader.checkpoint, style)?;
            let settings = &manifest.settings.extraction;
            let cost = Cost::new(
                &job.loader.checkpoint,
                &prompter,
                job.examples.iter(),
                settings,
            );
            let flops = self.questions as f64 * SEQUENCES_PER_GRADIENT * cost.sequence;
            self.seconds = Some(flops / (plan.matmul_rate()? * GRADIENT_EFFICIENCY));
        }
        Ok(())
    }
}

impl fmt::Display for GradientNeeds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let model = printable(&self.model);
        let purpose = if self.differentiates {
            "gradients"
        } else {
            "edits"
        };
        writeln!(f, "{model} with {purpose}: {} questions", self.questions)?;
        match &self.placement {
            Ok(shares) => (shares.iter()).try_for_each(|share| writeln!(f, "  memory {share}"))?,
            Err(why) => writeln!(f, "  does not fit with all its layers: {}", printable(why))?,
        }
        if !self.left_out.is_empty() {
            writeln!(
                f,
                "  gradient steps left out: {}. Name each in --experiments to try with only the layers up to the probe's.",
                self.left_out
            )?;
        }
        match self.seconds {
            Some(seconds) => writeln!(f, "  time: roughly {}", duration(seconds)),
            None => Ok(()),
        }
    }
}
