//! Guesses a question's subject and property from its question word, its names and its quotes.

use std::ops::Range;

use crate::words::{Word, Words, extent, words};

const QUESTION_WORDS: &str = "what which who whom whose when where why how";
const PREPOSITIONS: &str = "in on at to for from by with of into under during after before through between across \
    over near against around";
/// They put off the property, as in "what kind of bird" and "the name of the river".
const LEAD_INS: &str = "name type kind sort form";
const VERBS: &str = "born made known written wrote sung sang sings built held found set shot won wins took take takes \
    began begin became become came come comes fell led gave give gives got get went go goes ran run runs said \
    say says play plays start starts end ends die mean means stand stands live lives win appear appears lie \
    lies use used uses make makes air open occur happen leave join meet met sold taken given contains connects";

/// Bytes of the question.
pub(super) struct Topic {
    pub subject: Option<Range<usize>>,
    /// Whether the subject is a name or a title, whose small words belong to it.
    pub is_name: bool,
    pub property: Vec<Range<usize>>,
    /// Without one it is no English question, or one that asks for yes or no.
    pub has_question_word: bool,
}

/// Takes what the data gives, and guesses the rest.
pub(super) fn topic(
    text: &str,
    subject: Option<Range<usize>>,
    property: Option<Vec<Range<usize>>>,
) -> Topic {
    let question = Question::new(text);
    let words = &question.words;
    let covered = |bytes: &Range<usize>| {
        words.partition_point(|word| word.bytes.end <= bytes.start)
            ..words.partition_point(|word| word.bytes.start < bytes.end)
    };
    let property = property.unwrap_or_else(|| {
        let found = question.property(&subject.as_ref().map_or(0..0, covered));
        Vec::from_iter(found.into_iter().filter_map(|run| extent(&words[run])))
    });
    let mut is_free = vec![true; words.len()];
    for bytes in &property {
        is_free[covered(bytes)].fill(false);
    }
    let name = subject.or_else(|| extent(&words[question.name(&is_free)?]));
    Topic {
        is_name: name.is_some(),
        subject: name.or_else(|| extent(&words[question.phrase(&is_free)?])),
        property,
        has_question_word: question.question_word().is_some(),
    }
}

/// For each word, whether a capital makes it part of a name. Inside a sentence that goes even for a
/// function word: "The Who".
pub(super) fn in_names(words: &Words) -> Vec<bool> {
    let shouted = !words.text.chars().any(char::is_lowercase);
    let is_capital = |index: usize| {
        let is_opener = opens_sentence(words, index) && words[index].is_function_word();
        words[index].capitalised && !shouted && !is_opener
    };
    let mut in_name: Vec<bool> = (0..words.len()).map(is_capital).collect();

    // Small words between two capitalised ones belong to the name: "Lord of the Rings".
    let names: Vec<usize> = (0..words.len()).filter(|&index| in_name[index]).collect();
    let links =
        |word: &Word| word.clitic || word.among("of the a an and in on to for at from with");
    for pair in names.windows(2) {
        let between = pair[0] + 1..pair[1];
        if between.len() <= 2 && words[between.clone()].iter().all(links) {
            in_name[between].fill(true);
        }
    }
    in_name
}

fn opens_sentence(words: &Words, index: usize) -> bool {
    index == 0 || words.gap(index - 1).contains(['.', '?', '!', '\n'])
}

struct Question<'a> {
    words: Words<'a>,
    in_name: Vec<bool>,
    /// The words of each quotation.
    quotes: Vec<Range<usize>>,
}

impl<'a> Question<'a> {
    fn new(text: &'a str) -> Self {
        let words = words(text);
        let mut in_name = in_names(&words);
        let (mut quotes, mut open) = (Vec::new(), None);
        for (index, word) in words.iter().enumerate() {
            let before = text[..word.bytes.start].strip_suffix(['"', '“', '‘', '\'']);
            let opens = |before: &str| {
                let is_first = before.is_empty() && !word.is_function_word();
                before.ends_with([' ', '(']) || before.ends_with(" \"") || is_first
            };
            open = before.is_some_and(opens).then_some(index).or(open);
            let (gap, next) = (words.gap(index), words.get(index + 1));
            let is_end = next.is_none_or(|next| !next.clitic && gap.contains(' '));
            if gap.contains(['"', '”', '’', '\''])
                && let Some(start) = open.take_if(|_| is_end)
            {
                in_name[start..=index].fill(true);
                quotes.push(start..index + 1);
            }
        }
        // A sentence's first word has its capital anyway.
        let is_opener = words.is(0, PREPOSITIONS) || words.is(0, "name consider according");
        if is_opener && in_name.get(1) == Some(&false) {
            in_name[0] = false;
        }
        Self {
            words,
            in_name,
            quotes,
        }
    }

    fn is_content(&self, index: usize) -> bool {
        self.in_name[index]
            || !(self.words[index].is_function_word() || self.words[index].among(PREPOSITIONS))
    }

    fn is_verb(&self, index: usize) -> bool {
        let (words, word) = (&self.words, &self.words[index].folded);
        let is_past = word.len() > 4 && word.ends_with("ed") && !word.ends_with("eed");
        !self.in_name[index]
            && !words.follows(index, "a an the")
            && (words.is(index, VERBS) || is_past)
    }

    /// The word that asks. One that opens a sentence outranks a later one, which may be a relative pronoun.
    fn question_word(&self) -> Option<usize> {
        let words = &self.words;
        let opens = |index: usize| opens_sentence(words, index);
        let rank = |&at: &usize| {
            let leads = opens(at) || (words.follows(at, PREPOSITIONS) && opens(at - 1));
            let names_kind =
                at + 1 < words.len() && self.is_content(at + 1) && !self.is_verb(at + 1);
            let is_plain = words.is(at, "what how") || (words.is(at, "which") && names_kind);
            (leads, is_plain)
        };
        let asks = |&index: &usize| self.words[index].among(QUESTION_WORDS) && !self.in_name[index];
        (0..self.words.len()).filter(asks).max_by_key(rank)
    }

