//! How far the knockout moves each probe.

use truthpath_probe::Density;
use truthpath_report::{Axis, Figure, Panel, Section};

use super::shared::charts::{
    Chart, Curve, INTERVALS, at_best_layers, density_curve, density_panel, density_points,
    of_dataset,
};
use super::{Findings, Procedure, Results};
use crate::base::Result;
use crate::probing::Probed;
use crate::probing::measures::{MIN_GROUP, by_layer};

pub struct DeltaP;

/// ΔP by layer for both pathways, on axes that the knockouts share.
pub fn chart(title: &'static str) -> Chart {
    let y = Axis::new("ΔP (points)").covering(-100.0, 20.0);
    Chart::percent(title, y, Curve::pathways("delta_p"))
}

pub const MEANING: &str =
    "ΔP is the change in the probe's probability of the class that it first predicted.";

impl Procedure for DeltaP {
    fn present(&self, results: &Results, out: &mut Findings) -> Result<()> {
        let of_pair = |probed| by_layer(probed, "delta_p", |case| Some(case.delta(case.knockout)));
        let rows: Vec<_> = results.pairs.iter().flat_map(of_pair).collect();
        out.table("delta_p", &rows)?;
        let lines = chart("ΔP with the Exact Tokens Blocked").lines(results, &rows).note(MEANING).guide(
            "Each line is how far the knockout lowers the probe's confidence in its first verdict, within one \
             pathway. The gap between solid and dashed is no evidence: a question is Q-Anchored just when \
             its ΔP is large enough to flip the probe.",
        );
        let lines = out.figure("delta_p", lines);
        let densities = out.figure("delta_p_density", densities(results));
        out.sections
            .push(Section::new("ΔP").side_by_side(lines, densities));
        Ok(())
    }
}

fn densities(results: &Results) -> Figure {
    let curve = |probed: &Probed| {
        let cases = probed.cases(
            probed
                .layer
                .filter(|_| probed.questions.len() >= MIN_GROUP)?,
        );
        let values: Vec<_> = cases
            .iter()
            .map(|c| (c.index, 100.0 * c.delta(c.knockout)))
            .collect();
        let density = Density::new(&values, -100.0..=50.0).ok()?;
        let points = density_points(&density_curve(probed, &density), probed.questions.len());
        Some(of_dataset(results, probed, "", points))
    };
    let panel = |pairs: &[Probed]| {
        let panel = density_panel(&pairs[0].pair.model.name, "ΔP (points)")
            .when_empty("Nothing to draw: there is no probe");
        pairs.iter().filter_map(curve).fold(panel, Panel::series)
    };
    at_best_layers(
        "ΔP of All Questions",
        results,
        results.by_model().map(panel),
    )
    .note(format!("{MEANING} {INTERVALS}"))
    .guide(
        "Here the questions are not grouped. Two pathways would give two peaks, but so does a \
             knockout that pushes a confident probe to one class.",
    )
}
