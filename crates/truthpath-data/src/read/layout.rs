//! Which field of a row holds what, by the names that people give them.

use super::value::{Value, plain_name};
use crate::ReadOptions;
use crate::error::{listed, quoted};

/// Keys from the row down to a value.
pub(super) type FieldPath = Vec<String>;

// Plain names, parted by spaces. A later list counts only where no name of an earlier one is there.
const QUESTION: [&str; 2] = [
    "question questions questiontext",
    "query q prompt input problem instruction messages conversation conversations",
];
const ANSWER: [&str; 2] = [
    "answer answers gold goldanswer goldanswers goldenanswer goldenanswers correctanswer correctanswers \
     possibleanswers acceptedanswers groundtruth groundtruths referenceanswer referenceanswers expectedanswer \
     expectedanswers shortanswer shortanswers answertext answerstext answervalue answerlist",
    "a target targets reference references expected expectedoutput output completion solution",
];
/// Further spellings, which add to the answer field.
const ALIASES: &str = "aliases alias answeraliases alternativeanswers";

/// The search for a role stops at this many fields, and the user is asked.
pub(super) const MAX_CANDIDATES: usize = 8;

/// A field that a row may lack.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extra {
    Id,
    Subject,
    Property,
    Popularity,
    Reply,
    ExactAnswer,
    Correct,
}

/// Each with its name in messages, and its plain names from the most to the least telling.
const EXTRAS: [(Extra, &str, &str); 7] = [
    (Extra::Id, "id", "id questionid qid uid"),
    (Extra::Subject, "subject", "subject subj"),
    (Extra::Property, "property", "property prop relation"),
    (Extra::Popularity, "popularity", "popularity spop pop"),
    (
        Extra::Reply,
        "reply",
        "reply response modelanswer modelresponse generatedanswer prediction generation",
    ),
    (Extra::ExactAnswer, "exact answer", "exactanswer"),
    (Extra::Correct, "label", "correct iscorrect correctness"),
];

/// The fields that rows with the same keys are read from. Where several could hold the question or
/// the answers, they must agree in every row.
pub(super) struct Layout {
    pub questions: Vec<FieldPath>,
    pub answers: Vec<FieldPath>,
    pub aliases: Vec<FieldPath>,
    extras: Vec<(Extra, &'static str, FieldPath)>,
}

impl Layout {
    pub fn of(row: &Value, options: &ReadOptions) -> Self {
        let questions = match &options.question_field {
            Some(name) => Vec::from_iter(named(row, name)),
            None => first_found([
                &|| top_level(row, QUESTION[0]),
                &|| [top_level(row, QUESTION[1]), nested(row, QUESTION[0])].concat(),
                &|| nested(row, QUESTION[1]),
            ]),
        };
        let others = |mut paths: Vec<FieldPath>| {
            paths.retain(|path| !questions.contains(path));
            paths
        };
        let (answers, aliases) = match &options.answer_field {
            Some(name) => (Vec::from_iter(named(row, name)), Vec::new()),
            None => (
                first_found([
                    &|| others(top_level(row, ANSWER[0])),
                    &|| others(top_level(row, ANSWER[1])),
                    &|| others(nested(row, ANSWER[0])),
                ]),
                top_level(row, ALIASES),
            ),
        };
        let plain: Vec<_> = row.keys().map(|key| (plain_name(key), key)).collect();
        let extras = EXTRAS.iter().filter_map(|&(extra, role, names)| {
            let (_, key) = names
                .split(' ')
                .find_map(|name| plain.iter().find(|(plain, _)| plain == name))?;
            let path = vec![key.to_string()];
            (!questions.contains(&path) && !answers.contains(&path)).then_some((extra, role, path))
        });
        Self {
            extras: extras.collect(),
            questions,
            answers,
            aliases,
        }
    }

    pub fn extra(&self, extra: Extra) -> Option<&FieldPath> {
        self.extras
            .iter()
            .find(|(kind, ..)| *kind == extra)
            .map(|(.., path)| path)
    }

