//! A detector's threshold, and its results on held-out replies.

use std::fmt;

use serde::{Deserialize, Serialize};
use truthpath_probe::detection::{self, Forecast, cuts};
use truthpath_probe::{Bootstrap, Estimate, Ranking};
use truthpath_report::{Cell, Table, fixed};

use super::spans::measure_title;
use crate::base::{Error, Result};
use crate::probing::RESAMPLES;
use crate::probing::measures::MIN_GROUP;

/// What every detector is measured by. For recall, a tenth of the correct replies may be flagged.
pub const MEASURES: [detection::Measure; 6] = [
    detection::Measure::Auroc,
    detection::Measure::AveragePrecision(true),
    detection::Measure::AveragePrecision(false),
    detection::Measure::Brier,
    detection::Measure::CalibrationError,
    detection::Measure::RecallAt(0.1),
];

/// The highest threshold below which at least `precision` of the replies are wrong.
pub fn threshold(p_correct: &[f64], correct: &[bool], precision: f64) -> Result<f64> {
    let doubts: Vec<_> = p_correct.iter().map(|p| -p).collect();
    let wrong: Vec<_> = correct.iter().map(|correct| !correct).collect();
    let mut cuts = cuts(&doubts, &wrong)?;
    cuts.retain(|cut| cut.rows >= MIN_GROUP);
    let Some(last) = cuts.iter().rposition(|cut| cut.precision >= precision) else {
        let best = cuts.iter().map(|cut| cut.precision).fold(0.0, f64::max);
        return Err(Error::Untrainable(format!(
            "a precision of {precision} cannot be had: the best threshold that flags {MIN_GROUP} or \
             more validation replies gives {:.3}; lower --target-precision, or give more questions",
            (best * 1e3).floor() / 1e3
        )));
    };
    let first_passed = cuts.get(last + 1).map_or(1.0, |cut| -cut.threshold);
    Ok(f64::midpoint(-cuts[last].threshold, first_passed))
}

/// A figure with its 95% interval, from resampling subjects.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Measure {
    /// The figure, unless no reply counts towards it.
    pub value: Option<f64>,
    /// Its ends, unless too few replies count.
    pub interval: Option<[f64; 2]>,
}

impl Measure {
    /// For a statistic that lies from 0 to 1, and rests on so many `trials`.
    pub(crate) fn of_share(
        bootstrap: &Bootstrap,
        trials: f64,
        is_cross_fitted: bool,
        statistic: impl Fn(&[f64]) -> Option<f64> + Sync,
    ) -> Self {
        Self {
            value: statistic(&vec![1.0; bootstrap.rows()]),
            interval: (bootstrap.estimate(statistic).ok())
                .map(|found| {
                    if is_cross_fitted {
                        found.cross_fitted()
                    } else {
                        found
                    }
                })
                .map(|found| found.as_share(trials))
                .map(|found| [found.low, found.high]),
        }
    }

    /// A baseline counts in whichever direction is the better one.
    pub(crate) fn auroc(
        ranking: &Ranking,
        bootstrap: &Bootstrap,
        is_baseline: bool,
        is_cross_fitted: bool,
    ) -> Self {
        let is_reversed = is_baseline && ranking.auroc(&vec![1.0; bootstrap.rows()]) < Some(0.5);
        Self::of_share(bootstrap, ranking.trials(), is_cross_fitted, |weights| {
            (ranking.auroc(weights)).map(|auroc| if is_reversed { 1.0 - auroc } else { auroc })
        })
    }
}

/// How a detector did on replies that had no part in training it. Its `Display` is a table.
// It is also part of `detector.json`, so a new field needs `#[serde(default)]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// How many replies were held out.
    pub questions: usize,
    /// How many of them are correct.
    pub correct: usize,
    /// The chance that a correct reply outscores a wrong one.
    pub auroc: Measure,
    /// The average precision of finding the correct replies.
    pub auprc: Measure,
    /// The average precision of finding the wrong replies.
    pub auprc_wrong: Measure,
    /// The mean squared error of `p_correct`.
    pub brier: Measure,
    /// The expected calibration error, over ten bins.
    pub calibration_error: Measure,
    /// The share of flagged replies that are wrong.
    pub precision: Measure,
    /// The share of wrong replies that are flagged.
    pub recall: Measure,
    /// The share of the replies that are not flagged that are correct.
    pub passed_accuracy: Measure,
    /// The share of wrong replies that a threshold flags if it flags 10% of the correct ones. Older
    /// detectors did not store it, and give no value.
    #[serde(default)]
    pub recall_at_10_fp: Measure,
    /// For a span detector, named measures with each fold held out in turn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) cross_validated: Vec<(String, Measure)>,
}

