//! The words of a reply that answer the question.

use std::collections::HashSet;
use std::ops::Range;

use super::clause::{ends_clause, ends_sentence};
use super::topic::in_names;
use super::{SpanRule, pleasantry};
use crate::reasoning::split_reasoning;
use crate::words::{Word, extent, gap_after, joined, runs, words};

const COPULAS: &str = "is are was were be ist sind est sont es era fue это 是 为 為 は 은 는";
const IRREGULAR_VERBS: &str =
    "has have had won wrote sang made took began became came fell led built sank held";
const PREPOSITIONS: &str = "by in on at of as for from to";
const PARTICIPLES: &str =
    "born made known written sung built held found set shot drawn won spoken taken";
/// Words that frame an answer without being in the question.
const FILLERS: &str = "answer correct name called named one think believe sure well course";
/// A reply's answer stands near its start, and the search for an echo is quadratic.
const MAX_WORDS: usize = 256;

/// The bytes of `reply` that hold its answer: the first clause, without an echo of the question
/// and without closing punctuation. A bare answer is kept whole. A reasoning block and an opening pleasantry are
/// passed over.
/// `None` for a blank reply, and for one whose block never closes.
///
/// ```
/// let reply = " The capital of Peru is Lima, which lies on the coast.";
/// let span = truthpath_data::answer_span("What is the capital of Peru?", reply).unwrap();
/// assert_eq!(&reply[span], "Lima");
/// ```
pub fn answer_span(question: &str, reply: &str) -> Option<Range<usize>> {
    by_rule(SpanRule::NEWEST, question, reply)
}

pub(super) fn by_rule(rule: SpanRule, question: &str, reply: &str) -> Option<Range<usize>> {
    let (block, rest) = split_reasoning(reply);
    let start = match rule {
        SpanRule::FirstClause => block.len(),
        SpanRule::SubjectProperty => block.len() + pleasantry::length(question, rest?),
    };
    let span = rest.and_then(|_| first_clause(rule, question, &reply[start..]))?;
    Some(start + span.start..start + span.end)
}

fn first_clause(rule: SpanRule, question: &str, reply: &str) -> Option<Range<usize>> {
    let mut reply_words = words(reply);
    reply_words.truncate(MAX_WORDS);
    let asked = words(question);
    let echo = Echo {
        reply,
        words: &reply_words,
        stems: asked.iter().map(stem).collect(),
        asked: &asked,
    };
    let answer = match rule {
        SpanRule::FirstClause => echo.answer(),
        SpanRule::SubjectProperty => echo.new_words(echo.answer()),
    };
    let Some(bytes) = extent(&reply_words[answer]) else {
        let line = reply.trim_start().lines().next()?.trim_end();
        let start = reply.len() - reply.trim_start().len();
        return Some(start..start + line.len());
    };
    let start = reply[..bytes.start]
        .trim_end_matches(['$', '€', '£', '¥'])
        .len();
    let mut end = reply.len() - reply[bytes.end..].trim_start_matches(['%', '°']).len();
    if reply[start..end].contains('(') && reply[end..].starts_with(')') {
        end += 1;
    }
    Some(start..end)
}

/// Whether a question names the candidates for its own answer.
pub(crate) fn offers_choice(question: &[Word]) -> bool {
    question.iter().any(|word| word.among("or between 还 還"))
}

/// Enough of a word to tell that "directed" repeats "director", and "plays" repeats "play".
pub(super) fn stem(word: &Word) -> &str {
    let stems = ["ing", "ed", "er", "or", "es", "s", "e"]
        .iter()
        .filter_map(|ending| word.folded.strip_suffix(ending));
    stems
        .into_iter()
        .find(|stem| stem.len() >= 3)
        .unwrap_or(&word.folded)
}

/// A reply's words beside those of its question.
struct Echo<'a> {
    reply: &'a str,
    words: &'a [Word],
    asked: &'a [Word],
    stems: HashSet<&'a str>,
}

