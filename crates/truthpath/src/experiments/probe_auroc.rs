//! How well each layer's probe tells right answers from wrong ones.

use truthpath_report::{Axis, Figure, HeatMap, Panel, Section};

use super::shared::charts::{Chart, Curve, figure, layer_axis, reading};
use super::{Findings, Procedure, Results};
use crate::base::Result;
use crate::config::{Position, Site};
use crate::probing::Probed;
use crate::probing::measures::{MeasureRow, parts};
use crate::store::table::row;

row! {
    AurocRow {
        model: String,
        dataset: String,
        site: Site,
        position: Position,
        layer: usize,
        n: usize,
        auroc: Option<f64>,
        ci_low: Option<f64>,
        ci_high: Option<f64>,
        reason: Option<String>,
    }
}

pub struct ProbeAuroc;

impl Procedure for ProbeAuroc {
    fn present(&self, results: &Results, out: &mut Findings) -> Result<()> {
        let (mut table, mut drawn) = (Vec::new(), Vec::new());
        for probed in results.pairs {
            for probe in &probed.repeats[0].probes {
                let (site, position, layer) = (probe.site, probe.position, probe.layer);
                let scores = probed.rankings((site, position), layer);
                let found = scores.and_then(|scores| scores.estimate(&probed.bootstrap));
                if (site, position) == probed.pair.reading() {
                    let names = ["auroc", "all"];
                    drawn.push(MeasureRow::new(probed, layer, names, probe.n, &found));
                }
                let [auroc, ci_low, ci_high] = parts(&found);
                table.push(AurocRow {
                    model: probe.model.clone(),
                    dataset: probe.dataset.clone(),
                    site,
                    position,
                    layer,
                    n: probe.n,
                    auroc,
                    ci_low,
                    ci_high,
                    reason: found.err(),
                });
            }
        }
        out.table("probe_auroc", &table)?;

        let curves = vec![Curve::solid("Probe", ["auroc", "all"], 0)];
        let chart = Chart::auroc("Probe AUROC by Layer", 0.4, curves);
        let place = results.setting(|one| format!("{}, {}", one.site, one.position));
        let lines = chart
            .lines(results, &drawn)
            .note(format!(
                "Read at {place}. Every question is scored by a probe that never saw it. The grey line is chance."
            ))
            .guide(
                "Each line shows how well a layer's probe tells the model's correct answers from its \
                 wrong ones, from 0.5 for chance to 1 for perfect. A split by pathway means little at \
                 layers where the probe is near chance.",
            );
        let mut section = Section::new("Probes").figure(out.figure("probe_auroc", lines));
        if table.len() > drawn.len() {
            section = section.figure(out.figure("probe_auroc_map", heat_map(results, &table)));
        }
        out.sections.push(section);
        Ok(())
    }
}

fn heat_map(results: &Results, table: &[AurocRow]) -> Figure {
    let least = table.iter().filter_map(|row| row.auroc).fold(0.5, f64::min);
    let panel = |probed: &Probed| {
        let pair = probed.pair;
        let mut map = HeatMap::new(Axis::new("AUROC").covering(least, 1.0));
        let mut names = Vec::new();
        for layers in table.chunk_by(|a, b| a.layer < b.layer) {
            let first = &layers[0];
            if first.model == pair.model.name && first.dataset == pair.dataset.name {
                names.push(format!("{}, {}", first.site, first.position));
                map = map.row_with_hover(layers.iter().map(|row| {
                    let parts = [row.auroc, row.ci_low, row.ci_high];
                    (row.auroc, reading(parts, 3, row.n, &row.reason))
                }));
            }
        }
        Panel::new(pair.label(), layer_axis(), Axis::new("").categories(names))
            .heat_map(map)
            .dataset(&pair.dataset.title)
            .when_empty("No layer has an AUROC")
    };
    let title = "Probe AUROC by Site, Position and Layer";
    figure(title, results, results.pairs.iter().map(panel))
        .note("A white cell has no probe. The intervals are in tables/probe_auroc.csv.")
        .guide("Each row is one place to read activations from. Brighter cells have better probes.")
}
