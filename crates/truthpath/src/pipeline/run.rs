//! The entry points, which put the stages in order.

use std::iter::repeat;
use std::path::Path;

use super::inputs::Inputs;
use super::resume::{Merged, merge, without_idle_entries};
use super::schedule::{GradientJob, Schedule};
use super::settle::settle;
use super::{Needs, analysis, withdrawn};
use crate::base::{Event, Events, Result};
use crate::config::{Sample, Shard, Study};
use crate::detector::training::Demand;
use crate::experiments::steps_of;
use crate::inference;
use crate::report::{FigureStyle, Summary};
use crate::store::{Access, Folder, Lock, Manifest, Sealed};

/// How a process behaves, as opposed to what it computes.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RunOptions {
    /// Whether to wait for a folder that another process holds, instead of failing.
    pub wait: bool,
    /// The printed width of the files in `figures/`, in inches. Without it they suit a screen.
    pub figure_width: Option<f64>,
    /// Whether those files lack their titles and notes, which a paper's caption would hold.
    pub bare_figures: bool,
}

impl RunOptions {
    pub(super) fn figure_style(&self) -> Result<FigureStyle> {
        FigureStyle::new(self.figure_width, self.bare_figures)
    }
}

/// Computes whatever the study's folder still lacks, then writes its tables, figures and page.
///
/// Access to every model, memory and disk are checked before any weights are downloaded.
pub fn run(
    study: &Study,
    options: &RunOptions,
    on_event: impl Fn(Event<'_>) + Send + Sync + 'static,
) -> Result<Summary> {
    let (events, style) = (Events::new(on_event), options.figure_style()?);
    let (study, folder, inputs) = &settle(study, &events)?;
    let (_lock, manifest, jobs) = extract(study, folder, inputs, None, options, &events)?;
    analysis::analyse(folder, manifest, &jobs, None, style, &events)
}

/// Makes one shard's chunks and further passes, and its share of the gradients where the probes are
/// already fitted. Any number of shards may work in a folder at once; a last [`run`] finishes the study.
pub fn run_shard(
    study: &Study,
    shard: Shard,
    options: &RunOptions,
    on_event: impl Fn(Event<'_>) + Send + Sync + 'static,
) -> Result<()> {
    let events = Events::new(on_event);
    let (study, folder, inputs) = &settle(study, &events)?;
    let (_lock, manifest, jobs) = extract(study, folder, inputs, Some(shard), options, &events)?;
    jobs.iter()
        .try_for_each(|job| analysis::run_gradient_steps(folder, &manifest, job, &events))
}

/// Writes a run folder's tables, figures and page again, without its models or question files.
pub fn report(
    folder: impl AsRef<Path>,
    options: &RunOptions,
    on_event: impl Fn(Event<'_>) + Send + Sync + 'static,
) -> Result<Summary> {
    let (events, style) = (Events::new(on_event), options.figure_style()?);
    let folder = Folder::of_run(folder.as_ref())?;
    let _lock = folder.lock(Access::Exclusive, options.wait, &events)?;
    let mut manifest = folder.run_manifest()?;
    let frozen = withdrawn::freeze(&mut manifest, &folder, &events)?;
    analysis::analyse(&folder, manifest, &[], frozen, style, &events)
}

/// Works out what [`run`], or a shard, would download, hold and write, and roughly how long it would
/// take. It fetches no weights and leaves the run folder untouched.
pub fn dry_run(
    study: &Study,
    shard: Option<Shard>,
    _options: &RunOptions,
    on_event: impl Fn(Event<'_>) + Send + Sync + 'static,
) -> Result<Needs> {
    let events = Events::new(on_event);
    let (study, folder, inputs) = &settle(study, &events)?;
    needs(study, folder, inputs, shard, &events)
}

pub(super) fn needs(
    study: &Study,
    folder: &Folder,
    inputs: &Inputs,
    shard: Option<Shard>,
    events: &Events,
) -> Result<Needs> {
    let stored = manifest_with_work(folder)?;
    let schedule = Schedule::new(stored, study, inputs, folder, shard, events)?;
    let mut needs = Needs::new(&schedule, &inputs.hub, folder, shard.is_none())?;
    needs.add_times(&schedule, &inputs.style)?;
    Ok(needs)
}

/// What a study needs its models for after every question is answered.
#[derive(Default)]
pub struct Rounds {
    /// Further passes on a balanced sample.
    pub passes: bool,
    /// Gradients, which also wait for the probes.
    pub gradients: bool,
}

/// Checks the study's data and its access to the models, and starts its run folder. It uses no
/// device, so it suits a cluster's login node.
pub fn register(
    study: &mut Study,
    on_event: impl Fn(Event<'_>) + Send + Sync + 'static,
) -> Result<Rounds> {
    let events = Events::new(on_event);
    let (folder, inputs);
    (*study, folder, inputs) = settle(study, &events)?;
    for model in &inputs.models {
        model.checkpoint.pending_download()?;
    }
    let _lock = folder.lock(Access::Exclusive, false, &events)?;
    let Merged {
        mut manifest,
        models,
        datasets,
    } = merge(manifest_with_work(&folder)?, study, &inputs)?;
    for (&(_, model), &(_, data)) in models.iter().flat_map(|model| repeat(model).zip(&datasets)) {
        if !folder
            .chunks(manifest.pair(model, data))
            .iter()
            .all(Sealed::exists)
        {
            withdrawn::check_answering(&manifest, &folder)?;
        }
    }
    withdrawn::retire(&mut manifest, study, &folder, &events)?;
    folder.save_manifest(&manifest)?;
    let experiments = study.members();
    let mut rounds = Rounds::default();
    for pair in manifest.pairs() {
        for step in steps_of(&experiments, pair) {
            rounds.gradients |= step.gradients > 0;
            rounds.passes |= (step.pass).is_some_and(|pass| pass.sample(pair) == Sample::Balanced);
        }
    }
    Ok(rounds)
}

/// Brings the weights of the study's models into the cache, for machines that cannot reach the hub.
pub fn download_weights(
    study: &Study,
    on_event: impl Fn(Event<'_>) + Send + Sync + 'static,
) -> Result<()> {
    let hub = Events::new(on_event).hub();
    for source in &study.models {
        truthpath_model::Checkpoint::open(source, &hub)?.weights()?;
    }
    Ok(())
}

pub(crate) fn open(study: &Study, demand: Demand, events: &Events) -> Result<(Folder, Inputs)> {
    let folder = Folder::at(study.check()?)?;
    let inputs = Inputs::open(study, demand, folder.manifest()?.as_ref(), events)?;
    for model in &inputs.models {
        study.check_model(&model.entry.name, model.checkpoint.config())?;
    }
    Ok((folder, inputs))
}

/// The manifest, without models and datasets that have no finished chunk.
pub(super) fn manifest_with_work(folder: &Folder) -> Result<Option<Manifest>> {
    Ok(folder
        .manifest()?
        .and_then(|manifest| without_idle_entries(manifest, folder)))
}

/// Computes the missing chunks and passes. The gradient jobs are returned, since they need the probes.
pub(crate) fn extract<'a>(
    study: &Study,
    folder: &Folder,
    inputs: &'a Inputs,
    shard: Option<Shard>,
    options: &RunOptions,
    events: &Events,
) -> Result<(Lock, Manifest, Vec<GradientJob<'a>>)> {
    let access = if shard.is_some() {
        Access::Shared
    } else {
        Access::Exclusive
    };
    let lock = folder.lock(access, options.wait, events)?;

    let turn = folder.lock_manifest()?;
    let stored = match access {
        // Another shard may be in the middle of a model's first chunk.
        Access::Shared => folder.manifest()?,
        Access::Exclusive => manifest_with_work(folder)?,
    };
    let schedule = Schedule::new(stored, study, inputs, folder, shard, events)?;
    Needs::new(&schedule, &inputs.hub, folder, shard.is_none())?.check()?;
    folder.save_manifest(&schedule.manifest)?;
    drop(turn);

    for job in schedule.jobs {
        inference::extract(job, &schedule.manifest, &inputs.style, folder, events)?;
    }
    Ok((lock, schedule.manifest, schedule.gradients))
}
