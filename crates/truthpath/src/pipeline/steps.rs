//! Makes the steps that the chosen experiments still lack.

use super::schedule::GradientJob;
use crate::base::{Events, Result};
use crate::config::Experiment;
use crate::experiments::steps::{GradientModel, StepContext};
use crate::experiments::steps_of;
use crate::probing::{Probed, all_sound};
use crate::store::State;

/// Makes one model's missing steps as far as it can, and says of each experiment that stays
/// unfinished why. With `only_gradients`, as in a shard, it makes none but the job's.
pub fn run(
    pairs: &[Probed],
    job: Option<&GradientJob>,
    only_gradients: bool,
    events: &Events,
) -> Result<Vec<String>> {
    let mut model = GradientModel::new(job.map(|job| job.loader.clone()), pairs);
    let mut unfinished = Vec::new();
    for probed in pairs {
        for &experiment in &probed.pair.reporting().experiments {
            if let Some(why) = finish(
                experiment,
                probed,
                pairs,
                job,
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
    job: Option<&GradientJob>,
    model: &mut GradientModel,
    only_gradients: bool,
    events: &Events,
) -> Result<Option<String>> {
    let (pair, folder) = (probed.pair, probed.chunks.folder);
    let advice =
        |what: String| format!("{what}; pass `--experiments {experiment}` to `truthpath run`");
    let mut passed_over = None;
    for step in steps_of(&[experiment], pair) {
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
        if step.gradients > 0 && !job.is_some_and(|job| job.includes(pair, &step)) {
            let misfit = job.and_then(|job| job.plan.as_ref().err());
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
            let mut context = StepContext {
                probed,
                sample,
                partner,
                step: &step,
                events,
                model,
            };
            sealed.make(|into| (step.make)(&mut context, into))?;
        }
    }
    Ok(passed_over)
}