    /// Every field in use, with what it is used for.
    pub fn used(&self) -> impl Iterator<Item = (&'static str, &FieldPath)> {
        let questions = self.questions.iter().map(|path| ("question", path));
        let answers = self
            .answers
            .iter()
            .chain(&self.aliases)
            .map(|path| ("answers", path));
        questions
            .chain(answers)
            .chain(self.extras.iter().map(|(_, role, path)| (*role, path)))
    }
}

fn first_found(searches: [&dyn Fn() -> Vec<FieldPath>; 3]) -> Vec<FieldPath> {
    searches
        .iter()
        .map(|search| search())
        .find(|paths| !paths.is_empty())
        .unwrap_or_default()
}

fn top_level(row: &Value, names: &str) -> Vec<FieldPath> {
    let is_named = |key: &&str| {
        let plain = plain_name(key);
        names.split(' ').any(|name| name == plain)
    };
    row.keys()
        .filter(is_named)
        .take(MAX_CANDIDATES)
        .map(|key| vec![key.to_owned()])
        .collect()
}

/// Fields one level down, also where a data frame flattened them to `outer.inner`.
fn nested(row: &Value, names: &str) -> Vec<FieldPath> {
    let mut paths = Vec::new();
    for (outer, value) in row.entries() {
        paths.extend(
            top_level(value, names)
                .into_iter()
                .map(|inner| [vec![outer.to_string()], inner].concat()),
        );
        if outer
            .rsplit_once('.')
            .is_some_and(|(_, inner)| names.split(' ').any(|name| name == plain_name(inner)))
        {
            paths.push(vec![outer.to_string()]);
        }
    }
    paths.truncate(MAX_CANDIDATES);
    paths
}

/// The field that an option names: a key, or a dotted path that starts with one.
fn named(row: &Value, name: &str) -> Option<FieldPath> {
    if let Some(key) = row.key_for(name) {
        return Some(vec![key.into()]);
    }
    let mut steps = name.split('.');
    let key = row.key_for(steps.next()?)?;
    Some([key].into_iter().chain(steps).map(String::from).collect())
}

/// Says that a row lacks the field for `role` ("question" or "answer"), and what it has instead.
pub(super) fn missing(role: &str, asked_for: Option<&String>, row: &Value) -> String {
    let names = row.entries().iter().flat_map(|(key, value)| {
        let value = match value {
            Value::List(items) => items.first().unwrap_or(value),
            _ => value,
        };
        let inner = value.keys().map(move |inner| format!("{key}.{inner}"));
        [key.to_string()].into_iter().chain(inner)
    });
    let names = listed(names.filter(|name| !name.is_empty()));
    match asked_for {
        Some(name) => format!(
            "--{role}-field {} is not among the fields {names}",
            quoted(name)
        ),
        None if row.entries().is_empty() => "the row has no fields".into(),
        None => format!("no {role} field among {names}; name it with --{role}-field"),
    }
}

/// Says that several fields could be meant.
pub(super) fn ambiguous(role: &str, paths: &[FieldPath]) -> String {
    let names = listed(paths.iter().map(|path| path.join(".")));
    format!("the {role} could be in any of {names}; choose with --{role}-field")
}

/// The options for one sheet or key of a file, if `--question-field` starts with its name.
pub(super) fn within(options: &ReadOptions, section: &str) -> Option<ReadOptions> {
    let inner = |field: &Option<String>| {
        Some(
            field
                .as_ref()?
                .strip_prefix(section)?
                .strip_prefix('.')?
                .to_owned(),
        )
    };
    Some(ReadOptions {
        question_field: Some(inner(&options.question_field)?),
        answer_field: inner(&options.answer_field).or(options.answer_field.clone()),
        ..options.clone()
    })
}

/// Says that several sheets or keys hold questions.
pub(super) fn several_sections(names: &[String]) -> String {
    let example = quoted(&format!("{}.question", names[0]));
    format!(
        "there are questions in each of {}; choose with a path such as --question-field {example}",
        listed(names)
    )
}
