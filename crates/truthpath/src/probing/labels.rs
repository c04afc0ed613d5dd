//! What every probe and detector is trained against: grades, groups and folds.

use std::collections::HashSet;

use truthpath_data::{Grade, fold_groups};
use truthpath_probe::Folds;

use crate::store::Pair;
use crate::store::rows::Answer;

/// A subject with so many questions is a topic, such as "History", and not a thing that is asked about.
const ROWS_OF_A_TOPIC: usize = 10;

/// One value for each reply.
pub struct Labels {
    pub correct: Vec<bool>,
    /// Equal for equal questions and equal subjects, which stay in one fold.
    pub groups: Vec<usize>,
    /// Or why the replies cannot be split into folds.
    pub folds: Result<Folds, String>,
    /// Says so if the subjects had to be passed over.
    pub notice: Option<String>,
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
        let (correct, mut records): (Vec<_>, Vec<_>) = graded.unzip();
        let split =
            |groups: &[usize]| Folds::stratified(&correct, groups, folds, pair.seed(repeat));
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

pub fn grade(pair: Pair, answer: &Answer) -> Grade {
    let probing = &pair.manifest.settings.probing;
    probing
        .grading
        .grade_by_version(probing.grading_version, &answer.record(), &answer.reply)
}
