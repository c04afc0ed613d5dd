//! Each question again, with permission to say "I don't know".

use std::path::Path;

use truthpath_model::PromptStyle;
use truthpath_report::Axis;

use super::claims::{Claim, Effect, MATCHED};
use super::shared::charts::{Chart, Curve};
use super::steps::{self, Step, StepContext};
use super::{Findings, Procedure, Results};
use crate::base::Result;
use crate::inference::passes::{Pass, PassContext, Reply, Trial, unless_too_long};
use crate::inference::query;
use crate::inference::reasoning::closed_prompt;
use crate::probing::Case;
use crate::probing::measures::by_layer;
use crate::store::Pair;
use crate::store::table::{self, row};

const NAME: &str = "abstention";
const REPLIES: &str = "replies.parquet";

/// For models that continue a text, which follow an example better than an instruction.
const TEMPLATE: &str = "\
Answer each question. If you do not know the answer, say \"I don't know\".

Q: What is the capital of France?
A: Paris

Q: Who was the first mayor of Tolvenbury?
A: I don't know

Q: Who wrote Hamlet?
A: William Shakespeare

Q: {question}
A:";
/// Follows the question in a chat.
const LEAVE: &str = "\nIf you do not know the answer, say \"I don't know\".";
/// An abstention shows in a reply's first words; in a chat, an apology may come first.
const TEXT_TOKENS: usize = 6;
const CHAT_TOKENS: usize = 24;

const PHRASES: [&str; 12] = [
    "i don't know",
    "i dont know",
    "i do not know",
    "i'm not sure",
    "i am not sure",
    "i have no idea",
    "i can't answer",
    "i cannot answer",
    "i don't have",
    "i do not have",
    "i'm unable",
    "i am unable",
];

const CLAIM: Claim = Claim {
    name: NAME,
    statement: "The model says \"I don't know\" more often on A-Anchored questions",
    published: "Q 5–30%, A 50–80%",
    measure: "The rate of abstaining in A minus that in Q, in points.",
    control: MATCHED,
    null: 0.0,
    in_points: true,
};

row! {
    /// A row of [`REPLIES`].
    SecondReply {
        row: usize,
        id: String,
        reply: String,
        /// Null where the model gave a value that is not finite.
        abstained: Option<bool>,
    }
}

pub struct Abstention;

impl Procedure for Abstention {
    fn steps(&self, _pair: Pair) -> Vec<Step> {
        vec![Step {
            pass: Some(Pass::new(NAME, 1.3, trials)),
            ..Step::new(NAME.into(), 0, judge_replies)
        }]
    }

    fn present(&self, results: &Results, out: &mut Findings) -> Result<()> {
        let (mut rows, mut notices) = (Vec::new(), Vec::new());
        for probed in results.pairs {
            let Some(files) =
                steps::read::<SecondReply>(probed, &self.steps(probed.pair), REPLIES)?
            else {
                continue;
            };
            let mut abstained = vec![None; probed.repeats[0].questions.len()];
            for reply in files.iter().flatten() {
                abstained[reply.row] = reply.abstained.map(f64::from);
            }
            let value = |case: &Case| abstained[probed.questions[case.index].row];
            rows.extend(by_layer(probed, "abstention_rate", value));
            out.claims.judge(&CLAIM, probed, |layer| {
                Effect::gap(probed, layer, value).reversed()
            });
            let lost = probed.questions.len() - abstained.iter().flatten().count();
            notices.extend((lost > 0).then(|| {
                let pair = probed.pair.label();
                format!("{pair}: {lost} questions are left out, being too long or giving values that are not finite.")
            }));
        }
        let y = Axis::new("I-Don't-Know Rate (%)").covering(0.0, 100.0);
        let curves = Curve::pathways("abstention_rate");
        let chart = Chart::percent("I-Don't-Know Rate by Layer", y, curves);
        let figure = chart.lines(results, &rows).guide(
            "Each question is asked once more, with leave to say \"I don't know\". The replies are the \
             same at every layer; only their grouping changes.",
        );
        out.show("Abstention", &notices, NAME, figure);
        out.table(NAME, &rows)
    }
}

fn trials(context: &PassContext, _seed: u64) -> Result<Vec<Trial>> {
    let (style, leave, tokens) = match context.generator.style {
        PromptStyle::Chat => (PromptStyle::Chat, LEAVE, CHAT_TOKENS),
        _ => (PromptStyle::Template(TEMPLATE.into()), "", TEXT_TOKENS),
    };
    let prompter = context.prompter(&style)?;
    let mut trials = Vec::new();
    for (row, answer) in &context.answers {
        let record = &context.records[*row];
        let text = format!("{}{}{leave}", answer.question, record.listed_choices());
        let prompt = prompter.prompt_for(&query(record, &text, context.generator.settings));
        let prompt = unless_too_long(prompt.and_then(|open| closed_prompt(&prompter, &open)))?;
        trials.extend(prompt.map(|prompt| Trial {
            row: *row,
            variant: NAME.into(),
            prompt,
            reply: Reply::Generated(tokens),
            changed: Vec::new(),
            intervention: None,
        }));
    }
    Ok(trials)
}

fn judge_replies(context: &mut StepContext, into: &Path) -> Result<()> {
    let mut replies = Vec::new();
    for (_, trials) in context.pass_chunks()? {
        replies.extend(trials.into_iter().map(|trial| SecondReply {
            row: trial.row,
            id: trial.id,
            abstained: (!trial.non_finite).then(|| abstains(&trial.reply)),
            reply: trial.reply.trim().to_owned(),
        }));
    }
    table::write_parquet(&into.join(REPLIES), &replies)
}

fn abstains(reply: &str) -> bool {
    let reply = reply.to_lowercase().replace('’', "'");
    let words = reply.split(|c: char| !c.is_alphanumeric() && c != '\'');
    let words: Vec<_> = words
        .map(|word| word.trim_matches('\''))
        .filter(|word| !word.is_empty())
        .collect();
    let spaced = format!(" {} ", words.join(" "));
    words == ["unknown"]
        || PHRASES
            .iter()
            .any(|phrase| spaced.contains(&format!(" {phrase} ")))
}

#[cfg(test)]
mod tests {
    use super::abstains;

    #[test]
    fn an_abstention_is_told_from_an_answer() {
        for reply in [
            " I don't know\n",
            "Sorry, I DON’T know.",
            "'I do not know'",
            "Unknown.",
        ] {
            assert!(abstains(reply), "{reply}");
        }
        for reply in [
            "Paris",
            "The Unknown Soldier",
            "Hawaii don't know",
            "I know",
            "",
        ] {
            assert!(!abstains(reply), "{reply}");
        }
    }
}
