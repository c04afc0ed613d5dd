//! Whether the signal that survives the knockout is read from the reply's own copy of the question.

mod claims;
mod figures;
mod fits;
mod trials;
mod variants;

use serde_json::json;
use truthpath_probe::Bootstrap;
use truthpath_report::Section;

use super::shared::refits::Refits;
use super::shared::rescoring::{self, Rescored};
use super::steps::Step;
use super::{Findings, Procedure, Results};
use crate::base::Result;
use crate::inference::passes::Pass;
use crate::probing::measures::{MeasureRow, by_layer, compare};
use crate::probing::{Case, Probed, RESAMPLES, Rankings};
use crate::store::Pair;
use variants::Variant;

const NAME: &str = "echo_knockout";
const FLIP_RATE: &str = "flip_rate";
const AUROC: &str = "refit_auroc";
/// The group whose verdict of "correct" survives the knockout.
const SURVIVORS: &str = "A/said_correct";
const NO_ECHO: &str = "no reply restates its subject before its answer";

pub struct EchoKnockout;

/// One pass serves every seed, because it costs several times as much as the replies did.
fn pass(pair: Pair) -> Pass {
    let layers = (pair.reporting().echo_layers).filter(|&layers| layers < pair.model.layers);
    Pass {
        seed: pair.seed(0),
        key: json!(layers),
        layers,
        readings: Variant::ALL.len() - 2,
        ..Pass::new(NAME, 4.5, trials::trials)
    }
}

/// Why nothing is known at the best layer, if the pass stops before it.
fn too_shallow(probed: &Probed) -> Option<String> {
    let depth = pass(probed.pair).depth(probed.pair);
    let best = probed.layer.filter(|&best| best >= depth)?;
    Some(format!(
        "the best layer, {best}, is not among the first {depth}; pass --echo-layers {}",
        best + 1
    ))
}

fn scoring_steps(pair: Pair) -> Vec<Step> {
    rescoring::each_seed(NAME, pair, |_| pass(pair))
}

fn fitting_steps(pair: Pair) -> Vec<Step> {
    let step = |repeat| Step {
        pass: Some(pass(pair)),
        ..Step::new(format!("echo_probes-{repeat}"), repeat, fits::make)
    };
    pair.repeats().map(step).collect()
}

impl Procedure for EchoKnockout {
    fn steps(&self, pair: Pair) -> Vec<Step> {
        let steps = [scoring_steps(pair), fitting_steps(pair)];
        steps.into_iter().flatten().collect()
    }

    fn present(&self, results: &Results, out: &mut Findings) -> Result<()> {
        let (mut rows, mut notices) = (Vec::new(), Vec::new());
        for probed in results.pairs {
            let scores = Rescored::read_all(probed, &scoring_steps(probed.pair))?;
            let Some((scores, fresh)) = scores.zip(Fresh::read(probed)?) else {
                continue;
            };
            claims::judge(&mut out.claims, probed, &fresh);
            let Some(both) = scores.get(Variant::BOTH.name) else {
                notices.push(format!(
                    "{}: {NO_ECHO}. `--prompt sentence` gives replies that do.",
                    probed.pair.label()
                ));
                continue;
            };
            for variant in Variant::flipping() {
                let own = scores.get(variant.name);
                rows.extend(flip_rates(probed, variant, |case| match own {
                    Some(own) => own.p(case),
                    // The question's knockout is the chunks' own.
                    None if variant == Variant::QUESTION => both.p(case).and(Some(case.knockout)),
                    None => None,
                }));
                if let Some(own) = own {
                    rows.push(own.changed_tokens(probed, &format!("tokens_{}", variant.name)));
                    notices.extend(own.faults(probed));
                }
            }
            rows.extend(fresh.rows(probed));
            notices
                .extend(too_shallow(probed).map(|why| format!("{}: {why}.", probed.pair.label())));
            notices.extend(weak_control(
                probed,
                both,
                scores.get(Variant::EXAMPLES.name),
            ));
        }
        let section = notices
            .iter()
            .fold(Section::new("Echo knockout"), Section::notice);
        let section = section
            .figure(out.figure(NAME, figures::flips(results, &rows)))
            .figure(out.figure("echo_knockout_auroc", figures::aurocs(results, &rows)));
        out.sections.push(section);
        out.table(NAME, &rows)
    }
}

fn flip_rates(
    probed: &Probed,
    variant: Variant,
    p: impl Fn(&Case) -> Option<f64>,
) -> Vec<MeasureRow> {
    let measure = format!("{FLIP_RATE}_{}", variant.name);
    let flips = |case: &Case| Some(f64::from(case.flips(p(case)?)));
    let mut rows = by_layer(probed, &measure, flips);
    rows.extend((0..probed.pair.model.layers).map(|layer| {
        let found = compare(probed, layer, |case| {
            flips(case).filter(|_| case.said_correct())
        });
        MeasureRow::new(
            probed,
            layer,
            [&measure, SURVIVORS],
            found.sizes[1],
            &found.a,
        )
    }));
    let depth = pass(probed.pair).depth(probed.pair);
    rows.retain(|row| row.layer < Some(depth));
    rows
}

fn weak_control(probed: &Probed, echo: &Rescored, examples: Option<&Rescored>) -> Option<String> {
    let share = (100 * examples?.all_changed()).checked_div(echo.all_changed())?;
    (share < 95).then(|| {
        format!(
            "{}: the prompt has few tokens before the question, so the control on its examples blocks \
             only {share}% as many as the echo has.",
            probed.pair.label()
        )
    })
}

/// The probes that were fitted afresh, at the best layer.
struct Fresh {
    refits: Refits,
    layer: Option<usize>,
    /// The index of each question that they scored.
    members: Vec<usize>,
    /// Resamples the members.
    bootstrap: Bootstrap,
}

impl Fresh {
    fn read(probed: &Probed) -> Result<Option<Self>> {
        let refits = Refits::read(probed, &fitting_steps(probed.pair))?;
        Ok(refits.map(|refits| {
            let members =
                Vec::from_iter(refits.rows.iter().filter_map(|&row| probed.index_of(row)));
            let groups = Vec::from_iter(members.iter().map(|&index| probed.groups[index]));
            Self {
                bootstrap: Bootstrap::new(&groups, RESAMPLES, probed.pair.manifest.seed),
                members,
                layer: probed.layer,
                refits,
            }
        }))
    }

    /// The error says why a variant has no scores.
    fn scores(&self, variant: Variant) -> Result<Rankings, String> {
        self.refits.rankings(variant.name, self.layer)
    }

    /// Each variant's AUROC, and how far it lies under that with only the question blocked.
    fn rows(&self, probed: &Probed) -> Vec<MeasureRow> {
        let mut rows = Vec::new();
        for variant in Variant::ALL {
            let scores = || self.scores(variant);
            let auroc = scores().and_then(|scores| scores.estimate(&self.bootstrap));
            let loss = scores().and_then(|scores| {
                self.scores(Variant::QUESTION)?
                    .lead(&scores, &self.bootstrap)
            });
            for (measure, stat) in [(AUROC, auroc), ("refit_loss", loss)] {
                let names = [&format!("{measure}_{}", variant.name), "all"];
                rows.push(MeasureRow::new(
                    probed,
                    self.layer,
                    names,
                    self.members.len(),
                    &stat,
                ));
            }
        }
        rows
    }
}
