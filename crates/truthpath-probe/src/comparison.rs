//! The gap between two sides of a split, and how much of it a third variable accounts for.

use std::collections::HashSet;

use crate::interval::unseen_share;
use crate::metrics::wilson_ends;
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
    /// Compares the two sides of a split. The intervals allow for small sides and for values that no
    /// row happens to show. Values that are all 0 or 1 count as shares.
    pub fn compare(&self, observations: &[Observation]) -> Comparison {
        let strata = observations.iter().map(|one| usize::from(one.stratum) + 1);
        let strata = strata.max().unwrap_or(0);
        let found =
            self.estimates(|weights| figures(&cells(observations, strata, weights)).to_vec());
        let spread = Spread::new(self, observations);
        let cells = cells(observations, strata, &vec![1.0; self.rows()]);
        let sides = sides(&cells);
        let [first, second] = sides.map(|side| side.weight);
        let complete =
            |index: usize, widen: &dyn Fn(Estimate) -> Estimate| found[index].clone().map(widen);
        let gap = |index| complete(index, &|gap| spread.gap(gap, first.min(second)));
        Comparison {
            first: complete(0, &|mean| spread.mean(mean, first)),
            second: complete(1, &|mean| spread.mean(mean, second)),
            all: complete(2, &|mean| spread.mean(mean, first + second)),
            gap: gap(3).map(|gap| spread.between_shares(gap, sides)),
            expected_gap: gap(4),
            matched_gap: gap(5),
            // Two equal sides of this size would have the same weight.
            within_gap: complete(6, &|gap| spread.gap(gap, 2.0 * within(&cells).weight)),
        }
    }
}

/// What all the observations say about the values that a side could have shown.
struct Spread {
    is_share: bool,
    least: f64,
    most: f64,
    /// The distinct rows and groups for each observation. Further seeds bring no more of either.
    rows: f64,
    groups: f64,
}

impl Spread {
    fn new(bootstrap: &Bootstrap, observations: &[Observation]) -> Self {
        let known = observations.iter().filter(|one| one.row < bootstrap.rows());
        let values = known.clone().map(|one| one.value);
        let is_share = values.clone().all(|value| value == 0.0 || value == 1.0);
        let least = values.clone().fold(f64::INFINITY, f64::min);
        let most = values.clone().fold(f64::NEG_INFINITY, f64::max);
        let (least, most) = match least < most {
            _ if is_share => (0.0, 1.0),
            true => (least, most),
            // Equal values show no spread, so their size stands in for it.
            false => (least - least.abs(), most + most.abs()),
        };
        let rows: HashSet<_> = known.map(|one| one.row).collect();
        let groups: HashSet<_> = rows.iter().map(|&row| bootstrap.group_of(row)).collect();
        let count = values.count() as f64;
        Self {
            is_share,
            least,
            most,
            rows: rows.len() as f64 / count,
            groups: groups.len() as f64 / count,
        }
    }

    fn mean(&self, mean: Estimate, observations: f64) -> Estimate {
        let (rows, value) = (self.rows * observations, mean.value);
        let mean = mean.of_few(self.groups * observations);
        if self.is_share {
            return mean.as_share(rows);
        }
        let towards = |end: f64| value + unseen_share(rows) * (end - value);
        mean.including(towards(self.least), towards(self.most))
    }

    fn gap(&self, gap: Estimate, smaller_side: f64) -> Estimate {
        let (range, rows) = (self.most - self.least, self.rows * smaller_side);
        let gap = gap.of_few(self.groups * smaller_side);
        match self.is_share {
            true => gap.as_difference(rows).within(-1.0, 1.0),
            false => gap.reaching(unseen_share(rows) * range / 2.0),
        }
    }

    /// Takes in Newcombe's interval, which joins the two sides' Wilson intervals.
    fn between_shares(&self, gap: Estimate, sides: [Total; 2]) -> Estimate {
        if !self.is_share {
            return gap;
        }
        let [[first_down, first_up], [second_down, second_up]] = sides.map(|side| {
            let share = side.sum / side.weight;
            let ends = wilson_ends(share, self.rows * side.weight);
            [share - ends.low, ends.high - share]
        });
        gap.including(
            gap.value - first_down.hypot(second_up),
            gap.value + first_up.hypot(second_down),
        )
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

/// By stratum, and then by side.
fn cells(observations: &[Observation], strata: usize, weights: &[f64]) -> Vec<[Total; 2]> {
    let mut cells = vec![[Total::default(); 2]; strata];
    for one in observations {
        let weight = weights.get(one.row).copied().unwrap_or(0.0);
        let cell = &mut cells[usize::from(one.stratum)][usize::from(!one.first)];
        cell.weight += weight;
        cell.sum += weight * one.value;
    }
    cells
}

fn sides(cells: &[[Total; 2]]) -> [Total; 2] {
    [0, 1].map(|side| (cells.iter()).fold(Total::default(), |all, cell| all.and(cell[side])))
}

/// The strata's own gaps.
fn within(cells: &[[Total; 2]]) -> Total {
    cells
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
        .fold(Total::default(), Total::and)
}

/// In the order of [`Comparison`]'s fields.
fn figures(cells: &[[Total; 2]]) -> [Option<f64>; 7] {
    let ([first, second], within) = (sides(cells), within(cells));
    let gap = first.mean().zip(second.mean()).map(|(a, b)| a - b);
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