impl Echo<'_> {
    fn answer(&self) -> Range<usize> {
        if self.words.is_empty() {
            return 0..0;
        }
        let start = self.past_preamble();
        let sentence = start..self.end(start, ends_sentence);
        let opens_with_verdict = self.words[start].among("yes no")
            && (self.gap(start).contains([',', '.', '!'])
                && !self
                    .words
                    .get(start + 1)
                    .is_some_and(|next| next.folded.starts_with(char::is_numeric)));
        if opens_with_verdict {
            return start..start + 1;
        }
        if let Some(choice) = self.chosen_option(sentence.clone()) {
            return choice;
        }
        let start = self.past_echo(sentence).unwrap_or(start);
        let clause = start..self.end(start, ends_clause);
        start..self.trailing_echo(clause.clone()).unwrap_or(clause.end)
    }

    /// The clause without the words at either end that restate the question. A name stays whole.
    fn new_words(&self, clause: Range<usize>) -> Range<usize> {
        let repeated = |run: Range<usize>| run.filter(|&index| self.repeats(index)).count();
        let is_new = |&index: &usize| {
            !self.is_idle(index)
                && !self.words[index].among(IRREGULAR_VERBS)
                && !self.words[index].among(PARTICIPLES)
        };
        let (Some(mut first), Some(mut last)) =
            (clause.clone().find(is_new), clause.clone().rfind(is_new))
        else {
            return clause;
        };
        // A bare answer may share words with its question too, but has no verb.
        let is_sentence = (0..clause.end).any(|index| {
            let word = &self.words[index];
            !word.capitalised
                && (self.is_copula(index)
                    || word.among(IRREGULAR_VERBS)
                    || (self.repeats(index) && word.folded.ends_with(['s', 'd'])))
        });
        if !is_sentence || repeated(0..clause.end) < 2 {
            return clause;
        }
        let in_name = in_names(self.reply, self.words);
        let is_joined = |index: usize| {
            let is_place = self.words[index..=index + 1]
                .iter()
                .any(|word| !word.capitalised && word.among("in on at for from with to"));
            in_name[index]
                && in_name[index + 1]
                && !is_place
                && !self.gap(index).contains([',', '"', '“'])
        };
        while first > clause.start
            && (is_joined(first - 1)
                || (self.words[first - 1].is_article() && self.words[first - 1].capitalised))
        {
            first -= 1;
        }
        while last + 1 < clause.end && is_joined(last) {
            last += 1;
        }
        let start = if repeated(clause.start..first) > 0 {
            first
        } else {
            clause.start
        };
        let end = if repeated(last + 1..clause.end) > 0 {
            last + 1
        } else {
            clause.end
        };
        start..end
    }

    fn gap(&self, index: usize) -> &str {
        gap_after(self.reply, self.words, index)
    }

    fn end(&self, start: usize, ends: fn(&str, &[Word], usize) -> bool) -> usize {
        (start..self.words.len())
            .find(|&index| ends(self.reply, self.words, index))
            .map_or(self.words.len(), |last| last + 1)
    }

    /// Whether the word is a content word of the question.
    fn repeats(&self, index: usize) -> bool {
        !self.words[index].is_function_word() && self.stems.contains(stem(&self.words[index]))
    }

    /// Whether the word adds nothing to the question.
    fn is_idle(&self, index: usize) -> bool {
        let word = &self.words[index];
        let passive = (word.folded.ends_with("ed") || word.among(PARTICIPLES))
            && self
                .words
                .get(index + 1)
                .is_some_and(|next| next.among(PREPOSITIONS));
        self.repeats(index)
            || word.is_function_word()
            || word.among(FILLERS)
            || (!word.capitalised && (passive || word.among(COPULAS)))
    }

    fn is_copula(&self, index: usize) -> bool {
        let word = &self.words[index];
        let contracted = word.clitic
            && word.folded == "s"
            && index > 0
            && self.words[index - 1].among("it that he she");
        contracted || (!word.capitalised && word.among(COPULAS))
    }

    fn is_verb(&self, index: usize) -> bool {
        let word = &self.words[index];
        let inflected = (word.folded.ends_with('s') && word.folded.len() > 3)
            || word.folded.ends_with("ed")
            || word.among(IRREGULAR_VERBS);
        let after_name = index > 0 && self.words[index - 1].capitalised && self.repeats(index - 1);
        self.is_copula(index)
            || (!word.capitalised && !word.clitic && inflected && after_name && self.is_idle(index))
    }

    /// Passes "Answer:", "Sure!", the question said again, and "Between X and Y,".
    fn past_preamble(&self) -> usize {
        let mut start = 0;
        for index in 0..self.words.len() - 1 {
            let (opener, gap) = (&self.words[start], self.gap(index));
            if !self.is_idle(index) && !opener.among("between") {
                break;
            }
            let label = gap.contains([':', '：'])
                && gap != ":"
                && (self.is_copula(index) || self.words[index].among("a answer"));
            let asks_again = gap.contains(['?', '？']) && index > start + 1;
            let aside = gap.contains([',', '!']) && opener.among("between among of sure well");
            if label || asks_again || aside {
                start = index + 1;
            } else if ends_sentence(self.reply, self.words, index) {
                break;
            }
        }
        start
    }

    /// In "Ann Lee is older than Bob Ray" the opening words repeat the question, yet are the answer.
    fn chosen_option(&self, sentence: Range<usize>) -> Option<Range<usize>> {
        if !offers_choice(self.asked) {
            return None;
        }
        let verb = sentence
            .clone()
            .skip(1)
            .find(|&index| self.is_verb(index) || self.words[index].among("has have had"))?;
        let option = sentence.start..verb.min(self.end(sentence.start, ends_clause));
        let named = self.words[option.clone()]
            .iter()
            .skip_while(|word| word.is_article());
        let between = self.asked.iter().any(|word| word.folded == "between");
        let parts_options = |word: Option<&Word>| {
            word.is_some_and(|word| word.folded == "or" || (between && word.folded == "and"))
        };
        let is_option = runs(self.asked, &joined(named)).any(|run| {
            parts_options(self.asked.get(run.end))
                || parts_options(
                    self.asked[..run.start]
                        .iter()
                        .rfind(|word| !word.is_article()),
                )
        });
        is_option.then_some(option)
    }

    /// The first word after "The capital of X is" or "X was born in".
    fn past_echo(&self, sentence: Range<usize>) -> Option<usize> {
        let idle_end = sentence
            .clone()
            .find(|&index| !self.is_idle(index))
            .unwrap_or(sentence.end);
        let last = idle_end.min(sentence.end - 1);
        let Some(verb) = (sentence.start + 1..last).rfind(|&index| self.is_verb(index)) else {
            // Without spaces there are no verbs to find, but half the question over again is an echo.
            let said_again = self.words[sentence.clone()]
                .iter()
                .zip(self.asked)
                .take_while(|(word, asked)| word.unspaced && word.folded == asked.folded)
                .count();
            return (said_again >= 4
                && said_again * 2 >= self.asked.len()
                && said_again < sentence.len())
            .then_some(sentence.start + said_again);
        };
        let leads_on = |&index: &usize| {
            let word = &self.words[index];
            // The "of" in "is the Bank of England" is part of the answer.
            !word.capitalised
                && !self.words[index - 1].capitalised
                && (word.among(PREPOSITIONS) || word.among("called named"))
        };
        Some((verb + 1..last).rfind(leads_on).unwrap_or(verb) + 1)
    }

    /// Where "is the capital of Peru" starts in "Lima is the capital of Peru".
    fn trailing_echo(&self, clause: Range<usize>) -> Option<usize> {
        (clause.start + 1..clause.end).find(|&verb| {
            let word = &self.words[verb];
            let acts = self.is_copula(verb)
                || (!word.capitalised
                    && self.words[verb - 1].capitalised
                    && (word.folded.ends_with("ed") || word.among(IRREGULAR_VERBS)));
            let repeated = (verb..clause.end)
                .filter(|&index| self.repeats(index))
                .count();
            let new = (verb + 1..clause.end)
                .filter(|&index| !self.is_idle(index))
                .count();
            acts && repeated > 2 * new && verb + 1 < clause.end && !self.is_idle(verb - 1)
        })
    }
}
