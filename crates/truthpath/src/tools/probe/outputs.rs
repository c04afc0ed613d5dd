//! The files that `probe` writes, and its summary.

use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::json;
use truthpath_probe::detection::logistic;
use truthpath_report::{Axis, Figure, LineStyle, Panel, Point, Series, printable};

use super::ProbeJob;
use super::examples::Examples;
use super::fits::{Fits, SiteFits};
use crate::base::{Error, Result};
use crate::config::Site;
use crate::probing::measures::{Stat, parts};
use crate::store::table::{self, row};
use crate::store::{ModelEntry, atomic};

const FORMAT_VERSION: u64 = 1;
const SCORES: &str = "scores.parquet";
const DIRECTIONS: &str = "directions.safetensors";
const CARD: &str = "probe.json";
pub const FILES: [&str; 15] = [
    "probe_auroc.csv",
    "probe_auroc.parquet",
    "probe_auroc.svg",
    "probe_auroc.png",
    "probe_auroc.pdf",
    "controls.csv",
    "controls.parquet",
    "transfer.csv",
    "transfer.parquet",
    "transfer.svg",
    "transfer.png",
    "transfer.pdf",
    SCORES,
    DIRECTIONS,
    CARD,
];

row! {
    AurocRow {
        site: Site,
        layer: usize,
        n: usize,
        auroc: Option<f64>,
        ci_low: Option<f64>,
        ci_high: Option<f64>,
        reason: Option<String>,
    }
}

row! {
    ControlRow {
        site: Option<Site>,
        layer: Option<usize>,
        measure: String,
        n: usize,
        value: Option<f64>,
        ci_low: Option<f64>,
        ci_high: Option<f64>,
        reason: Option<String>,
    }
}

row! {
    ScoreRow {
        id: String,
        site: Site,
        label: bool,
        group: usize,
        fold: usize,
        /// The held-out probability of the positive label at each layer.
        p: Vec<Option<f64>>,
    }
}

pub fn write_table<R: table::Row>(stem: &Path, rows: &[R]) -> Result<()> {
    table::write_csv(&stem.with_extension("csv"), rows)?;
    table::write_parquet(&stem.with_extension("parquet"), rows)
}

pub fn write_figure(stem: &Path, figure: &Figure) -> Result<()> {
    atomic::write(&stem.with_extension("svg"), figure.to_svg())?;
    atomic::write(&stem.with_extension("png"), figure.to_png()?)?;
    atomic::write(&stem.with_extension("pdf"), figure.to_pdf()?)
}

pub struct Outputs<'a> {
    pub job: &'a ProbeJob,
    pub model: &'a ModelEntry,
    pub examples: &'a Examples,
    pub fits: &'a Fits,
}

