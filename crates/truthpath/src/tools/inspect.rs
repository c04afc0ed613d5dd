//! One question of a run, from its prompt to its scores.

use std::fmt;
use std::path::Path;

use truthpath_model::{Checkpoint, Tokenizer};
use truthpath_report::{Cell, Table, printable};

use crate::base::{Error, Event, Events, Result, list};
use crate::config::{Extraction, KnockoutTokens, span_sources};
use crate::experiments::{RESCORED, VariantScore, steps_of};
use crate::probing::{Chunks, Probed};
use crate::store::rows::{ANSWERS, Answer, Question};
use crate::store::{Folder, ModelEntry, Pair, State, table};

/// How many tokens are listed before the first exact one.
const CONTEXT: usize = 6;

/// One question with one model. Its `Display` is the text for a terminal.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Inspection {
    /// The model's name in the tables.
    pub model: String,
    /// The dataset's name in the tables.
    pub dataset: String,
    facts: Vec<(&'static str, String)>,
    tables: Vec<Table>,
}

/// The questions of a run that have this id, with each model and in each dataset, or only in those
/// that are named. It loads no weights. Tokens are shown as text where the tokenizer is to be had.
pub fn inspect(
    folder: &Path,
    id: &str,
    model: Option<&str>,
    dataset: Option<&str>,
    on_event: impl Fn(Event<'_>) + Send + Sync + 'static,
) -> Result<Vec<Inspection>> {
    let (folder, events) = (Folder::of_run(folder)?, Events::new(on_event));
    let manifest = folder.run_manifest()?;
    let probed: Vec<_> = manifest
        .pairs()
        .filter(|&pair| folder.is_probed(pair))
        .collect();
    if probed.is_empty() {
        return Err(Error::Unfinished(folder.root().to_owned()));
    }
    let is_named = |pair: &&Pair| {
        model.is_none_or(|name| name == pair.model.name)
            && dataset.is_none_or(|name| name == pair.dataset.name)
    };
    let mut found = Vec::new();
    for &pair in probed.iter().filter(is_named) {
        let probed = Probed::open(Chunks::new(pair, &folder))?;
        for question in probed.repeats[0]
            .questions
            .iter()
            .filter(|one| one.id == id)
        {
            found.push(Inspection::new(&probed, question, &events)?);
        }
    }
    if found.is_empty() {
        let pairs = probed
            .iter()
            .map(|pair| format!("{} on {}", pair.model.name, pair.dataset.name));
        let reason = format!(
            "no such question has the id `{id}`; tables/questions.csv lists the ids of {}",
            list(pairs)
        );
        return Err(Error::content(folder.root(), reason));
    }
    Ok(found)
}

impl Inspection {
    fn new(probed: &Probed, question: &Question, events: &Events) -> Result<Self> {
        let pair = probed.pair;
        let (mut facts, mut tables) = (facts(question, pair.extraction()), Vec::new());
        match stored_answer(probed, question.row)? {
            Some(answer) => {
                let tokenizer = tokenizer(pair.model, events)
                    .map_err(|why| events.notice(format!("Tokens are shown by number only: {why}")))
                    .ok();
                if let Some(tokenizer) = &tokenizer {
                    facts.push(("Prompt", tokenizer.decode(&answer.prompt_tokens)?));
                }
                tables.push(tokens(&answer, tokenizer.as_ref())?);
            }
            None => {
                events.notice("Prompt and tokens are not shown: their chunk is missing or damaged")
            }
        }
        if let Some(index) = probed.index_of(question.row) {
            match probed.layer {
                Some(_) => tables.push(scores(probed, index)?),
                None => facts.push(("No probe", probed.reason(0).unwrap_or_default())),
            }
        }
        Ok(Self {
            model: pair.model.name.clone(),
            dataset: pair.dataset.name.clone(),
            facts,
            tables,
        })
    }
}

/// A stored source of marks, in words.
fn origin(source: &str) -> &'static str {
    match source {
        "data" => "marked in the data",
        "fallback" => "by rule, as the data's mark is not in the text",
        _ => "by rule",
    }
}

/// The stored source is one word for both parts, though the data may mark only one of them.
fn question_origin(question: &Question, settings: &Extraction) -> String {
    let parts = span_sources(settings.span_rule, &question.record());
    let [subject, property] = parts.map(|source| origin(&source.to_string()));
    match settings.target.tokens {
        KnockoutTokens::Exact if subject != property => {
            format!("subject {subject}; property {property}")
        }
        KnockoutTokens::Exact => origin(&question.exact_question_source).into(),
        part => format!(
            "only the {part}, {}",
            origin(&question.exact_question_source)
        ),
    }
}

