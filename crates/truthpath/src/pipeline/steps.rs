//! Computes the steps that the chosen experiments still lack.

use super::schedule::GradientJob;
use crate::base::{Events, Result};
use crate::experiments::steps::{GradientModel, Step, StepContext};
use crate::experiments::steps_of;
use crate::probing::Probed;
use crate::store::{State, all_sound};

/// Computes one model's steps.
pub struct StepRunner<'r, 'a> {
    /// The model on each of its datasets.
    pub pairs: &'r [Probed<'a>],
    /// The gradient steps that this process may compute.
    pub job: Option<&'r GradientJob<'r>>,
    /// Set in a shard, which computes no steps but the job's.
    pub only_gradients: bool,
    pub events: &'r Events,
}

impl<'a> StepRunner<'_, 'a> {
    /// Returns a notice for each experiment that stays unfinished.
    pub fn run(&self) -> Result<Vec<String>> {
        let mut model = GradientModel::new(self.job.map(|job| job.loader.clone()), self.pairs);
        let mut unfinished = Vec::new();
        for probed in self.pairs {
            for &experiment in &probed.pair.reporting().experiments {
                let steps = steps_of(&[experiment], probed.pair);
                if let Some(why) = self.finish(&steps, probed, &mut model)? {
                    unfinished.push(format!(
                        "Some or all of `{experiment}` is not in the results of {}: {why}; pass \
                         `--experiments {experiment}` to `truthpath run`.",
                        probed.pair.label()
                    ));
                }
            }
        }
        Ok(unfinished)
    }

    /// Computes one experiment's missing steps, or returns why it cannot. A step may read the ones
    /// before it, unless both use gradients.
    fn finish(
        &self,
        steps: &[Step],
        probed: &Probed<'a>,
        model: &mut GradientModel,
    ) -> Result<Option<String>> {
        let (pair, folder, events) = (probed.pair, probed.chunks.folder, self.events);
        let mut skipped = None;
        for step in steps {
            let sealed = step.sealed(folder, pair);
            if sealed.check(events) {
                continue;
            }
            let partner = (self.pairs.iter())
                .find(|other| step.partner.as_ref() == Some(&other.pair.dataset.name))
                .and_then(|other| Some((other, step.sample(other).ok()?)));
            if step.partner.is_some() && partner.is_none() {
                continue;
            }
            if step.gradients == 0 && (self.only_gradients || skipped.is_some()) {
                break;
            }
            if step.gradients > 0 && !self.job.is_some_and(|job| job.includes(pair, step)) {
                skipped = Some(match self.job.and_then(|job| job.plan.as_ref().err()) {
                    Some(why) => format!("gradients do not fit ({why})"),
                    None => "it needs the model".into(),
                });
                continue;
            }
            let inputs = step.sample(probed).and_then(|sample| {
                let chunks = step.pass.as_ref().map(|pass| pass.chunks(folder, pair));
                all_sound(&chunks.unwrap_or_default(), "further chunks").map(|()| sample)
            });
            let sample = match inputs {
                Ok(sample) => sample,
                Err(missing) => return Ok(Some(missing)),
            };
            let _claim = sealed.claim()?;
            if sealed.state() != State::Sound {
                let mut context = StepContext {
                    probed,
                    sample,
                    partner,
                    step,
                    events,
                    model,
                };
                sealed.make(|into| (step.make)(&mut context, into))?;
            }
        }
        Ok(skipped)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use super::*;
    use crate::config::Experiment;
    use crate::probing::Chunks;
    use crate::store::Folder;

    fn copy(from: &Path, to: &Path) {
        if from.is_dir() {
            fs::create_dir_all(to).unwrap();
            for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
                copy(&entry.path(), &to.join(entry.file_name()));
            }
        } else {
            fs::copy(from, to).unwrap();
        }
    }

    #[test]
    fn in_a_format_1_run_only_a_step_with_a_raised_version_is_computed_again() {
        let root = tempfile::tempdir().unwrap();
        let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1/run");
        copy(fixture.as_ref(), root.path());
        let folder = Folder::of_run(root.path()).unwrap();
        let manifest = folder.run_manifest().unwrap();
        let pair = manifest.pair(0, 0);
        let pairs = [Probed::open(Chunks::new(pair, &folder)).unwrap()];
        let runner = StepRunner {
            pairs: &pairs,
            job: None,
            only_gradients: false,
            events: &Events::new(|_| {}),
        };
        let mut model = GradientModel::new(None, &pairs);
        // A seal holds the time that its step took, so it changes whenever the step is computed.
        let mut seals_after = |steps: &[Step]| -> (_, Vec<_>) {
            let missing = runner.finish(steps, &pairs[0], &mut model).unwrap();
            let seal = |step: &Step| step.sealed(&folder, pair).path().join("seal.json");
            (
                missing,
                steps
                    .iter()
                    .map(|step| fs::read(seal(step)).unwrap())
                    .collect(),
            )
        };

        let mut steps = steps_of(&[Experiment::Patching, Experiment::AnswerOnly], pair);
        let (_, stored) = seals_after(&steps);
        let original = Path::new(fixture).join("results/llama/quiz/patching-0/seal.json");
        assert_eq!(stored[0], fs::read(original).unwrap());

        steps[0].version = 2;
        let (missing, raised) = seals_after(&steps);
        assert_eq!(missing, None);
        assert_ne!(raised[0], stored[0]);
        assert_eq!(raised[1], stored[1]);
        assert_eq!(seals_after(&steps).1, raised);

        // A corrected pass makes its chunks stale, and with them the step that reads them.
        steps[1].pass.as_mut().unwrap().version = 2;
        let (missing, _) = seals_after(&steps);
        assert_eq!(missing.unwrap(), "0 of its 2 further chunks are done");
    }
}
