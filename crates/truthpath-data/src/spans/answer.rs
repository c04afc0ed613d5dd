//! The words of a reply that answer the question.

use std::collections::HashSet;
use std::ops::Range;

use super::clause::{end, ends_clause, ends_sentence};
use super::topic::in_names;
use super::{SpanRule, pleasantry};
use crate::reasoning::split_reasoning;
use crate::words::{CURRENCIES, Word, Words, extent, joined, runs, words};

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
    reply_words.all.truncate(MAX_WORDS);
    let asked = words(question);
    let echo = Echo {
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
    let start = reply[..bytes.start].trim_end_matches(CURRENCIES).len();
    let mut end = reply.len() - reply[bytes.end..].trim_start_matches(['%', '°']).len();
    if reply[start..end].contains('(') && reply[end..].starts_with(')') {
        end += 1;
    }
    Some(start..end)
}

/// Whether a question names the candidates for its own answer.
pub(crate) fn offers_choice(question: &Words) -> bool {
    question.has("or between 还 還")
}

/// Enough of a word to tell that "directed" repeats "director", and "plays" repeats "play".
pub(super) fn stem(word: &Word) -> &str {
    let endings = ["ing", "ed", "er", "or", "es", "s", "e"].into_iter();
    let mut stems = endings.filter_map(|ending| word.folded.strip_suffix(ending));
    stems.find(|stem| stem.len() >= 3).unwrap_or(&word.folded)
}

/// A reply's words beside those of its question.
struct Echo<'a> {
    words: &'a Words<'a>,
    asked: &'a Words<'a>,
    stems: HashSet<&'a str>,
}

impl Echo<'_> {
    fn answer(&self) -> Range<usize> {
        if self.words.is_empty() {
            return 0..0;
        }
        let start = self.past_preamble();
        let sentence = start..end(self.words, start, ends_sentence);
        let is_number = |next: &Word| next.folded.starts_with(char::is_numeric);
        let is_closed = self.words.gap(start).contains([',', '.', '!']);
        if self.words.is(start, "yes no")
            && is_closed
            && !self.words.get(start + 1).is_some_and(is_number)
        {
            return start..start + 1;
        }
        if let Some(choice) = self.chosen_option(sentence.clone()) {
            return choice;
        }
        let start = self.past_echo(sentence).unwrap_or(start);
        let clause = start..end(self.words, start, ends_clause);
        start..self.trailing_echo(clause.clone()).unwrap_or(clause.end)
    }

    /// The clause without the words at either end that restate the question. A name stays whole.
    fn new_words(&self, clause: Range<usize>) -> Range<usize> {
        let words = self.words;
        let is_verb = |at: usize| words.is(at, IRREGULAR_VERBS);
        let is_new = |&at: &usize| !self.is_idle(at) && !is_verb(at) && !words.is(at, PARTICIPLES);
        let new = (clause.clone().find(is_new)).zip(clause.clone().rfind(is_new));
        // A bare answer may share words with its question too, but has no verb.
        let is_sentence = (0..clause.end).any(|at| {
            let is_inflected = self.repeats(at) && words[at].folded.ends_with(['s', 'd']);
            !words[at].capitalised && (self.is_copula(at) || is_verb(at) || is_inflected)
        });
        let restates = is_sentence && self.repeated(0..clause.end) >= 2;
        let Some((mut first, mut last)) = new.filter(|_| restates) else {
            return clause;
        };
        let in_name = in_names(words);
        let is_place =
            |at: usize| !words[at].capitalised && words.is(at, "in on at for from with to");
        let is_named = |at: usize| in_name[at] && !is_place(at);
        let is_cut = |at: usize| words.gap(at).contains([',', '"', '“']);
        let is_joined = |at: usize| is_named(at) && is_named(at + 1) && !is_cut(at);
        let opens_title = |at: usize| words[at].is_article() && words[at].capitalised;
        while first > clause.start && (is_joined(first - 1) || opens_title(first - 1)) {
            first -= 1;
        }
        while last + 1 < clause.end && is_joined(last) {
            last += 1;
        }
        let start = Some(first).filter(|&first| self.repeated(clause.start..first) > 0);
        let end = Some(last + 1).filter(|&end| self.repeated(end..clause.end) > 0);
        start.unwrap_or(clause.start)..end.unwrap_or(clause.end)
    }

    fn repeated(&self, run: Range<usize>) -> usize {
        run.filter(|&index| self.repeats(index)).count()
    }

    /// Whether the word is a content word of the question.
    fn repeats(&self, index: usize) -> bool {
        !self.words[index].is_function_word() && self.stems.contains(stem(&self.words[index]))
    }

    /// Whether the word adds nothing to the question.
    fn is_idle(&self, index: usize) -> bool {
        let word = &self.words[index];
        let passive = (word.folded.ends_with("ed") || word.among(PARTICIPLES))
            && self.words.is(index + 1, PREPOSITIONS);
        self.repeats(index)
            || word.is_function_word()
            || word.among(FILLERS)
            || (!word.capitalised && (passive || word.among(COPULAS)))
    }

    fn is_copula(&self, index: usize) -> bool {
        let word = &self.words[index];
        let contracted =
            word.clitic && word.among("s") && self.words.follows(index, "it that he she");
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
            let (opener, gap) = (&self.words[start], self.words.gap(index));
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
            } else if ends_sentence(self.words, index) {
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
        let is_verb = |&at: &usize| self.is_verb(at) || self.words.is(at, "has have had");
        let verb = sentence.clone().skip(1).find(is_verb)?;
        let option = sentence.start..verb.min(end(self.words, sentence.start, ends_clause));
        let (asked, named) = (self.asked, self.words[option.clone()].iter());
        let named = joined(named.skip_while(|word| word.is_article()));
        let parts = if asked.has("between") { "or and" } else { "or" };
        let is_option = runs(asked, &named).any(|run| {
            let before = asked[..run.start].iter().rfind(|word| !word.is_article());
            asked.is(run.end, parts) || before.is_some_and(|word| word.among(parts))
        });
        is_option.then_some(option)
    }

    /// The first word after "The capital of X is" or "X was born in".
    fn past_echo(&self, sentence: Range<usize>) -> Option<usize> {
        let last = sentence.clone().find(|&index| !self.is_idle(index));
        let last = last.unwrap_or(sentence.end - 1);
        let Some(verb) = (sentence.start + 1..last).rfind(|&index| self.is_verb(index)) else {
            // Without spaces there are no verbs to find, but half the question over again is an echo.
            let pairs = self.words[sentence.clone()].iter().zip(self.asked.iter());
            let again = pairs.take_while(|(it, asked)| it.unspaced && it.folded == asked.folded);
            let again = again.count();
            let is_echo = again >= 4 && again * 2 >= self.asked.len() && again < sentence.len();
            return is_echo.then_some(sentence.start + again);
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
            let new = (verb + 1..clause.end).filter(|&index| !self.is_idle(index));
            let restates = self.repeated(verb..clause.end) > 2 * new.count();
            acts && restates && verb + 1 < clause.end && !self.is_idle(verb - 1)
        })
    }
}
