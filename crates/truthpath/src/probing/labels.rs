//! What every probe and detector is trained against: grades, groups and folds.

use truthpath_data::{Grade, fold_groups};
use truthpath_probe::Folds;

use crate::store::Pair;
use crate::store::rows::Answer;

/// One value for each reply.
pub struct Labels {
    pub correct: Vec<bool>,
    /// Equal for equal questions and equal subjects, which stay in one fold.
    pub groups: Vec<usize>,
    /// Or why the replies cannot be split into folds.
    pub folds: Result<Folds, String>,
}

impl Labels {
    /// Grades the replies by the run's rule, and splits them into `folds` under one seed.
    pub fn new<'a>(
        pair: Pair,
        answers: impl Iterator<Item = &'a Answer>,
        folds: usize,
        repeat: usize,
    ) -> Self {
        let graded = answers.map(|answer| (grade(pair, answer).correct, answer.record()));
        let (correct, records): (Vec<_>, Vec<_>) = graded.unzip();
        let groups = fold_groups(&records);
        let folds = Folds::stratified(&correct, &groups, folds, pair.seed(repeat));
        Self {
            correct,
            groups,
            folds: folds.map_err(|why| why.to_string()),
        }
    }
}

pub fn grade(pair: Pair, answer: &Answer) -> Grade {
    let rule = pair.manifest.settings.probing.grading;
    rule.grade(&answer.record(), &answer.reply)
}
