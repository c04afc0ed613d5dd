//! What a release stored by a method that is now withdrawn is still reported, but never added to.

use crate::base::{Error, Events, Result};
use crate::config::{Experiment, Grading, Sample, SpanRule, Study};
use crate::experiments::passes_of;
use crate::inference::{grade, read_answers};
use crate::probing::Scored;
use crate::store::{Folder, Manifest, Pair, State, all_sound};

/// Whether the folder may hold a grade that today's rule would not give.
fn has_other_grades(manifest: &Manifest, folder: &Folder) -> Result<bool> {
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

fn regrade(manifest: &mut Manifest, folder: &Folder, events: &Events) -> Result<()> {
    let is_lost = |&pair: &Pair| folder.scores(pair, 0).exists() && !has_answers(pair, folder);
    if let Some(pair) = manifest.pairs().find(is_lost) {
        let why = format!(
            "was graded by a withdrawn rule, and the answers of {} are no longer there to grade again",
            pair.label()
        );
        return Err(refusal(folder, &why));
    }
    manifest.settings.probing.grading_version = Grading::VERSION;
    events.notice(
        "This folder's grading rule is withdrawn, so its replies are graded again by today's",
    );
    Ok(())
}

/// Why a report must show only what is stored, if it must. With no grade to keep, it grades anew.
pub fn freeze(
    manifest: &mut Manifest,
    folder: &Folder,
    events: &Events,
) -> Result<Option<&'static str>> {
    if !has_other_grades(manifest, folder)? {
        return Ok(None);
    }
    if manifest
        .pairs()
        .any(|pair| folder.scores(pair, 0).state() == State::Sound)
    {
        return Ok(Some(
            "the run was graded by a withdrawn rule, and must be graded again first",
        ));
    }
    regrade(manifest, folder, events).map(|()| None)
}

/// Activations were captured at the stored spans, so whatever builds on them must keep those.
pub fn announce_spans(manifest: &Manifest, events: &Events) {
    if manifest.settings.extraction.span_rule != SpanRule::NEWEST {
        events.notice(
            "This builds on stored answers whose exact tokens are every content word. For today's \
             exact tokens, start a run in another --out.",
        );
    }
}

/// Makes stale whatever the study's new work could not stand beside, so that it is computed again.
pub fn retire(
    manifest: &mut Manifest,
    study: &Study,
    folder: &Folder,
    events: &Events,
) -> Result<()> {
    announce_spans(manifest, events);
    if has_other_grades(manifest, folder)? {
        regrade(manifest, folder, events)?;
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
        format!("this run {why}; choose another --out, which leaves this run as it is"),
    )
}
