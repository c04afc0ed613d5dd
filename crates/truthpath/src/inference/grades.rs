//! Grading stored replies, and the balanced sample that follows from the grades.

use truthpath_data::Grade;

use crate::base::{Result, SeededRng};
use crate::config::Sample;
use crate::store::rows::{ANSWERS, Answer, LeftOut};
use crate::store::{Folder, Pair, table};

pub fn grade(pair: Pair, answer: &Answer) -> Grade {
    let probing = &pair.manifest.settings.probing;
    probing.grading.grade(&answer.record(), &answer.reply)
}

/// Every question's answer, from chunks that must be sound. Those outside the `sample` are left out.
pub fn read_answers(pair: Pair, folder: &Folder, sample: Sample) -> Result<Vec<Answer>> {
    let mut answers = Vec::new();
    for chunk in folder.chunks(pair) {
        answers.extend(table::read_parquet::<Answer>(&chunk.path().join(ANSWERS))?);
    }
    if sample == Sample::Balanced {
        let usable = answers.iter_mut().filter(|one| one.left_out.is_none());
        let (right, wrong): (Vec<_>, Vec<_>) = usable.partition(|one| grade(pair, one).correct);
        let (rarer, commoner) = match right.len() < wrong.len() {
            true => (right.len(), wrong),
            false => (wrong.len(), right),
        };
        // With one grade there is nothing to balance, and the probes say why they cannot be fitted.
        let surplus = if rarer > 0 { commoner.len() - rarer } else { 0 };
        for answer in SeededRng::new("surplus", pair.manifest.seed, 0).pick(commoner, surplus) {
            answer.left_out = Some(LeftOut::Surplus);
        }
    }
    Ok(answers)
}
