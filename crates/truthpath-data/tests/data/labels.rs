//! Which labels mark a wrong reply.

use truthpath_data::{Dataset, Result};

use crate::{assert_refused, read, read_with};

fn labelled(name: &str, labels: &[&str], wrong: &[&str]) -> Result<Dataset> {
    let rows = labels.iter().map(|label| format!("Why?,So,{label}\n"));
    read_with(
        format!("question,reply,{name}\n{}", String::from_iter(rows)),
        |options| {
            options.label_field = Some(name.into());
            options.wrong_labels = wrong.iter().map(|label| label.to_string()).collect();
        },
    )
}

#[track_caller]
fn correct(dataset: Result<Dataset>) -> Vec<bool> {
    let records = dataset.unwrap().records;
    records.iter().map(|one| one.correct.unwrap()).collect()
}

#[test]
fn true_never_marks_a_correct_reply_under_a_name_for_errors() {
    for name in [
        "containsErrors",
        "Any mistakes?",
        "eval.hallucination_flag",
        "is_unfaithful",
    ] {
        let found = labelled(name, &["TRUE", "0", "✓", "negative", "pass"], &[]);
        assert_eq!(correct(found), [false, true, false, true, true], "{name}");
    }
    for name in [
        "no_hallucination",
        "errorFree",
        "pass_fail",
        "not_supported",
    ] {
        assert_refused(labelled(name, &["1", "0"], &[]), &["--wrong-label"]);
        assert_eq!(
            correct(labelled(name, &["1", "0"], &["false"])),
            [true, false]
        );
    }
}

#[test]
fn the_user_names_the_wrong_labels_and_is_told_what_they_matched() {
    let labels = ["Made up", "fine", "off topic", "made up"];
    assert_refused(
        labelled("review", &labels, &[]),
        &["`Made up`", "--wrong-label"],
    );
    let dataset = labelled("review", &labels, &["made up", "off topic"]);
    assert_eq!(
        dataset.as_ref().unwrap().fields.labels().unwrap(),
        "rows taken for wrong: `Made up` in 1, `off topic` in 1, `made up` in 1; for correct: `fine` in 1"
    );
    assert_eq!(correct(dataset), [false, true, false, false]);
    assert_refused(
        labelled("review", &labels, &["madeup"]),
        &["`madeup`", "`fine`"],
    );
    assert_eq!(
        correct(labelled("stars", &["1.0", "2", "5"], &["1", "2"])),
        [false, false, true]
    );

    assert_refused(
        labelled("vote", &["1", "-1", "0"], &[]),
        &["neutral", "--wrong-label"],
    );
    assert_eq!(
        correct(labelled("vote", &["1", "-1", "0"], &["-1"])),
        [true, false, true]
    );
}

#[test]
fn the_majority_labels_a_reply_and_a_tie_leaves_it_out() {
    let votes = "a,no a,yes a,yes b,yes b,no c,yes c,no c,no d,no d,no";
    let rows = String::from_iter(votes.split(' ').map(|vote| format!("Why?,{vote}\n")));
    let mut dataset = read(format!("question,reply,correct\n{rows}")).unwrap();
    let mut disputes = dataset.disputes();
    disputes.sort();
    assert_eq!(disputes, [[1, 1], [1, 2], [2, 1]]);
    assert_eq!(dataset.remove_duplicates(), 7);
    let replies = dataset.records.iter().flat_map(|one| one.reply.as_deref());
    assert_eq!(String::from_iter(replies), "acd");
    assert_eq!(correct(Ok(dataset)), [true, false, false]);
}
