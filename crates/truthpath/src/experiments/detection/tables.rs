//! Every method's measures, with paired intervals against both probes.

use truthpath_probe::detection::Forecast;
use truthpath_probe::{Bootstrap, Estimate};
use truthpath_report::{Cell, Section, Table, signed};

use super::scores::MethodScores;
use crate::base::list;
use crate::detector::evaluation;
use crate::detector::methods::{Entry, LITERATURE, METHODS, PR, PROBE};
use crate::experiments::Results;
use crate::probing::RESAMPLES;
use crate::probing::measures::{Stat, parts, stat};
use crate::store::table::row;

/// In place of a dataset's name: the mean over a model's datasets.
pub const MEAN: &str = "(mean)";
/// In the order of [`evaluation::MEASURES`].
const MEASURES: [&str; 6] = [
    "auroc",
    "auprc",
    "auprc_wrong",
    "brier",
    "calibration_error",
    "recall_at_10_fp",
];

row! {
    /// A row of the table `detection`. A `vs_` figure is this method's value less that probe's.
    Measured {
        model: String,
        dataset: String,
        method: String,
        measure: String,
        n: usize,
        value: Option<f64>,
        ci_low: Option<f64>,
        ci_high: Option<f64>,
        vs_literature: Option<f64>,
        vs_literature_low: Option<f64>,
        vs_literature_high: Option<f64>,
        vs_probe: Option<f64>,
        vs_probe_low: Option<f64>,
        vs_probe_high: Option<f64>,
        /// Stands in place of the number.
        reason: Option<String>,
        /// Where the method departs from its definition.
        note: Option<String>,
        /// How often the model must write or read a reply for the method to score one.
        passes: usize,
    }
}

impl Measured {
    /// PR has a row only where it was trained to the end.
    pub fn is_shown(&self) -> bool {
        self.method != PR || self.value.is_some()
    }
}

/// By model, dataset, method and measure.
pub fn measure(compared: &[MethodScores]) -> Vec<Measured> {
    let mut table = Vec::new();
    for all in compared.chunk_by(|a, b| a.probed.pair.model.name == b.probed.pair.model.name) {
        for one in all.chunks(1) {
            let probed = one[0].probed;
            table.extend(averaged(one, &probed.pair.dataset.name, &one[0].bootstrap));
        }
        if all.len() > 1 {
            let groups = all.iter().enumerate().flat_map(|(number, one)| {
                (one.groups.iter()).map(move |group| group * all.len() + number)
            });
            let seed = all[0].probed.pair.manifest.seed;
            let bootstrap = Bootstrap::new(&Vec::from_iter(groups), RESAMPLES, seed);
            table.extend(averaged(all, MEAN, &bootstrap));
        }
    }
    table
}

/// The means over `datasets`, whose rows `bootstrap` holds one after another.
fn averaged(datasets: &[MethodScores], name: &str, bootstrap: &Bootstrap) -> Vec<Measured> {
    let of_method = |method: &Entry| -> Option<Vec<_>> {
        datasets
            .iter()
            .map(|one| one.methods.get(method.name))
            .collect()
    };
    let forecasts: Vec<_> = METHODS.iter().map(of_method).collect();
    let place = |wanted| METHODS.iter().take_while(|one| one.name != wanted).count();
    let probes = [LITERATURE, PROBE].map(place);
    let estimates = bootstrap.estimates(|weights| {
        let means = forecasts.iter().map(|forecasts| {
            let (mut means, mut start) = ([forecasts.as_ref().map(|_| 0.0); MEASURES.len()], 0);
            for (rows, forecast) in forecasts.iter().flatten() {
                let weights = &weights[start..start + rows.len()];
                let own = evaluation::MEASURES.map(|measure| measure.of(forecast, weights));
                means = std::array::from_fn(|i| Some(means[i]? + own[i]? / datasets.len() as f64));
                start += rows.len();
            }
            means
        });
        let (means, mut found): (Vec<_>, _) = (means.collect(), Vec::new());
        for (index, &value) in means.iter().flat_map(|own| own.iter().enumerate()) {
            found.push(value);
            found.extend(probes.map(|probe| Some(value? - means[probe][index]?)));
        }
        found
    });

    let names = (METHODS.iter().zip(&forecasts)).flat_map(|(method, forecasts)| {
        (0..MEASURES.len()).map(move |measure| (method, forecasts, measure))
    });
    let row =
        |((entry, forecasts, index), estimates): ((&Entry, &Option<Vec<_>>, usize), &[_; 3])| {
            let (method, passes, measure) = (entry.name, entry.passes, MEASURES[index]);
            let forecasts = forecasts.iter().flatten();
            let forecasts =
                Vec::from_iter(forecasts.map(|(_, forecast): &&(_, Forecast)| forecast));
            let kind = evaluation::MEASURES[index];
            let [own, literature, probe] = estimates
                .clone()
                .map(|one| stat(one).map(Estimate::cross_fitted));
            let own = own.map(|own| kind.interval(own, &forecasts));
            let lead = |rival: &str, lead: Stat| {
                let [value, low, high] =
                    parts(&lead.map(|lead| lead.as_difference(kind.trials(&forecasts))));
                // A probe's lead over itself is 0 for certain.
                if rival == method {
                    [value, None, None]
                } else {
                    [value, low, high]
                }
            };
            let [value, ci_low, ci_high] = parts(&own);
            let [vs_literature, vs_literature_low, vs_literature_high] =
                lead(LITERATURE, literature);
            let [vs_probe, vs_probe_low, vs_probe_high] = lead(PROBE, probe);
            let lacking = datasets
                .iter()
                .find(|one| !one.methods.contains_key(method));
            Measured {
                model: datasets[0].probed.pair.model.name.clone(),
                dataset: name.into(),
                method: method.into(),
                measure: measure.into(),
                n: bootstrap.rows(),
                value,
                ci_low,
                ci_high,
                vs_literature,
                vs_literature_low,
                vs_literature_high,
                vs_probe,
                vs_probe_low,
                vs_probe_high,
                reason: lacking.and_then(|one| one.note(method)).or(own.err()),
                note: datasets[0]
                    .note(method)
                    .filter(|_| lacking.is_none() && name != MEAN),
                passes,
            }
        };
    names.zip(estimates.as_chunks().0).map(row).collect()
}