impl Evaluation {
    pub(crate) fn new(
        p_correct: &[f64],
        labels: &[bool],
        groups: &[usize],
        threshold: f64,
        seed: u64,
    ) -> Result<Self> {
        let forecast = Forecast::new(p_correct, labels, &vec![0; labels.len()])?;
        // Each share as its part and its whole.
        let shares = |weights: &[f64]| {
            let mut counts = [[0.0; 2]; 2];
            for ((&p, &correct), weight) in p_correct.iter().zip(labels).zip(weights) {
                counts[usize::from(p < threshold)][usize::from(correct)] += weight;
            }
            let [[missed, passed], [caught, false_alarms]] = counts;
            [(caught, false_alarms), (caught, missed), (passed, missed)]
                .map(|(part, rest)| (part, part + rest))
        };
        let all = |weights: &[f64]| {
            let shares = shares(weights).map(|(part, whole)| (whole > 0.0).then(|| part / whole));
            [&MEASURES.map(|one| one.of(&forecast, weights))[..], &shares].concat()
        };
        let whole = vec![1.0; labels.len()];
        let values = all(&whole);
        let estimates = Bootstrap::new(groups, RESAMPLES, seed).estimates(all);
        // These intervals are for this one detector, so its fitting adds nothing to them.
        let measure = |index: usize| {
            let complete = |found: Estimate| match MEASURES.get(index) {
                Some(measure) => measure.interval(found, &[&forecast]),
                None => found.as_share(shares(&whole)[index - MEASURES.len()].1),
            };
            let found = estimates[index].clone().ok().map(complete);
            Measure {
                value: values[index],
                interval: found.map(|found| [found.low, found.high]),
            }
        };
        Ok(Self {
            questions: labels.len(),
            correct: labels.iter().filter(|&&correct| correct).count(),
            auroc: measure(0),
            auprc: measure(1),
            auprc_wrong: measure(2),
            brier: measure(3),
            calibration_error: measure(4),
            recall_at_10_fp: measure(5),
            precision: measure(6),
            recall: measure(7),
            passed_accuracy: measure(8),
            cross_validated: Vec::new(),
        })
    }
}

impl fmt::Display for Evaluation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tables = self.tables(
            "held-out",
            "On all replies, with each fifth held out in turn",
        );
        let texts = tables
            .iter()
            .map(|table| table.to_text().trim_end().to_owned());
        f.write_str(&Vec::from_iter(texts).join("\n\n"))
    }
}

impl Evaluation {
    /// `kind` describes its replies, and `further` is the caption of any further measures.
    pub(crate) fn tables(&self, kind: &str, further: &str) -> Vec<Table> {
        let rows = [
            ("AUROC", &self.auroc),
            ("AUPRC, finding correct replies", &self.auprc),
            ("AUPRC, finding wrong replies", &self.auprc_wrong),
            ("Brier score", &self.brier),
            ("Calibration error", &self.calibration_error),
            ("Flagged replies that are wrong", &self.precision),
            ("Wrong replies that are flagged", &self.recall),
            ("Passed replies that are correct", &self.passed_accuracy),
            ("Recall at 10% false positives", &self.recall_at_10_fp),
        ];
        // Only a detector that never stored the recall has an AUROC without it.
        let has_recall = self.recall_at_10_fp.value.is_some() || self.auroc.value.is_none();
        let rows = &rows[..rows.len() - usize::from(!has_recall)];
        let cells = |(name, measure): (&str, &Measure)| {
            let interval = match (measure.value, measure.interval) {
                (_, Some([low, high])) => format!("{} to {}", fixed(low, 3), fixed(high, 3)),
                (Some(_), None) => "too few replies".into(),
                (None, None) => "no such replies".into(),
            };
            [name.into(), Cell::number(measure.value, 3), interval.into()]
        };
        let table = |caption: String, rows: &[(&str, &Measure)]| {
            let empty = Table::new(["Measure", "Value", "95% interval"]).caption(caption);
            rows.iter().copied().map(cells).fold(empty, Table::row)
        };
        let caption = format!(
            "On {} {kind} replies, of which {} are correct",
            self.questions, self.correct
        );
        let mut tables = vec![table(caption, rows)];
        let titles = Vec::from_iter(
            self.cross_validated
                .iter()
                .map(|(name, _)| measure_title(name)),
        );
        let rows = titles.iter().zip(&self.cross_validated);
        let rows = Vec::from_iter(rows.map(|(title, (_, measure))| (&**title, measure)));
        tables.extend((!rows.is_empty()).then(|| table(further.into(), &rows)));
        tables
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Twenty replies at 0, 0.05, … 0.95. Those at 0.1, 0.6 and from 0.7 on are correct.
    fn replies() -> (Vec<f64>, Vec<bool>) {
        (0..20)
            .map(|i| (f64::from(i) / 20.0, i == 2 || i == 12 || i >= 14))
            .unzip()
    }

    #[test]
    fn the_threshold_flags_as_many_as_the_precision_allows() {
        let (p, correct) = replies();
        // 11 of the first 12 are wrong, 12 of the first 14, and 12 of all 20.
        for (precision, expected) in [(0.9, 0.575), (0.85, 0.675), (0.5, 0.975)] {
            assert!((threshold(&p, &correct, precision).unwrap() - expected).abs() < 1e-12);
        }
        // The first two alone would do, but are too few to go by.
        let refusal = threshold(&p, &correct, 0.95).unwrap_err().to_string();
        assert!(
            refusal.contains("cannot be had") && refusal.contains("0.916"),
            "{refusal}"
        );
    }

    #[test]
    fn shares_at_the_threshold_match_a_count_by_hand() {
        let ((p, correct), groups) = (replies(), Vec::from_iter(0..20));
        let found = Evaluation::new(&p, &correct, &groups, 0.575, 0).unwrap();
        let shares = [found.precision, found.recall, found.passed_accuracy].map(|m| m.value);
        assert_eq!(shares, [11.0 / 12.0, 11.0 / 12.0, 7.0 / 8.0].map(Some));
        assert_eq!(found.auroc.value, Some((2.0 + 11.0 + 6.0 * 12.0) / 96.0));
        let none_flagged = Evaluation::new(&p, &correct, &groups, 0.0, 0).unwrap();
        assert!(none_flagged.to_string().contains("no such replies"));
    }
}
