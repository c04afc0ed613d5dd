//! Grouped, stratified folds.

use std::cmp::Reverse;
use std::collections::HashMap;

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use crate::error::{check_length, class_counts};
use crate::{Error, Result};

/// An assignment of rows to folds that never splits a group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Folds {
    fold_of_row: Vec<usize>,
    groups: Vec<usize>,
    count: usize,
}

impl Folds {
    /// Deals whole groups to `folds` folds so that each gets both classes, in near-equal shares.
    /// Rows with the same number in `groups` form a group.
    ///
    /// # Errors
    /// With fewer than two folds, one class only, or too few groups of a class to reach every fold.
    pub fn stratified(labels: &[bool], groups: &[usize], folds: usize, seed: u64) -> Result<Self> {
        check_length("groups", labels.len(), groups.len())?;
        if folds < 2 {
            return Err(Error::Parameter {
                name: "the number of folds",
                requirement: "2 or more",
            });
        }
        let totals = class_counts(labels.iter().copied())?;
        let mut members = collect_groups(labels, groups);
        let holding = |class: usize| members.iter().filter(|g| g.counts[class] > 0).count();
        let groups_of_rarer = holding(0).min(holding(1));
        if groups_of_rarer < folds {
            return Err(Error::TooFewRows {
                folds,
                groups: groups_of_rarer,
            });
        }

        // Groups with both classes go first, so each starts a fold of its own and every fold ends
        // with both. Within a kind large ones go first, so that small ones can even things out.
        members.shuffle(&mut ChaCha8Rng::seed_from_u64(seed));
        members.sort_by_key(|group| (group.counts.contains(&0), Reverse(group.rows.len())));
        let mut held = vec![[0; 2]; folds];
        let mut fold_of_row = vec![0; labels.len()];
        for group in &members {
            let fold = (0..folds)
                .min_by_key(|&fold| group.cost(held[fold], totals))
                .unwrap_or(0);
            held[fold] = [0, 1].map(|class| held[fold][class] + group.counts[class]);
            for &row in &group.rows {
                fold_of_row[row] = fold;
            }
        }
        Ok(Self {
            fold_of_row,
            groups: groups.to_vec(),
            count: folds,
        })
    }

    /// Folds for parts of these rows, such as their tokens. Part `i` goes with the row `owners[i]`.
    ///
    /// # Panics
    /// If an owner is not below [`Folds::rows`].
    pub fn of_parts(&self, owners: &[usize]) -> Self {
        Self {
            fold_of_row: owners.iter().map(|&row| self.fold_of_row[row]).collect(),
            groups: owners.iter().map(|&row| self.groups[row]).collect(),
            count: self.count,
        }
    }

    /// The fold of a row, from 0.
    ///
    /// # Panics
    /// If `row` is not below [`Folds::rows`], as indexing [`Folds::by_row`] would.
    pub fn of(&self, row: usize) -> usize {
        self.fold_of_row[row]
    }

    /// Every row's fold.
    pub fn by_row(&self) -> &[usize] {
        &self.fold_of_row
    }

    /// The number of folds.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The number of rows in all folds together.
    pub fn rows(&self) -> usize {
        self.fold_of_row.len()
    }

    pub(crate) fn groups(&self) -> &[usize] {
        &self.groups
    }

    /// Each fold's rows, or an error if under `labels` a fold lacks a class.
    pub(crate) fn members(&self, labels: &[bool]) -> Result<Vec<Vec<usize>>> {
        check_length("labels", self.rows(), labels.len())?;
        class_counts(labels.iter().copied())?;
        let mut members = vec![Vec::new(); self.count];
        for (row, &fold) in self.fold_of_row.iter().enumerate() {
            members[fold].push(row);
        }
        for (fold, rows) in members.iter().enumerate() {
            class_counts(rows.iter().map(|&row| labels[row]))
                .map_err(|_| Error::OneClassInFold { fold })?;
        }
        Ok(members)
    }
}

#[derive(Default)]
struct Group {
    rows: Vec<usize>,
    counts: [usize; 2],
}

impl Group {
    /// How ill this group suits a fold. A fold that lacks one of the group's classes comes first,
    /// then the least growth in the squared shares of the classes, then the smallest fold.
    fn cost(&self, held: [usize; 2], totals: [usize; 2]) -> impl Ord + use<> {
        let supplies = (0..2)
            .filter(|&c| self.counts[c] > 0 && held[c] == 0)
            .count();
        let growth =
            |c: usize| self.counts[c] as u128 * held[c] as u128 * (totals[1 - c] as u128).pow(2);
        (Reverse(supplies), growth(0) + growth(1), held[0] + held[1])
    }
}

/// The groups in order of first appearance, so that their numbers do not matter.
fn collect_groups(labels: &[bool], groups: &[usize]) -> Vec<Group> {
    let mut index_of = HashMap::new();
    let mut members: Vec<Group> = Vec::new();
    for (row, (&label, &group)) in labels.iter().zip(groups).enumerate() {
        let index = *index_of.entry(group).or_insert_with(|| {
            members.push(Group::default());
            members.len() - 1
        });
        members[index].rows.push(row);
        members[index].counts[usize::from(label)] += 1;
    }
    members
}
