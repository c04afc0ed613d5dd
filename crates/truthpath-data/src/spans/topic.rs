//! Guesses a question's subject and property from its question word, its names and its quotes.

use std::ops::Range;

use crate::words::{Word, extent, gap_after, words};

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
        found
            .into_iter()
            .filter_map(|run| extent(&words[run]))
            .collect()
    });
    let mut is_free = vec![true; words.len()];
    property
        .iter()
        .for_each(|bytes| is_free[covered(bytes)].fill(false));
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
pub(super) fn in_names(text: &str, words: &[Word]) -> Vec<bool> {
    let shouted = !text.chars().any(char::is_lowercase);
    let is_capital = |index: usize| {
        words[index].capitalised
            && !shouted
            && !(opens_sentence(text, words, index) && words[index].is_function_word())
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

fn opens_sentence(text: &str, words: &[Word], index: usize) -> bool {
    index == 0 || gap_after(text, words, index - 1).contains(['.', '?', '!', '\n'])
}

struct Question<'a> {
    text: &'a str,
    words: Vec<Word>,
    in_name: Vec<bool>,
    /// The words of each quotation.
    quotes: Vec<Range<usize>>,
}

impl<'a> Question<'a> {
    fn new(text: &'a str) -> Self {
        let words = words(text);
        let mut in_name = in_names(text, &words);
        let (mut quotes, mut open) = (Vec::new(), None);
        for (index, word) in words.iter().enumerate() {
            let before = text[..word.bytes.start].strip_suffix(['"', '“', '‘', '\'']);
            if before.is_some_and(|before| {
                before.ends_with([' ', '('])
                    || before.ends_with(" \"")
                    || (before.is_empty() && !word.is_function_word())
            }) {
                open = Some(index);
            }
            let next_is_clitic = words.get(index + 1).is_some_and(|next| next.clitic);
            let gap = gap_after(text, &words, index);
            if gap.contains(['"', '”', '’', '\''])
                && !next_is_clitic
                && (gap.contains(' ') || index + 1 == words.len())
            {
                quotes.extend(open.take().map(|start| start..index + 1));
            }
        }
        quotes
            .iter()
            .for_each(|quote| in_name[quote.clone()].fill(true));
        // A sentence's first word has its capital anyway.
        if words.len() > 1
            && !in_name[1]
            && words[0].among(&format!("{PREPOSITIONS} name consider according"))
        {
            in_name[0] = false;
        }
        Self {
            text,
            words,
            in_name,
            quotes,
        }
    }

    fn gap(&self, index: usize) -> &str {
        gap_after(self.text, &self.words, index)
    }

    fn is_content(&self, index: usize) -> bool {
        self.in_name[index]
            || !(self.words[index].is_function_word() || self.words[index].among(PREPOSITIONS))
    }

    fn is_verb(&self, index: usize) -> bool {
        let word = &self.words[index];
        let after_article = self.words[..index].last().is_some_and(Word::is_article);
        !self.in_name[index]
            && !after_article
            && (word.among(VERBS)
                || (word.folded.len() > 4
                    && word.folded.ends_with("ed")
                    && !word.folded.ends_with("eed")))
    }

    /// The word that asks. One that opens a sentence outranks a later one, which may be a relative pronoun.
    fn question_word(&self) -> Option<usize> {
        let opens = |index: usize| opens_sentence(self.text, &self.words, index);
        let rank = |&index: &usize| {
            let leads =
                opens(index) || (self.words[index - 1].among(PREPOSITIONS) && opens(index - 1));
            let names_kind = index + 1 < self.words.len()
                && self.is_content(index + 1)
                && !self.is_verb(index + 1);
            let word = &self.words[index];
            (
                leads,
                word.among("what how") || (word.folded == "which" && names_kind),
            )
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

        let counts = words[asks].folded == "how"
            && words
                .get(asks + 1)
                .is_some_and(|next| !next.is_function_word() || next.among("many much"));
        if words[asks].among("when where why how") && !counts {
            let verb = (asks..count).find(|index| is_common(index) && self.is_verb(*index));
            let verb = verb.or_else(|| {
                (asks..count)
                    .rfind(is_common)
                    .filter(|&last| self.in_name[last - 1])
            });
            return Vec::from_iter(verb.map(|verb| verb..verb + 1));
        }
        let leads_in = |index: usize| {
            words[index].among(LEAD_INS)
                && words.get(index + 1).is_some_and(|next| next.folded == "of")
        };
        let qualifies = |index: usize| {
            words[index]
                .folded
                .starts_with(|c: char| c.is_ascii_digit())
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
        let acts = |index: usize| {
            let object = words.get(index + 1).filter(|next| {
                next.is_article() || next.capitalised || next.among("through into to")
            });
            words[index].folded.ends_with('s') && object.is_some()
        };
        let goes_on = |index: &usize| {
            is_common(index)
                && !self.is_verb(*index)
                && !acts(*index)
                && !self.gap(index - 1).contains([',', '(', '?'])
        };
        let end = (head + 1..count.min(head + 3))
            .take_while(goes_on)
            .last()
            .unwrap_or(head)
            + 1;
        // "In what city was X born?"
        let closing = last_verb.filter(|&verb| {
            verb >= end
                && verb + 1 == count
                && (words[verb].folded == "born" || words[verb].folded.ends_with("ed"))
        });
        std::iter::once(head..end)
            .chain(closing.map(|verb| verb..verb + 1))
            .collect()
    }

    /// The runs of words for which `holds`, cut at punctuation.
    fn runs(&self, holds: impl Fn(usize) -> bool) -> Vec<Range<usize>> {
        let mut runs: Vec<Range<usize>> = Vec::new();
        for index in (0..self.words.len()).filter(|&index| holds(index)) {
            match runs.last_mut() {
                Some(run)
                    if run.end == index
                        && !self.gap(index - 1).contains([',', '?', '"', '(', ')']) =>
                {
                    run.end += 1
                }
                _ => runs.push(index..index + 1),
            }
        }
        runs
    }

    /// The names that it offers as a choice, or else its longest quotation, or else its longest name.
    fn name(&self, is_free: &[bool]) -> Option<Range<usize>> {
        let is_number = |index: usize| {
            self.words[index]
                .folded
                .starts_with(|c: char| c.is_ascii_digit())
        };
        let names = self.runs(|index| {
            is_free[index]
                && (self.in_name[index]
                    || (is_number(index) && index > 0 && self.in_name[index - 1]))
        });
        let is_link =
            |index: usize| !self.words[index].capitalised && self.words[index].is_function_word();
        let names: Vec<_> = names
            .into_iter()
            .filter_map(|name| trimmed(name, |index| !is_link(index)))
            .collect();
        let choice = names.windows(2).find(|pair| {
            let between = &self.words[pair[0].end..pair[1].start];
            between.len() <= 2 && between.first().is_some_and(|word| word.folded == "or")
        });
        // The "French" of "which French author" only narrows what is asked for.
        let stands_alone =
            |name: &Range<usize>| is_free.get(name.end) != Some(&false) || self.is_verb(name.end);
        let quotes = self
            .quotes
            .iter()
            .filter(|quote| is_free[(*quote).clone()].iter().all(|&free| free));
        choice
            .map(|pair| pair[0].start..pair[1].end)
            .or_else(|| quotes.rev().max_by_key(|quote| quote.len()).cloned())
            .or_else(|| {
                names
                    .into_iter()
                    .rev()
                    .max_by_key(|name| (stands_alone(name), name.len(), name.start > 0))
            })
    }

    /// Without capitals, the phrase with the most content words, which "of" and "and" do not cut.
    fn phrase(&self, is_free: &[bool]) -> Option<Range<usize>> {
        let is_content =
            |index: usize| self.is_content(index) && !self.words[index].among(LEAD_INS);
        let links = |word: &Word| word.clitic || word.among("of and the a an");
        let phrases =
            self.runs(|index| is_free[index] && (is_content(index) || links(&self.words[index])));
        let content = |run: &Range<usize>| run.clone().filter(|&index| is_content(index)).count();
        // In "when did X open" the subject stands before the verb.
        let verb = is_free
            .iter()
            .position(|&free| !free)
            .filter(|&verb| self.is_verb(verb));
        let rank = |run: &Range<usize>| {
            (
                content(run) > 0 && verb.is_some_and(|verb| run.end <= verb),
                content(run),
            )
        };
        trimmed(phrases.into_iter().max_by_key(rank)?, is_content)
    }
}

/// The run from its first word that `counts` to its last.
fn trimmed(mut run: Range<usize>, counts: impl Fn(usize) -> bool) -> Option<Range<usize>> {
    Some(run.clone().find(|&index| counts(index))?..run.rfind(|&index| counts(index))? + 1)
}
