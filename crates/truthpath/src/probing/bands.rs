//! Bands of the probe's confidence, within which the two pathways are compared.

use truthpath_probe::Observation;

use super::Case;
use super::measures::{MIN_GROUP, mean_size};

/// The most bands that one verdict's questions are cut into.
const BANDS: usize = 128;

pub struct Bands {
    /// With Q-Anchored as the first side, and the band as the stratum.
    pub observations: Vec<Observation>,
    /// For each verdict and each of its bands, the number of cases in each pathway.
    sizes: [[[usize; 2]; BANDS]; 2],
    seeds: usize,
}

impl Bands {
    /// Each case comes with its measured value.
    pub fn new(mut cases: Vec<(Case, f64)>, seeds: usize) -> Self {
        cases.sort_by(|a, b| a.0.clean.total_cmp(&b.0.clean));
        let (mut observations, mut sizes) = (Vec::new(), [[[0; 2]; BANDS]; 2]);
        for verdict in cases.chunk_by(|a, b| a.0.said_correct() == b.0.said_correct()) {
            // Bands that are too wide leave confidence unmatched, and ones that are too narrow hold only
            // one pathway. The square root of the count lies between.
            let bands = (verdict.len() / seeds).isqrt().clamp(1, BANDS);
            for (rank, (case, value)) in verdict.iter().enumerate() {
                let said = usize::from(case.said_correct());
                let (band, in_q) = (rank * bands / verdict.len(), case.q_anchored());
                sizes[said][band][usize::from(in_q)] += 1;
                let stratum = (said * BANDS + band) as u8;
                observations.push(Observation::new(case.index, in_q, stratum, *value));
            }
        }
        Self {
            observations,
            sizes,
            seeds,
        }
    }

    /// How many questions lie in bands that hold both pathways.
    pub fn shared(&self) -> usize {
        let mixed = self
            .sizes
            .iter()
            .flatten()
            .filter(|band| !band.contains(&0));
        mean_size(mixed.flatten().sum(), self.seeds)
    }

    /// Fails unless enough questions can be paired with one of the other pathway in their band.
    pub fn check_overlap(&self) -> Result<(), String> {
        // A mere cut in confidence divides one band, so each verdict's most mixed band does not count.
        let pairs = |bands: &[[usize; 2]; BANDS]| {
            let each = bands.iter().map(|&[a, q]| a.min(q));
            each.clone().sum::<usize>() - each.max().unwrap_or(0)
        };
        match mean_size(self.sizes.iter().map(pairs).sum(), self.seeds) {
            pairs if pairs < MIN_GROUP => Err(format!(
                "at equal confidence the pathways overlap in {pairs} pairs of questions, fewer than {MIN_GROUP}"
            )),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 2,500 questions that the probe calls correct, in 50 bands, by rising confidence.
    fn bands(flips: impl Fn(usize) -> bool) -> Bands {
        let case = |index| Case {
            repeat: 0,
            index,
            layer: 0,
            correct: true,
            clean: 0.5 + index as f64 / 5000.0,
            knockout: f64::from(!flips(index)),
        };
        Bands::new((0..2500).map(|index| (case(index), 0.0)).collect(), 1)
    }

    #[test]
    fn a_cut_in_confidence_is_no_overlap() {
        let cut = bands(|index| index < 1025);
        assert_eq!(cut.shared(), 50);
        assert!(cut.check_overlap().unwrap_err().contains("in 0 pairs"));

        let scattered = bands(|index| index % 100 == 0);
        assert_eq!(
            (scattered.shared(), scattered.check_overlap()),
            (1250, Ok(()))
        );
    }
}
