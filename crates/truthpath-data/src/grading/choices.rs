//! Multiple choice: which of the options a reply picks.

use super::notation::pattern;
use super::{Grade, Grading, matched};
use crate::record::{Record, index_of};

/// A reply names its option early or at its end, and is seldom longer than this.
const MAX_TOKENS: usize = 4096;
const CUES: &str =
    "is be it's answer option choice letter choose pick select either so thus therefore hence";

/// `None` unless a gold answer is one of the record's options.
pub(super) fn grade(rule: Grading, record: &Record, reply: &str) -> Option<Grade> {
    let choices = &record.choices;
    let mut right: Vec<usize> = (0..choices.len())
        .filter(|&index| record.answers.contains(&choices[index]))
        .collect();
    if right.is_empty() {
        right.extend(record.answers.iter().filter_map(|answer| index_of(answer)));
        right.retain(|&index| index < choices.len());
    }
    if right.is_empty() {
        return None;
    }
    let picked = picked(rule, record, reply);
    let correct = !picked.is_empty() && picked.iter().all(|index| right.contains(index));
    Some(Grade {
        correct,
        alias: correct.then(|| choices[picked[0]].clone()),
        reason: matched(correct),
    })
}

fn picked(rule: Grading, record: &Record, reply: &str) -> Vec<usize> {
    let whole = reply.trim().trim_end_matches('.');
    let is_whole = |choice: &String| choice.trim_end_matches('.').eq_ignore_ascii_case(whole);
    if let Some(index) = record.choices.iter().position(is_whole) {
        return vec![index];
    }
    // JSON and Chinese put no space before a letter.
    let cues = pattern!(r#"答案[是为為]?|[选選][择擇]?|":"#).replace_all(reply, " answer: ");
    let spaced = pattern!("[，。、：（）]").replace_all(&cues, "$0 ");
    let by_letter = by_letter(&record.choices, &spaced);
    if !by_letter.is_empty() {
        return by_letter;
    }
    // A looser rule finds a word that several options share, so it comes second.
    let mut named = match rule {
        Grading::Exact => Vec::new(),
        _ => by_text(Grading::Words, record, reply),
    };
    if named.is_empty() {
        named = by_text(rule, record, reply);
    }
    // "The whale, since a trout is a fish" names two options and answers with one.
    let reason = pattern!(r" (since|because|not|while|but) |\. |;").find(reply);
    let claim = (reason.filter(|_| named.len() > 1)).map(|it| &reply[..it.start()]);
    let claimed = claim.map(|claim| by_text(Grading::Words, record, claim));
    claimed.filter(|found| !found.is_empty()).unwrap_or(named)
}

/// The options that the reply gives, without one that is only a part of another that it gives.
fn by_text(rule: Grading, record: &Record, reply: &str) -> Vec<usize> {
    let choices = &record.choices;
    let gives = |&index: &usize| {
        let alone = Record::new("", &*record.question, vec![choices[index].clone()]);
        rule.grade(&alone, reply).correct
    };
    let given: Vec<usize> = (0..choices.len()).filter(gives).collect();
    let is_part = |part: &str, whole: &str| {
        part.len() < whole.len() && whole.to_lowercase().contains(&part.to_lowercase())
    };
    let stands_alone =
        |&one: &usize| !(given.iter()).any(|&other| is_part(&choices[one], &choices[other]));
    given.iter().copied().filter(stands_alone).collect()
}

/// A stretch of a reply between spaces.
struct Token<'a> {
    typed: &'a str,
    /// Without the punctuation around it.
    word: &'a str,
    /// The rest of its line, from the word on.
    rest: &'a str,
}

impl Token<'_> {
    fn among(&self, words: &str) -> bool {
        (words.split(' ')).any(|word| word.eq_ignore_ascii_case(self.word))
    }

    fn ends_line(&self) -> bool {
        !self.rest[self.word.len()..].contains(char::is_alphanumeric)
    }

    fn is_bracketed(&self) -> bool {
        self.typed.contains([')', ']', '}'])
    }
}

fn tokens(reply: &str) -> Vec<Token<'_>> {
    let is_mark = |c: char| !c.is_alphanumeric();
    let mut tokens = Vec::new();
    for mut line in reply.lines() {
        while let Some(typed) = line.split_whitespace().next()
            && tokens.len() < MAX_TOKENS
        {
            line = line.trim_start();
            let opened = typed.trim_start_matches(is_mark);
            let opened = opened.strip_prefix("boxed{").unwrap_or(opened);
            tokens.push(Token {
                typed,
                word: opened.trim_end_matches(is_mark),
                rest: &line[typed.len() - opened.len()..],
            });
            line = &line[typed.len()..];
        }
    }
    tokens
}

/// The letter that the reply puts forward, and those that it hedges with.
fn by_letter(choices: &[String], reply: &str) -> Vec<usize> {
    let tokens = tokens(reply);
    let follows = |at: usize, words: &str| at > 0 && tokens[at - 1].among(words);
    let option = |at: usize| {
        let token = &tokens[at];
        let index = index_of(token.word).filter(|&index| index < choices.len())?;
        let is_closed = !token.typed.ends_with(token.word) || token.ends_line();
        let is_letter = match token.word {
            "A" | "I" => is_closed || tokens.get(at + 1)?.among("is or and"),
            word if word.contains(char::is_lowercase) => token.is_bracketed() || token.ends_line(),
            _ => true,
        };
        // The C of "C. S. Lewis" is no letter.
        let opens_text = |choice: &String| choice.len() > 2 && token.rest.starts_with(&**choice);
        let is_denied = follows(at, "not")
            || pattern!(r"^.\W* (is (wrong|incorrect|false|not)\b|isn.t|cannot)")
                .is_match(token.rest);
        (is_letter && !choices.iter().any(opens_text) && !is_denied).then_some(index)
    };
    let is_cued = |&at: &usize| {
        at == 0
            || tokens[at].is_bracketed()
            || tokens[at - 1].typed.contains(':')
            || follows(at, CUES)
    };
    let cued = Vec::from_iter((0..tokens.len()).filter(|at| option(*at).is_some() && is_cued(at)));
    let is_declared =
        |at: &&usize| (tokens[at.saturating_sub(3)..**at].iter()).any(|t| t.among("answer"));
    let first = match cued.iter().rfind(is_declared) {
        Some(&declared) => declared,
        // A reply that only lists the options again picks them all.
        None if cued.len() >= choices.len() || cued.is_empty() => {
            return cued.into_iter().filter_map(option).collect();
        }
        None => cued[0],
    };
    let in_clause = |&at: &usize| {
        !tokens[at].among("not because since as while but") && !tokens[at - 1].ends_line()
    };
    let hedges = (first + 1..tokens.len())
        .take_while(in_clause)
        .filter(|&at| follows(at, "or and") || option(at - 1).is_some());
    Vec::from_iter(std::iter::once(first).chain(hedges).filter_map(option))
}
