//! The knockouts and rewrites of a reply that restates its question.

use std::ops::Range;

use truthpath_data::{Record, echo_spans};

use super::{NAME, Variant};
use crate::base::{Result, SeededRng};
use crate::inference::passes::{PassContext, Reply, Trial, reply_as_read, unless_too_long};
use crate::store::rows::Answer;

/// Reads well as a subject, an object and a possessive.
const NEUTRAL: &str = "this one";
/// A question for which so many draws bring no other subject is left out.
const DONOR_DRAWS: usize = 32;

pub fn trials(context: &PassContext, seed: u64) -> Result<Vec<Trial>> {
    let mut trials = Vec::new();
    for (row, answer) in &context.answers {
        trials.extend(of_question(context, *row, answer, seed)?);
    }
    Ok(trials)
}

/// Every variant, or none if the reply does not restate the subject before its exact answer.
fn of_question(
    context: &PassContext,
    row: usize,
    answer: &Answer,
    seed: u64,
) -> Result<Vec<Trial>> {
    let (prompter, settings) = (context.generator.prompter, context.generator.settings);
    let (tokenizer, record) = (prompter.tokenizer(), &context.records[row]);
    let reply_start = answer.prompt_tokens.len();
    let opening = answer
        .answer_positions
        .first()
        .map_or(0, |at| at - reply_start);
    let opening = tokenizer.decode_reply(&answer.reply_tokens[..opening])?;
    let echo = echo_spans(record, &opening.text);
    let mut rng = SeededRng::new(NAME, seed, row);
    let Some(donor) = other_subject(context.records, record, &mut rng) else {
        return Ok(Vec::new());
    };
    if echo.subject.is_empty() {
        return Ok(Vec::new());
    }

    let is_copy = |token: &usize| {
        let mut spans = echo.subject.iter().chain(&echo.other);
        spans.any(|span| opening.tokens_in(span.clone()).contains(token))
    };
    let (copy, others): (Vec<_>, Vec<_>) = (0..opening.tokens.len()).partition(is_copy);
    let [copy, others] = [copy, others]
        .map(|tokens| Vec::from_iter(tokens.into_iter().map(|token| reply_start + token)));
    let prompt = context.generator.prompt(record, &answer.question)?;
    // Position 0 is an attention sink, and blocking it breaks any model.
    let examples = 1..prompt.question_tokens(0..answer.question.len()).start;
    let mut examples = rng.pick(examples.collect(), copy.len());
    examples.sort_unstable();

    let question = &answer.key_positions[..];
    // Earlier tokens still see the examples, so that they need not be computed again.
    let queries = question.first().map_or(0, |first| first + 1)..usize::MAX;
    let trial = |variant: Variant, reply, blocked: &[usize], changed: &[usize]| Trial {
        row,
        variant: variant.name.into(),
        prompt: answer.prompt_tokens.clone(),
        reply,
        changed: changed.to_vec(),
        intervention: (!blocked.is_empty()).then(|| {
            settings
                .knockout_of(blocked.to_vec())
                .queries(queries.clone())
        }),
    };
    let read = reply_as_read(answer, context.pair.reading().1, tokenizer)?;
    let stored = || Reply::Given(read.to_vec());
    let beside =
        |variant, more: &[usize]| trial(variant, stored(), &[question, more].concat(), more);
    let mut trials = vec![
        trial(Variant::ECHO, stored(), &copy, &copy),
        beside(Variant::BOTH, &copy),
        beside(Variant::OTHER_WORDS, &others),
        beside(Variant::EXAMPLES, &examples),
    ];

    for (subject, blocked, open) in [
        (NEUTRAL, Variant::NEUTRAL, Variant::NEUTRAL_OPEN),
        (donor, Variant::SWAPPED, Variant::SWAPPED_OPEN),
    ] {
        let (text, spans) = rewrite(&opening.text, &echo.subject, subject);
        let Some(new) = unless_too_long(tokenizer.encode_reply(&prompt, &text))? else {
            return Ok(Vec::new());
        };
        let changed = spans.into_iter().flat_map(|span| new.tokens_in(span));
        let changed: Vec<_> = changed.map(|token| reply_start + token).collect();
        // The answer keeps its very tokens.
        let whole = [&new.tokens, &read[opening.tokens.len()..]].concat();
        trials.push(trial(
            blocked,
            Reply::Given(whole.clone()),
            question,
            &changed,
        ));
        trials.push(trial(open, Reply::Given(whole.clone()), &[], &changed));
        if blocked == Variant::NEUTRAL {
            let before = Reply::Given(new.tokens.clone());
            trials.push(trial(Variant::BEFORE_ANSWER, before, question, &changed));
        }
    }
    Ok(trials)
}

fn subject(record: &Record) -> Option<&str> {
    let span = echo_spans(record, &record.question).subject.pop()?;
    Some(&record.question[span])
}

fn other_subject<'r>(records: &'r [Record], own: &Record, rng: &mut SeededRng) -> Option<&'r str> {
    let own = subject(own)?.to_lowercase();
    let draws = (0..DONOR_DRAWS).map(|_| &records[rng.below(records.len())]);
    draws
        .filter_map(subject)
        .find(|other| other.to_lowercase() != own)
}

/// The text with `subject` in place of each span and of an article before it, and where it stands.
fn rewrite(text: &str, spans: &[Range<usize>], subject: &str) -> (String, Vec<Range<usize>>) {
    let (mut new, mut placed, mut copied) = (String::new(), Vec::new(), 0);
    for span in spans {
        let before = &text[copied..span.start];
        let article = before
            .strip_suffix(' ')
            .and_then(|it| it.rsplit(' ').next());
        let article = article.filter(|word| ["the", "a", "an"].contains(&&*word.to_lowercase()));
        new += &before[..before.len() - article.map_or(0, |word| word.len() + 1)];
        let start = new.len();
        let mut letters = subject.chars();
        if new.trim().is_empty() {
            new.extend(letters.next().into_iter().flat_map(char::to_uppercase));
        }
        new.extend(letters);
        placed.push(start..new.len());
        copied = span.end;
    }
    (new + &text[copied..], placed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rewrite_takes_the_subjects_article_and_every_copy() {
        let rewritten = |subject: &str, reply: &str| {
            let mut record = Record::new("1", format!("Who owns {subject}?"), Vec::new());
            record.subject = Some(subject.into());
            rewrite(reply, &echo_spans(&record, reply).subject, NEUTRAL)
        };
        assert_eq!(
            rewritten("Eagles", " The Eagles won in").0,
            " This one won in"
        );
        assert_eq!(
            rewritten("Ann Lee", " Ann Lee's job is").0,
            " This one's job is"
        );
        assert_eq!(
            rewritten("Perú", "Of the Peru that is Peru,"),
            ("Of this one that is this one,".into(), vec![3..11, 20..28])
        );
    }
}
