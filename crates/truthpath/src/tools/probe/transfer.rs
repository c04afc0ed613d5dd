//! How a probe that was fitted to one set of texts does on the others.

use std::path::Path;

use truthpath_report::{Axis, Cell, Figure, LineStyle, Panel, Point, Series, Table};

use super::ProbeJob;
use super::examples::Examples;
use super::fits::{Fits, Read};
use super::outputs::{write_figure, write_table};
use crate::base::{Events, Result, Unit};
use crate::config::Site;
use crate::probing::layer_probe::LayerProbe;
use crate::probing::measures::parts;
use crate::store::table::row;

row! {
    TransferRow {
        site: Site,
        layer: usize,
        trained_on: String,
        tested_on: String,
        n: usize,
        auroc: Option<f64>,
        ci_low: Option<f64>,
        ci_high: Option<f64>,
        reason: Option<String>,
    }
}

pub struct Transfer<'a> {
    sets: &'a [Examples],
    fits: &'a Fits,
    rows: Vec<TransferRow>,
}

impl<'a> Transfer<'a> {
    /// `fits` are those of the first set, and `reads` give each set's activations.
    pub fn new(
        job: &ProbeJob,
        sets: &'a [Examples],
        fits: &'a Fits,
        reads: &[Read],
        shape: [usize; 2],
        events: &Events,
    ) -> Result<Self> {
        let mut rows = Vec::new();
        for (first, site) in fits.sites.iter().map(|fits| (&fits.layers, fits.site)) {
            for (number, source) in sets.iter().enumerate() {
                let mut own = Vec::new();
                if number > 0 {
                    let task = format!("Probing {site} of {}", source.name);
                    let advance = events.counting(task, Unit::Layers, shape[0]);
                    own = LayerProbe::of_layers(
                        shape,
                        &source.classes,
                        |layer| reads[number](site, layer),
                        advance,
                    )?;
                }
                for (target, read) in sets.iter().zip(reads) {
                    let is_own = std::ptr::eq(source, target);
                    let (folds, classes) = (source.folds_of(target), &target.classes);
                    for (layer, probe) in (if number > 0 { &own } else { first }).iter().enumerate()
                    {
                        let found = match is_own {
                            true => probe.auroc.clone(),
                            false => probe.transfer(
                                &read(site, layer)?,
                                &classes.labels,
                                &classes.groups,
                                &folds,
                                job.seed,
                            ),
                        };
                        let [auroc, ci_low, ci_high] = parts(&found);
                        rows.push(TransferRow {
                            site,
                            layer,
                            trained_on: source.name.clone(),
                            tested_on: target.name.clone(),
                            n: folds.len(),
                            auroc,
                            ci_low,
                            ci_high,
                            reason: found.err(),
                        });
                    }
                }
            }
        }
        Ok(Self { sets, fits, rows })
    }

    fn by_layer(
        &self,
        site: Site,
        source: &Examples,
        target: &Examples,
    ) -> impl Iterator<Item = &TransferRow> {
        let key = (site, &source.name, &target.name);
        (self.rows.iter()).filter(move |row| (row.site, &row.trained_on, &row.tested_on) == key)
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        let mut figure = Figure::new("Transfer Between Sets").columns(2);
        for site in self.fits.sites.iter().map(|fits| fits.site) {
            for (own, source) in self.sets.iter().enumerate() {
                let series = |(number, target): (usize, &Examples)| {
                    let points = self.by_layer(site, source, target).map(|row| {
                        match [row.auroc, row.ci_low, row.ci_high] {
                            [Some(auroc), Some(low), Some(high)] => {
                                Point::new(row.layer as f64, auroc).band(low, high)
                            }
                            _ => Point::gap(row.layer as f64),
                        }
                    });
                    let style = if number == own {
                        LineStyle::Dashed
                    } else {
                        LineStyle::Solid
                    };
                    let series = Series::new(format!("Tested on {}", target.name), points);
                    let series = series.colour(number).style(style);
                    if number == own {
                        series.unlisted()
                    } else {
                        series
                    }
                };
                let title = format!("Trained on {}, {site}", source.name);
                let (x, y) = (
                    Axis::new("Layer").whole_numbers(),
                    Axis::new("AUROC").covering(0.0, 1.0),
                );
                let panel = Panel::new(title, x, y).reference(0.5);
                figure = figure.panel(
                    self.sets
                        .iter()
                        .enumerate()
                        .map(series)
                        .fold(panel, Panel::series),
                );
            }
        }
        let figure = figure.note(
            "A dashed line is the training set's own held-out AUROC. Below the grey line, a probe has the \
             labels backwards. Bands are 95% intervals.",
        );
        write_figure(&folder.join("transfer"), &figure)?;
        write_table(&folder.join("transfer"), &self.rows)
    }

    /// The matrix at each site's best layer for the first set.
    pub fn summary(&self) -> String {
        let matrix = |(site, layer): (Site, usize)| {
            let headings =
                std::iter::once("Trained on").chain(self.sets.iter().map(|set| &*set.name));
            let caption = format!("AUROC of {site} at layer {layer}, tested on each column's set");
            let row = |source: &'a Examples| {
                let cell = move |target| {
                    Cell::number(
                        self.by_layer(site, source, target)
                            .nth(layer)
                            .and_then(|row| row.auroc),
                        3,
                    )
                };
                std::iter::once(Cell::from(&*source.name)).chain(self.sets.iter().map(cell))
            };
            let table =
                (self.sets.iter().map(row)).fold(Table::new(headings).caption(caption), Table::row);
            format!("\n\n{}", table.to_text().trim_end())
        };
        let best = self
            .fits
            .sites
            .iter()
            .filter_map(|fits| Some((fits.site, fits.best_layer?)));
        best.map(matrix).collect()
    }
}
