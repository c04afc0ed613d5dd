//! Every question with its reply and its probe scores, for the page's table.

use std::ops::Range;

use truthpath_report::{QuestionSet, Section};

use crate::config::Extraction;
use crate::experiments::Results;
use crate::probing::Probed;
use crate::store::rows::{LeftOut, Question, Score};

pub fn section(results: &Results) -> Section {
    let mut guide = "The knockout blocks the tokens of the words marked in a question, and the words \
        marked in a reply are its exact answer. The probe's figures are its probability that the reply \
        is correct, before and after the knockout; a question is Q-Anchored where that crosses 0.5. \
        tables/questions.csv has the same questions."
        .to_owned();
    if results.pairs.iter().any(|probed| probed.repeats.len() > 1) {
        guide += " The table shows the first seed, where the figures pool all.";
    }
    Section::new("Questions")
        .paragraph(guide)
        .questions(results.pairs.iter().map(set))
}

fn set(probed: &Probed) -> QuestionSet {
    let (pair, scored) = (probed.pair, &probed.repeats[0]);
    let mut scores = scored.at(pair.reading()).peekable();
    let questions = (scored.questions.iter()).map(|question| {
        shown(
            pair.extraction(),
            question,
            scores.next_if(|score| score.row == question.row),
        )
    });
    QuestionSet::new(&pair.model.name, &pair.dataset.title, questions).best_layer(probed.layer)
}

fn shown(
    settings: &Extraction,
    stored: &Question,
    score: Option<&Score>,
) -> truthpath_report::Question {
    let layers = score.into_iter().flat_map(|score| {
        let both = score.p_clean.iter().zip(&score.p_knockout);
        both.map(|(clean, knockout)| clean.zip(*knockout))
    });
    let question = truthpath_report::Question::new(&stored.id, &stored.question, &stored.reply)
        .reasoning(stored.reasoning.as_deref().unwrap_or_default())
        .answers(&stored.answers)
        .correct(stored.correct)
        .note(note(stored))
        .probabilities(layers);

    let record = stored.record();
    let in_reply = match stored.exact_answer_source.as_deref() {
        Some("data") => record.marked_answer(&stored.reply),
        _ => settings
            .span_rule
            .answer_span(&stored.question, &stored.reply),
    };
    let question = places(
        &stored.question,
        &stored.exact_question,
        settings.question_spans(&record),
    )
    .into_iter()
    .fold(question, |question, bytes| question.mark_question(bytes));
    places(
        &stored.reply,
        stored.exact_answer.as_slice(),
        Vec::from_iter(in_reply),
    )
    .into_iter()
    .fold(question, |question, bytes| question.mark_reply(bytes))
}

/// Where the stored `words` stand in `text`. A run keeps the words but not their place, and a word
/// may occur twice, so the rule that chose them is asked again. If a later rule chooses other
/// `spans`, the run's own words are looked up in order.
fn places(text: &str, words: &[String], spans: Vec<Range<usize>>) -> Vec<Range<usize>> {
    if spans.iter().map(|span| &text[span.clone()]).eq(words) {
        return spans;
    }
    let mut end = 0;
    let find = |word: &String| {
        let start = end + text[end..].find(word)?;
        end = start + word.len();
        Some(start..end)
    };
    words.iter().filter_map(find).collect()
}

fn note(question: &Question) -> &'static str {
    match question.left_out {
        Some(LeftOut::Example) => "one of the prompt's examples",
        Some(LeftOut::TooLong) => "too long for the model",
        Some(LeftOut::NoKeyTokens) => "no tokens to knock out",
        Some(LeftOut::EmptyReply) => "empty reply",
        Some(LeftOut::NonFinite) => "a value was not finite",
        Some(LeftOut::UnclosedReasoning) => "the reasoning never ends",
        Some(LeftOut::Surplus) => "not in the balanced sample",
        None if question.truncated => "reply cut off",
        None => "",
    }
}

#[cfg(test)]
mod tests {
    use super::places;

    #[test]
    fn the_stored_words_outrank_the_rule() {
        let (text, words) = ("Who sang Who?", ["sang", "Who"].map(String::from));
        assert_eq!(places(text, &words, vec![4..8, 9..12]), [4..8, 9..12]);
        assert_eq!(places(text, &words, vec![0..3, 4..8]), [4..8, 9..12]);
        assert!(places(text, &[], vec![0..3, 4..8]).is_empty());
    }
}
