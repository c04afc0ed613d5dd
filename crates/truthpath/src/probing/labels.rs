//! What every probe and detector is trained against: grades, groups and folds.

use std::collections::HashSet;

use truthpath_data::fold_groups;
use truthpath_probe::Folds;

use crate::inference::grade;
use crate::store::Pair;
use crate::store::rows::Answer;

/// A subject with so many questions is a topic, such as "History", and not a thing that is asked about.
const ROWS_OF_A_TOPIC: usize = 10;

pub struct Labels {
    /// For each reply in the sample.
    pub correct: Vec<bool>,
    /// For each graded reply, surplus too. Equal questions and equal subjects share a group, which
    /// stays in one fold.
    pub groups: Vec<usize>,
    /// Or why the sample cannot be split into folds.
    pub folds: Result<Folds, String>,
    /// Says so if the subjects had to be passed over.
    pub notice: Option<String>,
}

impl Labels {
    /// Grades the replies by the run's rule, and splits the sample into `folds` under one seed.
    pub fn new<'a>(
        pair: Pair,
        answers: impl Iterator<Item = &'a Answer>,
        folds: usize,
        repeat: usize,
    ) -> Self {
        let graded = Vec::from_iter(answers.filter(|answer| answer.is_graded()));
        let mut records = Vec::from_iter(graded.iter().map(|answer| answer.record()));
        let sampled = (0..graded.len()).filter(|&index| graded[index].left_out.is_none());
        let correct = Vec::from_iter(sampled.clone().map(|at| grade(pair, graded[at]).correct));
        let split = |groups: &[usize]| {
            let groups = Vec::from_iter(sampled.clone().map(|index| groups[index]));
            Folds::stratified(&correct, &groups, folds, pair.seed(repeat))
        };
        let (mut groups, mut notice) = (fold_groups(&records), None);
        if split(&groups).is_err() {
            let subjects = records
                .iter_mut()
                .filter_map(|record| record.subject.take());
            let subjects = subjects.collect::<HashSet<_>>().len();
            let by_question = fold_groups(&records);
            let are_topics = subjects < folds.max(records.len() / ROWS_OF_A_TOPIC);
            if are_topics && split(&by_question).is_ok() {
                groups = by_question;
                notice = Some(format!(
                    "`subject` has only {subjects} values, too few for {folds} folds, so the folds go by question"
                ));
            }
        }
        let folds = split(&groups);
        Self {
            correct,
            groups,
            notice,
            folds: folds.map_err(|why| why.to_string()),
        }
    }
}
