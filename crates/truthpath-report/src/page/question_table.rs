//! The table of questions: its controls as HTML, and its rows as JSON for `questions.js`.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::question::Marked;
use crate::text::{dataset_attribute, escape, json, put};
use crate::{Question, QuestionSet};

const CONTROLS: &str = include_str!("assets/questions.html");
/// In place of a percentage.
const MISSING: u8 = u8::MAX;

/// Numbers distinct strings in the order in which they come.
#[derive(Default)]
struct Pool(HashMap<String, usize>);

impl Pool {
    fn number(&mut self, text: String) -> usize {
        let next = self.0.len();
        *self.0.entry(text).or_insert(next)
    }

    fn in_order(self) -> Vec<String> {
        let mut entries: Vec<_> = self.0.into_iter().collect();
        entries.sort_unstable_by_key(|entry| entry.1);
        entries.into_iter().map(|entry| entry.0).collect()
    }
}

pub(super) fn write(out: &mut String, sets: &[QuestionSet]) {
    // Models share their questions and gold answers, which are most of the text.
    let [mut models, mut datasets, mut asked] = [(); 3].map(|()| Pool::default());
    let sets = list(sets.iter().map(|set| {
        let model = models.number(set.model.clone());
        let dataset = datasets.number(set.dataset.clone());
        let layers = set.questions.iter().map(|one| one.percentages.len());
        let layers = layers.max().unwrap_or(0);
        let best = set.best_layer.unwrap_or(layers.saturating_sub(1));
        let rows = list(set.questions.iter().map(|one| row(one, &mut asked)));
        let scores = scores(&set.questions, layers);
        format!(
            "{{\"model\":{model},\"dataset\":{dataset},\"layers\":{layers},\"best\":{best},\n\
             \"rows\":{rows},\n\"scores\":\"{scores}\"}}"
        )
    }));
    let (before, rest) = CONTROLS.split_once("{models}").unwrap_or_default();
    let (between, after) = rest.split_once("{datasets}").unwrap_or_default();
    put!(
        out,
        "<div class=\"questions\">\n{before}{}{between}{}{after}\
         <script type=\"application/json\">{{\"asked\":{},\n\"sets\":{sets}}}</script>\n</div>\n",
        options(models, false),
        options(datasets, true),
        list(asked.in_order().into_iter())
    );
}

fn options(names: Pool, are_datasets: bool) -> String {
    let option = |(number, name): (usize, &String)| {
        let dataset = dataset_attribute(are_datasets.then_some(name));
        format!(
            "<option value=\"{number}\"{dataset}>{}</option>",
            escape(name)
        )
    };
    names.in_order().iter().enumerate().map(option).collect()
}

/// `[asked, reply, correct, note]` and any reasoning, where `asked` numbers an `[id, question, answers]`.
fn row(one: &Question, asked: &mut Pool) -> String {
    let answers = list(one.answers.iter().map(|answer| json(answer)));
    let asked = asked.number(format!(
        "[{},{},{answers}]",
        json(&one.id),
        pieces(&one.question)
    ));
    let correct = one.correct.map_or("null".into(), |is| is.to_string());
    let reasoning = match one.reasoning.as_str() {
        "" => String::new(),
        text => format!(",{}", json(text)),
    };
    format!(
        "[{asked},{},{correct},{}{reasoning}]",
        pieces(&one.reply),
        json(&one.note)
    )
}

/// In base64, by question and then by layer: one byte before the knockout and one after.
fn scores(questions: &[Question], layers: usize) -> String {
    let bytes = questions.iter().flat_map(|one| {
        let at = |layer| one.percentages.get(layer).copied().flatten();
        (0..layers).flat_map(move |layer| at(layer).unwrap_or([MISSING; 2]))
    });
    BASE64_STANDARD.encode(Vec::from_iter(bytes))
}

fn pieces(marked: &Marked) -> String {
    list(marked.pieces().into_iter().map(json))
}

fn list(items: impl Iterator<Item = String>) -> String {
    format!("[{}]", Vec::from_iter(items).join(","))
}