fn facts(question: &Question, settings: &Extraction) -> Vec<(&'static str, String)> {
    let words = question.exact_question.join(" | ");
    let exact_question = format!("{words} ({})", question_origin(question, settings));
    let exact_answer = (question.exact_answer.as_ref())
        .zip(question.exact_answer_source.as_ref())
        .map(|(words, source)| format!("{words} ({})", origin(source)));
    let grade = question
        .correct
        .zip(question.grade_reason.as_ref())
        .map(|(correct, why)| format!("{}: {why}", if correct { "correct" } else { "wrong" }));
    let cut = if question.truncated {
        " (cut off at the token limit)"
    } else {
        ""
    };

    let facts = [
        ("Id", Some(question.id.clone())),
        ("Question", Some(question.question.clone())),
        ("Exact question", Some(exact_question)),
        ("Reasoning", question.reasoning.clone()),
        ("Reply", Some(format!("{}{cut}", question.reply))),
        ("Exact answer", exact_answer),
        ("Gold answers", Some(question.answers.join(" | "))),
        ("Grade", grade),
        ("Left out", question.left_out.map(|why| why.to_string())),
    ];
    facts
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?)))
        .collect()
}

fn stored_answer(probed: &Probed, row: usize) -> Result<Option<Answer>> {
    let size = probed.pair.extraction().chunk_size;
    let chunk = probed.chunks.folder.chunk(probed.pair, row / size);
    if chunk.state() != State::Sound {
        return Ok(None);
    }
    Ok(table::read_parquet(&chunk.path().join(ANSWERS))?
        .into_iter()
        .nth(row % size))
}

/// Of the very revision that answered.
fn tokenizer(model: &ModelEntry, events: &Events) -> Result<Tokenizer> {
    let source = model.pinned_source();
    let checkpoint = Checkpoint::open(&source, &events.hub())?;
    if !checkpoint.has_revision(&model.revision) {
        return Err(Error::content(
            Path::new(&source),
            "it has changed since the run",
        ));
    }
    Ok(checkpoint.tokenizer()?)
}

fn tokens(answer: &Answer, tokenizer: Option<&Tokenizer>) -> Result<Table> {
    let prompt = answer.prompt_tokens.len();
    let first = answer
        .key_positions
        .first()
        .map_or(0, |key| key.saturating_sub(CONTEXT));
    let mut table = Table::new(["Position", "Token", "Text", "Part", "Exact", "Probability"])
        .caption("Tokens, from just before the question's first exact one");
    let all = answer.prompt_tokens.iter().chain(&answer.reply_tokens);
    for (position, &token) in all.enumerate().skip(first) {
        let text = tokenizer
            .map(|tokenizer| tokenizer.decode(&[token]))
            .transpose()?;
        let exact = [
            (&answer.key_positions, "question"),
            (&answer.answer_positions, "answer"),
        ];
        let exact = exact.iter().find(|(marked, _)| marked.contains(&position));
        let log_prob = position
            .checked_sub(prompt)
            .and_then(|at| answer.token_log_probs.get(at));
        table = table.row([
            Cell::from(position),
            Cell::from(token),
            Cell::from(text.map(|text| format!("\"{text}\""))),
            Cell::from(if position < prompt { "prompt" } else { "reply" }),
            Cell::from(exact.map(|(_, part)| *part)),
            Cell::number(log_prob.map(|&value| f64::from(value).exp()), 3),
        ]);
    }
    Ok(table)
}

/// Under the first seed, with a column for each further pass that has scored the question.
fn scores(probed: &Probed, index: usize) -> Result<Table> {
    let (pair, row) = (probed.pair, probed.questions[index].row);
    let mut variants: Vec<VariantScore> = Vec::new();
    for step in steps_of(&pair.reporting().experiments, pair) {
        let sealed = step.sealed(probed.chunks.folder, pair);
        let file = sealed.path().join(RESCORED);
        if step.repeat == 0 && file.is_file() && sealed.state() == State::Sound {
            variants.extend(table::read_parquet(&file)?);
        }
    }
    variants.retain(|variant| variant.row == row);

    let names = variants.iter().map(|variant| variant.variant.as_str());
    let ((site, position), best) = (pair.reading(), probed.layer.unwrap_or(0));
    let mut table = Table::new(["Layer", "Pathway", "clean", "knockout"].into_iter().chain(names)).caption(format!(
        "The probability of \"correct\" at {site}, {position}, from probes that never saw the question \
         (claims are judged at layer {best})"
    ));
    for layer in 0..pair.model.layers {
        let cases = probed.cases(layer);
        let case = cases
            .iter()
            .find(|case| (case.repeat, case.index) == (0, index));
        let pathway = case.map_or("no probe", |case| if case.q_anchored() { "Q" } else { "A" });
        let values = [case.map(|case| case.clean), case.map(|case| case.knockout)].into_iter();
        let values = values.chain(variants.iter().map(|variant| *variant.p.get(layer)?));
        let cells = [Cell::from(layer), Cell::from(pathway)].into_iter();
        table = table.row(cells.chain(values.map(|p| Cell::number(p, 3))));
    }
    Ok(table)
}

impl fmt::Display for Inspection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = [("Model", &self.model), ("Dataset", &self.dataset)].into_iter();
        for (name, value) in names.chain(self.facts.iter().map(|(name, value)| (*name, value))) {
            for (number, line) in value.split('\n').enumerate() {
                let name = if number == 0 { name } else { "" };
                writeln!(f, "{}", format!("{name:16}{}", printable(line)).trim_end())?;
            }
        }
        self.tables
            .iter()
            .try_for_each(|table| write!(f, "\n{}", table.to_text()))
    }
}
