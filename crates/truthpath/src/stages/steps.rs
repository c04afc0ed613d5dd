//! The experiments' work after probing. Each step leaves one sealed folder of per-question results.

use std::path::Path;

use serde_json::{Value, json};
use truthpath_extract::Engine;
use truthpath_model::Tokenizer;

use super::passes::Pass;
use super::probed::Probed;
use super::sample::{Sample, all_sound};
use crate::event::Events;
use crate::runner::Runner;
use crate::schedule::GradientJob;
use crate::store::Folder;
use crate::store::manifest::Pair;
use crate::store::sealed::{Sealed, State};
use crate::store::table::{self, Row};
use crate::{Error, Experiment, Result};

pub struct Step {
    /// Its folder's name.
    pub name: String,
    /// The seed whose probes it starts from, counted from 0.
    pub repeat: usize,
    /// Any setting that it depends on, beyond those of the probes.
    pub key: Value,
    /// The pass that it reads.
    pub pass: Option<Pass>,
    /// How many questions it sends through the model with gradients.
    pub gradients: usize,
    /// Another dataset whose chunks it reads. It waits, unnoticed, until that one is in the results.
    pub partner: Option<String>,
    pub make: Box<Make>,
}

/// Writes the step's files into the folder.
pub type Make = dyn Fn(&mut Workshop, &Path) -> Result<()>;

impl Step {
    /// A step that needs neither a pass nor the model.
    pub fn new(
        name: String,
        repeat: usize,
        make: impl Fn(&mut Workshop, &Path) -> Result<()> + 'static,
    ) -> Self {
        Self {
            name,
            repeat,
            key: Value::Null,
            pass: None,
            gradients: 0,
            partner: None,
            make: Box::new(make),
        }
    }

    pub fn sealed(&self, folder: &Folder, pair: Pair) -> Sealed {
        let pass = self.pass.as_ref().map(|pass| (pass.seed, &pass.key));
        let key = json!([pair.scores_key(self.repeat), pair.reading(), pass, self.key]);
        folder.step(pair, &self.name, key)
    }
}

/// One file of each step, or `None` if a step is not done.
pub fn read<R: Row>(probed: &Probed, steps: &[Step], file: &str) -> Result<Option<Vec<Vec<R>>>> {
    let read = |step: &Step| {
        let sealed = step.sealed(probed.chunks.folder, probed.pair);
        (sealed.state() == State::Sound).then(|| table::read_parquet(&sealed.path().join(file)))
    };
    let files: Option<Result<_>> = steps.iter().map(read).collect();
    files.transpose()
}

/// What a step may use. Its chunks and its pass are sound.
pub struct Workshop<'w, 'a> {
    pub probed: &'w Probed<'a>,
    pub sample: &'w Sample<'a>,
    pub partner: Option<(&'w Probed<'a>, &'w Sample<'a>)>,
    pub step: &'w Step,
    pub events: &'w Events,
    model: &'w mut GradientModel<'a>,
}

impl Workshop<'_, '_> {
    /// The model with gradients and at least its first `layers`, and its tokenizer.
    pub fn engine(&mut self, layers: usize) -> Result<(&mut Engine, &Tokenizer)> {
        let loaded = match self.model.loaded.take().filter(|kept| kept.0 >= layers) {
            Some(kept) => kept,
            None => {
                let (layers, runner) = (layers.max(self.model.least), self.runner()?);
                (
                    layers,
                    runner.engine(layers, true)?,
                    runner.checkpoint.tokenizer()?,
                )
            }
        };
        let loaded = self.model.loaded.insert(loaded);
        Ok((&mut loaded.1, &loaded.2))
    }

    /// For a step that loads engines of its own. Frees the one that is loaded.
    pub fn runner(&mut self) -> Result<Runner> {
        let name = self.probed.pair.model.name.clone();
        let job =
            (self.model.job).ok_or_else(|| Error::Setting(format!("{name} is not loaded")))?;
        self.model.loaded = None;
        Ok(Runner {
            checkpoint: job.checkpoint.clone(),
            name,
            options: job.options.clone(),
            events: self.events.clone(),
        })
    }
}

/// Loaded when a step first asks for it, with the layers that all of the model's datasets need.
struct GradientModel<'a> {
    job: Option<&'a GradientJob<'a>>,
    least: usize,
    loaded: Option<(usize, Engine, Tokenizer)>,
}

/// Makes one model's missing steps as far as it can, and says of each experiment that stays
/// unfinished why. With `only_gradients`, as in a shard, it makes none but the job's.
pub fn run<'a>(
    pairs: &[Probed<'a>],
    job: Option<&'a GradientJob<'a>>,
    only_gradients: bool,
    events: &Events,
) -> Result<Vec<String>> {
    let deepest = pairs.iter().filter_map(|probed| probed.layer).max();
    let mut model = GradientModel {
        job,
        least: deepest.map_or(1, |layer| layer + 1),
        loaded: None,
    };
    let mut unfinished = Vec::new();
    for probed in pairs {
        for &experiment in &probed.pair.reporting().experiments {
            if let Some(why) = finish(
                experiment,
                probed,
                pairs,
                &mut model,
                only_gradients,
                events,
            )? {
                let pair = probed.pair.label();
                unfinished.push(format!(
                    "`{experiment}` is not in the results of {pair}: {why}."
                ));
            }
        }
    }
    Ok(unfinished)
}

/// Returns why the experiment cannot be finished. A step may read the ones before it, unless both
/// use gradients.
fn finish<'a>(
    experiment: Experiment,
    probed: &Probed<'a>,
    pairs: &[Probed<'a>],
    model: &mut GradientModel<'a>,
    only_gradients: bool,
    events: &Events,
) -> Result<Option<String>> {
    let (pair, folder) = (probed.pair, probed.chunks.folder);
    let advice =
        |what: String| format!("{what}; pass `--experiments {experiment}` to `truthpath run`");
    let mut passed_over = None;
    for step in experiment.procedure().steps(pair) {
        let sealed = step.sealed(folder, pair);
        match sealed.state() {
            State::Sound => continue,
            State::Damaged(fault) => {
                events.notice(format!("{} is damaged ({fault})", sealed.path().display()));
            }
            State::Missing | State::Stale => {}
        }
        let partner = (pairs.iter())
            .find(|other| step.partner.as_ref() == Some(&other.pair.dataset.name))
            .and_then(|other| Some((other, other.chunks.sample().ok()?)));
        if step.partner.is_some() && partner.is_none() {
            continue;
        }
        if step.gradients == 0 && (only_gradients || passed_over.is_some()) {
            break;
        }
        if step.gradients > 0 && !model.job.is_some_and(|job| job.holds(pair, &step)) {
            let misfit = model.job.and_then(|job| job.plan.as_ref().err());
            passed_over = Some(advice(match misfit {
                Some(why) => format!("gradients do not fit ({why})"),
                None => "it needs the model".into(),
            }));
            continue;
        }
        let inputs = probed.chunks.sample().and_then(|sample| {
            let chunks = step.pass.as_ref().map(|pass| pass.chunks(folder, pair));
            all_sound(&chunks.unwrap_or_default(), "further chunks").map(|()| sample)
        });
        let sample = match inputs {
            Ok(sample) => sample,
            Err(missing) => return Ok(Some(advice(missing))),
        };
        let _claim = sealed.claim()?;
        if sealed.state() != State::Sound {
            let mut workshop = Workshop {
                probed,
                sample,
                partner,
                step: &step,
                events,
                model,
            };
            sealed.make(|into| (step.make)(&mut workshop, into))?;
        }
    }
    Ok(passed_over)
}
