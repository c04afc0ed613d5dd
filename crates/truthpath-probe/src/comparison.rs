//! The gap between two sides of a split, and how much of it a third variable accounts for.

use crate::{Bootstrap, Estimate, Result};

/// One measurement of a row. A row may have several, such as one for each seed.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Observation {
    /// Its row in the [`Bootstrap`]. An observation of a row that it lacks is ignored.
    pub row: usize,
    /// Whether it is on the first side of the split.
    pub first: bool,
    /// Observations with the same number are alike in the variable that is controlled for.
    pub stratum: u8,
    /// What was measured.
    pub value: f64,
}

impl Observation {
    /// An observation with these fields.
    pub fn new(row: usize, first: bool, stratum: u8, value: f64) -> Self {
        Self {
            row,
            first,
            stratum,
            value,
        }
    }
}

/// Means of [`Observation`]s, with paired intervals.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Comparison {
    /// The first side's mean.
    pub first: Result<Estimate>,
    /// The second side's mean.
    pub second: Result<Estimate>,
    /// The mean of both together.
    pub all: Result<Estimate>,
    /// `first - second`.
    pub gap: Result<Estimate>,
    /// The gap if every observation had its stratum's mean: what the strata alone would give.
    pub expected_gap: Result<Estimate>,
    /// `gap - expected_gap`. It equals `within_gap` times a factor that falls from 1 to 0 as the strata
    /// come to separate the sides, so a value near 0 does not show that there is no effect.
    pub matched_gap: Result<Estimate>,
    /// The mean of the strata's own gaps. A stratum whose sides have `a` and `b` observations has
    /// the weight `a·b / (a + b)`. An error where no stratum holds both sides.
    pub within_gap: Result<Estimate>,
}

impl Bootstrap {
    /// Compares the two sides of a split.
    pub fn compare(&self, observations: &[Observation]) -> Comparison {
        let strata = observations.iter().map(|one| usize::from(one.stratum) + 1);
        let strata = strata.max().unwrap_or(0);
        let found = self.estimates(|weights| figures(observations, strata, weights).to_vec());
        Comparison {
            first: found[0].clone(),
            second: found[1].clone(),
            all: found[2].clone(),
            gap: found[3].clone(),
            expected_gap: found[4].clone(),
            matched_gap: found[5].clone(),
            within_gap: found[6].clone(),
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Total {
    weight: f64,
    sum: f64,
}

impl Total {
    fn and(self, other: Self) -> Self {
        Self {
            weight: self.weight + other.weight,
            sum: self.sum + other.sum,
        }
    }

    fn mean(self) -> Option<f64> {
        (self.weight > 0.0).then(|| self.sum / self.weight)
    }
}

/// In the order of [`Comparison`]'s fields.
fn figures(observations: &[Observation], strata: usize, weights: &[f64]) -> [Option<f64>; 7] {
    let mut cells = vec![[Total::default(); 2]; strata];
    for one in observations {
        let weight = weights.get(one.row).copied().unwrap_or(0.0);
        let cell = &mut cells[usize::from(one.stratum)][usize::from(!one.first)];
        cell.weight += weight;
        cell.sum += weight * one.value;
    }
    let [first, second] =
        [0, 1].map(|side| (cells.iter()).fold(Total::default(), |all, cell| all.and(cell[side])));
    let gap = first.mean().zip(second.mean()).map(|(a, b)| a - b);
    let within = cells
        .iter()
        .filter_map(|[a, b]| {
            let (gap, weight) = (
                a.mean()? - b.mean()?,
                a.weight * b.weight / (a.weight + b.weight),
            );
            Some(Total {
                weight,
                sum: gap * weight,
            })
        })
        .fold(Total::default(), Total::and);
    // What the first side has over its strata's means, the second has under them.
    let matched = gap.map(|_| within.sum / first.weight + within.sum / second.weight);
    [
        first.mean(),
        second.mean(),
        first.and(second).mean(),
        gap,
        gap.zip(matched).map(|(gap, matched)| gap - matched),
        matched,
        within.mean(),
    ]
}