pub fn section(results: &Results, table: &[Measured]) -> Section {
    let mut section = Section::new("Detectors").paragraph(
        "Every question is scored by a detector that never saw it, and whose layer, strength, gate and \
         calibration were chosen on other questions. Figures are times 100. Gains are in AUROC, with \
         paired 95% intervals from resampling subjects. \
         Passes are how often the model must write or read a reply to score one. Semantic entropy \
         clusters ten sampled replies by the grading rule, and not by an entailment model. \
         tables/detection.csv has every measure.",
    );
    let mut remarks: Vec<(String, Vec<&str>)> = Vec::new();
    for row in table
        .iter()
        .filter(|row| row.measure == MEASURES[0] && row.dataset != MEAN)
    {
        let Some(remark) = row.reason.as_ref().or(row.note.as_ref()) else {
            continue;
        };
        let remark = format!("{} on {}: {remark}", row.model, results.title(&row.dataset));
        match remarks.iter_mut().find(|(known, _)| *known == remark) {
            Some((_, methods)) => methods.push(&row.method),
            None => remarks.push((remark, vec![&row.method])),
        }
    }
    for of_model in table.chunk_by(|a, b| a.model == b.model) {
        section = section.table(overview(results, of_model));
    }
    let said = remarks
        .iter()
        .map(|(remark, methods)| format!("{remark} ({}).", list(methods)));
    said.fold(section, Section::paragraph)
}

/// AUROC on each dataset, then the other figures of the last one, which is the mean of several.
fn overview(results: &Results, rows: &[Measured]) -> Table {
    let datasets: Vec<_> = rows.chunks(METHODS.len() * MEASURES.len()).collect();
    let titles = datasets.iter().map(|rows| match rows[0].dataset.as_str() {
        MEAN => Cell::from(MEAN),
        name => Cell::dataset(results.title(name)),
    });
    let further = [
        "Over the literature's probe",
        "Over the tuned probe",
        "AUPRC",
        "Brier",
        "Calibration error",
        "Recall at 10% false positives",
        "Passes",
    ];
    let headings = [Cell::from("Method")]
        .into_iter()
        .chain(titles)
        .chain(further.map(Into::into));
    let points = |value: Option<f64>| Cell::number(value.map(|value| 100.0 * value), 1);
    let gain = |parts: [Option<f64>; 3]| match parts.map(|part| part.map(|part| 100.0 * part)) {
        [Some(value), Some(low), Some(high)] => {
            let [value, low, high] = [value, low, high].map(|points| signed(points, 1));
            format!("{value} ({low} to {high})").into()
        }
        _ => Cell::blank(),
    };
    let cells = |method: usize| {
        let first = method * MEASURES.len();
        let last = &datasets[datasets.len() - 1][first..];
        let auroc = &last[0];
        let mut cells = vec![Cell::from(METHODS[method].title)];
        cells.extend(datasets.iter().map(|rows| points(rows[first].value)));
        cells.push(gain([
            auroc.vs_literature,
            auroc.vs_literature_low,
            auroc.vs_literature_high,
        ]));
        cells.push(gain([
            auroc.vs_probe,
            auroc.vs_probe_low,
            auroc.vs_probe_high,
        ]));
        cells.extend([1, 3, 4, 5].map(|measure| points(last[measure].value)));
        cells.push(Cell::number(Some(auroc.passes as f64), 0));
        cells
    };
    let caption = format!(
        "{}: AUROC by dataset, then means over the datasets",
        rows[0].model
    );
    (0..METHODS.len())
        .filter(|&method| {
            datasets
                .iter()
                .any(|rows| rows[method * MEASURES.len()].is_shown())
        })
        .map(cells)
        .fold(Table::new(headings).caption(caption), Table::row)
}
