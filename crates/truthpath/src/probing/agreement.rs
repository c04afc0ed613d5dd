//! In words, how closely the split by pathway agrees with the split by the probe's prediction.

use truthpath_report::fixed;

use super::tables::Tables;
use crate::base::distinct;

/// From this κ up, two splits count as the same split.
const SAME: f64 = 0.8;
/// From this κ up, they overlap well beyond chance.
const OVERLAPPING: f64 = 0.4;

/// For each model, whether its pathways are more than its probes' own predictions.
pub fn sentences(tables: &Tables) -> Vec<String> {
    let models = distinct(tables.counts.iter().map(|row| &row.model));
    let sentence = |model: &String| control(model, &kappas(model, tables));
    models.iter().map(sentence).collect()
}

/// The κ that [`sentences`] gives: the median, over the model's curves, with the closer verdict.
pub fn median_kappa(model: &str, tables: &Tables) -> Option<f64> {
    let kappas = kappas(model, tables);
    (!kappas.is_empty()).then(|| median_of_closer(&kappas))
}

/// The short answer to whether the split by pathway only repeats the probe's verdict.
pub fn repeats_verdict(kappa: f64) -> &'static str {
    match kappa {
        SAME.. => "Nearly",
        OVERLAPPING.. => "In good part",
        _ => "No",
    }
}

fn median_of_closer(kappas: &[(f64, f64)]) -> f64 {
    median(kappas.iter().map(|pair| pair.0.max(pair.1)))
}

/// κ and mirror κ at each layer and dataset where the figure draws both pathways.
fn kappas(model: &str, tables: &Tables) -> Vec<(f64, f64)> {
    let layers = tables
        .answer_accuracy
        .chunks_exact(2)
        .zip(tables.verdict_split.chunks_exact(2));
    layers
        .filter(|(pathways, _)| {
            pathways
                .iter()
                .all(|row| row.model == model && row.accuracy.is_some())
        })
        .filter_map(|(_, verdicts)| verdicts[0].kappa.zip(verdicts[0].mirror_kappa))
        .collect()
}

/// What the verdict-split control says about one model's curves.
fn control(model: &str, kappas: &[(f64, f64)]) -> String {
    if kappas.is_empty() {
        return format!(
            "{model}: no layer has enough questions in both pathways to compare them with the probe's \
             verdict. Use more questions, or ones that the model gets right more often."
        );
    }
    let either = median_of_closer(kappas);
    let mirrored = match kappas.iter().filter(|pair| pair.1 > pair.0).count() {
        0 => String::new(),
        count => format!(
            " At {count} of them \"the probe said wrong\" is the closer verdict, and is the one that counts."
        ),
    };
    let meaning = if either >= SAME {
        "So the pathway split is nearly the probe's own verdict, and the gap between the curves is no \
         evidence of two pathways in this run."
    } else if either >= OVERLAPPING {
        "So the pathway split is in good part the probe's own verdict, and the gap between the curves \
         cannot be put down to two pathways alone."
    } else {
        "So the probe's own verdict does not account for the pathway split in this run. Its confidence \
         still may, which the claims table tests."
    };
    format!(
        "{model}: over the layers and datasets where both pathways are drawn ({} in all), \"Q-Anchored\" \
         agrees with the probe's verdict at a median κ of {}.{mirrored} {meaning}",
        kappas.len(),
        fixed(either, 2)
    )
}

/// To two decimals, so that the sentence judges the figure that it shows.
fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    let median = (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0;
    // Adding zero turns -0.00 into 0.00.
    (median * 100.0).round() / 100.0 + 0.0
}

#[cfg(test)]
mod tests {
    use super::control;

    #[test]
    fn the_sentence_follows_the_median_kappa() {
        let same = control("m", &[(1.0, -0.2), (0.9, -0.2), (0.1, 0.0)]);
        assert!(
            same.contains("median κ of 0.90") && same.contains("no evidence"),
            "{same}"
        );
        assert!(control("m", &[(0.4, -0.2), (0.6, -0.2)]).contains("in good part"));
        assert!(control("m", &[(0.1, -0.1)]).contains("does not account"));
        assert!(control("m", &[]).contains("no layer has enough"));
    }

    #[test]
    fn a_mirrored_verdict_is_not_taken_for_a_pathway() {
        let mirrored = control("m", &[(-0.2, 1.0)]);
        assert!(
            mirrored.contains("said wrong") && mirrored.contains("no evidence"),
            "{mirrored}"
        );
    }
}