    /// What is asked for, in runs of words outside `subject`.
    fn property(&self, subject: &Range<usize>) -> Vec<Range<usize>> {
        let Some(asks) = self.question_word() else {
            return Vec::new();
        };
        let (words, count) = (&self.words, self.words.len());
        let is_open = |&index: &usize| self.is_content(index) && !subject.contains(&index);
        let is_common = |index: &usize| is_open(index) && !self.in_name[*index];
        let last_verb = (0..count).rfind(|index| is_common(index) && self.is_verb(*index));

        let is_amount = |next: &Word| !next.is_function_word() || next.among("many much");
        let counts = words.is(asks, "how") && words.get(asks + 1).is_some_and(is_amount);
        if words.is(asks, "when where why how") && !counts {
            let verb = (asks..count).find(|index| is_common(index) && self.is_verb(*index));
            let last = (asks..count).rfind(is_common);
            let verb = verb.or_else(|| last.filter(|&last| self.in_name[last - 1]));
            return Vec::from_iter(verb.map(|verb| verb..verb + 1));
        }
        let leads_in = |index: usize| words.is(index, LEAD_INS) && words.is(index + 1, "of");
        let qualifies = |index: usize| {
            words[index].opens_with_digit()
                || words[index].among("commonly originally usually also better best first")
                || words.get(index + 1).is_some_and(|next| next.clitic)
        };
        let head = (asks + 1..count)
            .find(|&index| is_common(&index) && !leads_in(index) && !qualifies(index));
        let Some(head) = head.or_else(|| (0..count).rfind(is_common)) else {
            return Vec::new();
        };
        if self.is_verb(head) || (words[asks].folded == "who" && head == asks + 1) {
            return Vec::from_iter(Some(head..head + 1));
        }
        // The "shares" of "which country shares a border".
        let is_object = |next: &Word| next.capitalised || next.among("a an the through into to");
        let acts =
            |at: usize| words[at].folded.ends_with('s') && words.get(at + 1).is_some_and(is_object);
        let goes_on = |&at: &usize| {
            let is_cut = words.gap(at - 1).contains([',', '(', '?']);
            is_common(&at) && !self.is_verb(at) && !acts(at) && !is_cut
        };
        let end = head + 1 + (head + 1..count.min(head + 3)).take_while(goes_on).count();
        // "In what city was X born?"
        let is_past = |verb: usize| words.is(verb, "born") || words[verb].folded.ends_with("ed");
        let closing = last_verb.filter(|&verb| verb >= end && verb + 1 == count && is_past(verb));
        Vec::from_iter(std::iter::once(head..end).chain(closing.map(|verb| verb..verb + 1)))
    }

    /// The names that it offers as a choice, or else its longest quotation, or else its longest name.
    fn name(&self, is_free: &[bool]) -> Option<Range<usize>> {
        let (words, in_name) = (&self.words, &self.in_name);
        let is_numeral = |at: usize| words[at].opens_with_digit() && at > 0 && in_name[at - 1];
        let names = words.runs_where(|at| is_free[at] && (in_name[at] || is_numeral(at)));
        let is_no_link = |at: usize| words[at].capitalised || !words[at].is_function_word();
        let names = Vec::from_iter(names.into_iter().filter_map(|it| trimmed(it, is_no_link)));
        let choice = names.windows(2).find(|pair| {
            let between = &self.words[pair[0].end..pair[1].start];
            between.len() <= 2 && between.first().is_some_and(|word| word.folded == "or")
        });
        // The "French" of "which French author" only narrows what is asked for.
        let stands_alone =
            |name: &Range<usize>| is_free.get(name.end) != Some(&false) || self.is_verb(name.end);
        let is_whole = |quote: &&Range<usize>| !is_free[quote.start..quote.end].contains(&false);
        let quotes = self.quotes.iter().rev().filter(is_whole).cloned();
        let rank = |name: &Range<usize>| (stands_alone(name), name.len(), name.start > 0);
        (choice.map(|pair| pair[0].start..pair[1].end))
            .or_else(|| quotes.max_by_key(|quote| quote.len()))
            .or_else(|| names.into_iter().rev().max_by_key(rank))
    }

    /// Without capitals, the phrase with the most content words, which "of" and "and" do not cut.
    fn phrase(&self, is_free: &[bool]) -> Option<Range<usize>> {
        let words = &self.words;
        let is_content = |at: usize| self.is_content(at) && !words.is(at, LEAD_INS);
        let links = |at: usize| words[at].clitic || words.is(at, "of and the a an");
        let phrases = words.runs_where(|at| is_free[at] && (is_content(at) || links(at)));
        let content = |run: &Range<usize>| run.clone().filter(|&index| is_content(index)).count();
        // In "when did X open" the subject stands before the verb.
        let verb = is_free.iter().position(|&free| !free);
        let precedes = |end: usize| verb.is_some_and(|verb| end <= verb && self.is_verb(verb));
        let rank = |run: &Range<usize>| (content(run) > 0 && precedes(run.end), content(run));
        trimmed(phrases.into_iter().max_by_key(rank)?, is_content)
    }
}

/// The run from its first word that `counts` to its last.
fn trimmed(mut run: Range<usize>, counts: impl Fn(usize) -> bool) -> Option<Range<usize>> {
    Some(run.clone().find(|&index| counts(index))?..run.rfind(|&index| counts(index))? + 1)
}