impl Outputs<'_> {
    pub fn write(&self, folder: &Path) -> Result<()> {
        write_table(&folder.join("probe_auroc"), &self.aurocs())?;
        write_figure(&folder.join("probe_auroc"), &self.figure())?;
        write_table(&folder.join("controls"), &self.controls())?;
        table::write_parquet(&folder.join(SCORES), &self.scores())?;
        self.write_directions(&folder.join(DIRECTIONS))?;

        let (job, examples) = (self.job, self.examples);
        let best = self
            .fits
            .sites
            .iter()
            .map(|fits| (fits.site.to_string(), json!(fits.best_layer)));
        let card = json!({
            "format_version": FORMAT_VERSION,
            "truthpath_version": env!("CARGO_PKG_VERSION"),
            "model": self.model,
            "data": examples.name,
            "fields": examples.fields,
            "positive_label": examples.positive,
            "texts": examples.rows.len(),
            "seed": job.seed,
            "folds": job.folds,
            "best_layer": serde_json::Map::from_iter(best),
        });
        atomic::write_json(&folder.join(CARD), &card)
    }

    fn aurocs(&self) -> Vec<AurocRow> {
        let mut rows = Vec::new();
        for fits in &self.fits.sites {
            for (layer, fit) in fits.layers.iter().enumerate() {
                let [auroc, ci_low, ci_high] = parts(&fit.auroc);
                rows.push(AurocRow {
                    site: fits.site,
                    layer,
                    n: self.examples.rows.len(),
                    auroc,
                    ci_low,
                    ci_high,
                    reason: fit.auroc.clone().err(),
                });
            }
        }
        rows
    }

    fn controls(&self) -> Vec<ControlRow> {
        let row = |site, layer, measure: &str, stat: &Stat| {
            let [value, ci_low, ci_high] = parts(stat);
            ControlRow {
                site,
                layer,
                measure: measure.into(),
                n: self.examples.rows.len(),
                value,
                ci_low,
                ci_high,
                reason: stat.clone().err(),
            }
        };
        let mut rows = vec![
            row(None, None, "words_auroc", &self.fits.words),
            row(None, None, "length_auroc", &self.fits.length),
        ];
        for fits in &self.fits.sites {
            let site = Some(fits.site);
            rows.push(row(site, None, "chosen_layer_auroc", &fits.chosen_layer));
            rows.push(row(
                site,
                None,
                "chosen_layer_minus_words",
                &fits.chosen_minus_words,
            ));
            let shuffled = fits.shuffled.iter();
            rows.extend(
                shuffled.map(|(layer, stat)| row(site, Some(*layer), "shuffled_auroc", stat)),
            );
        }
        rows
    }

    fn scores(&self) -> Vec<ScoreRow> {
        let (examples, mut rows) = (self.examples, Vec::new());
        for fits in &self.fits.sites {
            for (index, example) in examples.rows.iter().enumerate() {
                let logits = fits.layers.iter().map(|fit| fit.logits.as_ref());
                rows.push(ScoreRow {
                    id: example.record.id.clone(),
                    site: fits.site,
                    label: examples.classes.labels[index],
                    group: examples.classes.groups[index],
                    fold: examples.classes.folds.of(index),
                    p: logits
                        .map(|logits| Some(logistic(logits?[index])))
                        .collect(),
                });
            }
        }
        rows
    }

    fn write_directions(&self, path: &Path) -> Result<()> {
        let (layers, width) = (self.model.layers, self.model.width);
        let mut tensors = Vec::new();
        for SiteFits {
            site, layers: fits, ..
        } in &self.fits.sites
        {
            let (mut weights, mut biases, mut differences) = (Vec::new(), Vec::new(), Vec::new());
            for fit in fits {
                let probe = fit.probe.as_ref();
                weights.extend(
                    (0..width).map(|at| probe.map_or(0.0, |probe| probe.weights()[at] as f32)),
                );
                biases.push(probe.map_or(0.0, |probe| probe.bias() as f32));
                differences.extend(&fit.mean_difference);
            }
            tensors.push((format!("{site}.weights"), vec![layers, width], weights));
            tensors.push((format!("{site}.bias"), vec![layers], biases));
            tensors.push((
                format!("{site}.mean_difference"),
                vec![layers, width],
                differences,
            ));
        }
        let views = tensors.iter().map(|(name, shape, values)| {
            Ok((
                name,
                TensorView::new(Dtype::F32, shape.clone(), bytemuck::cast_slice(values))?,
            ))
        });
        let bytes = views
            .collect::<Result<Vec<_>, _>>()
            .and_then(|views| safetensors::serialize(views, None));
        atomic::write(path, bytes.map_err(|error| Error::content(path, error))?)
    }

    fn figure(&self) -> Figure {
        let point = |layer: usize, stat: &Stat| match stat {
            Ok(found) => Point::new(layer as f64, found.value).band(found.low, found.high),
            Err(_) => Point::gap(layer as f64),
        };
        let level = |label: &str, stat: &Stat, colour| {
            let ends = [0, self.model.layers - 1].map(|layer| point(layer, stat));
            Series::new(label, ends)
                .colour(colour)
                .style(LineStyle::Dashed)
        };
        let panel = |fits: &SiteFits| {
            let probes = fits
                .layers
                .iter()
                .enumerate()
                .map(|(layer, fit)| point(layer, &fit.auroc));
            let shuffled = fits
                .shuffled
                .iter()
                .map(|(layer, stat)| point(*layer, stat));
            let title = format!("{}, {}", self.model.name, fits.site);
            Panel::new(
                title,
                Axis::new("Layer").whole_numbers(),
                Axis::new("AUROC").covering(0.4, 1.0),
            )
            .reference(0.5)
            .series(Series::new("Probe", probes))
            .series(level("Words alone", &self.fits.words, 1))
            .series(level("Length alone", &self.fits.length, 2))
            .series(
                Series::new("Shuffled labels", shuffled)
                    .colour(3)
                    .style(LineStyle::Dotted),
            )
        };
        let panels = self.fits.sites.iter().map(panel);
        panels.fold(Figure::new("Probe AUROC by Layer"), Figure::panel).note(format!(
            "{} Every text is scored by a probe that never saw it. Bands are 95% intervals, and the grey line is chance.",
            self.subject()
        ))
    }

    fn subject(&self) -> String {
        let Examples {
            name,
            rows,
            positive,
            ..
        } = self.examples;
        format!(
            "{} texts of {name}, read at their last token; the positive label is \"{positive}\".",
            rows.len()
        )
    }

    pub fn summary(&self) -> String {
        let shown = |stat: &Stat| match stat {
            Ok(found) => format!("{:.3} ({:.3} to {:.3})", found.value, found.low, found.high),
            Err(reason) => format!("none, as {reason}"),
        };
        let mut lines = vec![
            printable(&self.subject()),
            "AUROC, with its 95% interval:".into(),
        ];
        let mut add = |what: String, stat: &Stat| lines.push(format!("  {what}: {}", shown(stat)));
        for fits in &self.fits.sites {
            let site = fits.site;
            let at_best = fits
                .shuffled
                .iter()
                .find(|one| Some(one.0) == fits.best_layer);
            if let Some((layer, shuffled)) = at_best {
                add(
                    format!("{site} at its best layer, {layer}"),
                    &fits.layers[*layer].auroc,
                );
                add(format!("{site} there, with shuffled labels"), shuffled);
            }
            add(
                format!("{site} at a layer chosen on the other folds"),
                &fits.chosen_layer,
            );
        }
        add("the texts' words alone".into(), &self.fits.words);
        add("the texts' length alone".into(), &self.fits.length);
        for SiteFits {
            site,
            chosen_minus_words,
            ..
        } in &self.fits.sites
        {
            let verdict = match chosen_minus_words {
                Ok(gain) if gain.low > 0.0 => "beats the words alone",
                Ok(gain) if gain.high < 0.0 => "does worse than the words alone",
                Ok(_) => "cannot be told from the words alone",
                Err(_) => continue,
            };
            lines.push(format!(
                "The probe of {site} {verdict}: the difference is {}.",
                shown(chosen_minus_words)
            ));
        }
        lines.join("\n")
    }
}
