//! What a release stored by a method that is now withdrawn is still reported, but never added to.

use crate::base::{Error, Events, Result};
use crate::config::{Experiment, Grading, Sample, SpanRule, Study};
use crate::experiments::passes_of;
use crate::inference::{grade, read_answers};
use crate::probing::Scored;
use crate::store::{Folder, Manifest, Pair, State, all_sound};

/// Whether the folder may hold a grade that today's rule would not give.
pub fn has_other_grades(manifest: &Manifest, folder: &Folder) -> Result<bool> {
    if manifest.settings.probing.grading_version == Grading::VERSION {
        return Ok(false);
    }
    for pair in manifest.pairs().filter(|&pair| folder.has_work(pair)) {
        let scores = folder.scores(pair, 0);
        if scores.state() != State::Sound || !has_answers(pair, folder) {
            return Ok(true);
        }
        let answers = read_answers(pair, folder, Sample::All)?;
        for (question, answer) in Scored::read(&scores)?.questions.iter().zip(&answers) {
            if question
                .correct
                .is_some_and(|was| was != grade(pair, answer).correct)
            {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

fn has_answers(pair: Pair, folder: &Folder) -> bool {
    all_sound(&folder.chunks(pair), "chunks").is_ok()
}

/// Makes stale whatever the study's new work could not stand beside, so that it is computed again.
pub fn retire(
    manifest: &mut Manifest,
    study: &Study,
    folder: &Folder,
    events: &Events,
) -> Result<()> {
    if has_other_grades(manifest, folder)? {
        let is_lost = |&pair: &Pair| folder.scores(pair, 0).exists() && !has_answers(pair, folder);
        if let Some(pair) = manifest.pairs().find(is_lost) {
            return Err(refusal(
                folder,
                &format!(
                    "was graded by a withdrawn rule, and the answers of {} are no longer there to grade again",
                    pair.label()
                ),
            ));
        }
        manifest.settings.probing.grading_version = Grading::VERSION;
        events.notice(
            "This folder's grading rule is withdrawn, so its replies are graded again by today's",
        );
    }

    let random = Experiment::RandomKnockout;
    if manifest.settings.reporting.draws_from_question || !study.members().contains(&random) {
        return Ok(());
    }
    let is_stored = |pair| {
        let chunks = passes_of(random, pair)
            .into_iter()
            .flat_map(|pass| pass.chunks(folder, pair));
        all_sound(&Vec::from_iter(chunks), "chunks").is_ok()
    };
    if study.experiments.contains(&random) || !manifest.pairs().all(is_stored) {
        manifest.settings.reporting.draws_from_question = true;
        events.notice(
            "Any stored tokens of the random knockout are drawn again, from the question alone",
        );
    }
    Ok(())
}

/// Refuses to answer questions in a folder whose stored answers have other exact tokens.
pub fn check_answering(manifest: &Manifest, folder: &Folder) -> Result<()> {
    if manifest.settings.extraction.span_rule == SpanRule::NEWEST {
        return Ok(());
    }
    let why =
        "blocked every content word of a question, and new answers would have today's exact tokens";
    Err(refusal(folder, why))
}

fn refusal(folder: &Folder, why: &str) -> Error {
    Error::content(
        folder.root(),
        format!(
            "this run {why}; choose another --out for new work. `truthpath report` still shows this run"
        ),
    )
}
