//! Probes fitted afresh to each variant, since a flip of the stored probe may be mere damage.

use std::collections::HashMap;
use std::path::Path;

use truthpath_probe::{Folds, for_each_layer};

use super::Variant;
use crate::base::{Error, Result, Unit};
use crate::experiments::shared::refits::{self, cross_fit};
use crate::experiments::shared::rescoring::PassReadings;
use crate::experiments::steps::StepContext;
use crate::probing::{self, bytes_per_layer};
use crate::store::rows::Capture;

/// At the best layer, and all on the same questions and folds: those that have every variant.
pub fn make(context: &mut StepContext, into: &Path) -> Result<()> {
    let (probed, repeat) = (context.probed, context.step.repeat);
    let Some(layer) = probed.layer else {
        return refits::write(into, probed, []);
    };
    if let Some(why) = super::too_shallow(probed) {
        let unfitted = |one: Variant| (one.name, Some(layer), Err(why.clone()));
        return refits::write(into, probed, Variant::ALL.map(unfitted));
    }
    let pair = probed.pair;
    let ((site, position), width) = (pair.reading(), pair.model.width);

    let pass = PassReadings::open(context)?;
    let passed = pass.layer(layer)?;
    let clean = context
        .sample
        .layer(site, Capture::Clean(position), layer)?;
    let knockout = (context.sample).layer(site, Capture::Knockout(position), layer)?;
    let trials = pass.trials.iter().filter(|trial| trial.read);
    let keys = trials.map(|trial| (&*trial.variant, trial.row));
    let mut activations: HashMap<_, _> = keys.zip(passed.chunks_exact(width)).collect();
    for (variant, values) in [(Variant::CLEAN, &clean), (Variant::QUESTION, &knockout)] {
        let keys = probed.questions.iter().map(|one| (variant.name, one.row));
        activations.extend(keys.zip(values.chunks_exact(width)));
    }

    let has = |row, variant: &Variant| activations.contains_key(&(variant.name, row));
    let members = probed.questions.iter();
    let members: Vec<_> = members
        .filter(|one| Variant::ALL.iter().all(|variant| has(one.row, variant)))
        .collect();
    let labels: Vec<_> = members.iter().filter_map(|one| one.correct).collect();
    let groups: Vec<_> = members.iter().filter_map(|one| one.group).collect();
    let count = pair.manifest.settings.probing.folds;
    let folds = match members.len() {
        0 => Err(super::NO_ECHO.to_owned()),
        _ => Folds::stratified(&labels, &groups, count, pair.seed(repeat))
            .map_err(|why| why.to_string()),
    };

    let task = format!("Echo probes for {}", pair.label_under(repeat));
    let advance = (context.events).counting(task, Unit::Probes, Variant::ALL.len());
    let (params, bytes) = (probing::params(pair), bytes_per_layer(labels.len(), width));
    let fits = for_each_layer(Variant::ALL.len(), bytes, |number| {
        let name = Variant::ALL[number].name;
        let rows = members.iter().map(|one| activations[&(name, one.row)]);
        let fit = cross_fit(&rows.collect::<Vec<_>>().concat(), &labels, &folds, &params);
        advance();
        Ok::<_, Error>((name, Some(layer), fit))
    })?;
    refits::write_for(into, &members, fits)
}
