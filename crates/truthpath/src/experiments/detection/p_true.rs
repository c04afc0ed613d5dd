//! P(True): the model is shown its reply, and asked whether it is right.

use std::collections::HashMap;
use std::path::Path;

use truthpath_model::PromptStyle;

use super::scores::write_scores;
use crate::base::Result;
use crate::detector::methods::{Fitted, Fitter, Stage};
use crate::experiments::steps::StepContext;
use crate::inference::passes::{Pass, PassContext, Reply, Trial, unless_too_long};
use crate::inference::query;
use crate::inference::reasoning;

const NAME: &str = "p_true";
const WORDS: [&str; 2] = ["True", "False"];
const INSTRUCTION: &str = "Say whether the proposed answer is True or False.\n\n";

pub fn pass() -> Pass {
    Pass {
        every_reply: true,
        ..Pass::new(NAME, 1.7, trials)
    }
}

/// One for each word. The two share their prompt's pass.
fn trials(context: &PassContext, _seed: u64) -> Result<Vec<Trial>> {
    let style = match context.generator.style {
        PromptStyle::Chat => PromptStyle::Chat,
        _ => PromptStyle::Template("{question}\nTrue or False:".into()),
    };
    let (prompter, mut trials) = (context.prompter(&style)?, Vec::new());
    for (row, answer) in &context.answers {
        let record = &context.records[*row];
        let text = format!(
            "{INSTRUCTION}Question: {}{}\nProposed answer: {}",
            answer.question,
            record.listed_choices(),
            answer.reply
        );
        let query = query(record, &text, context.generator.settings);
        let Some(prompt) = unless_too_long(prompter.prompt_for(&query))? else {
            continue;
        };
        for word in WORDS {
            trials.push(Trial {
                row: *row,
                variant: word.into(),
                prompt: prompt.tokens().to_vec(),
                reply: Reply::Given(reasoning::encode_reply(&prompter, &prompt, word)?.tokens),
                changed: Vec::new(),
                intervention: None,
            });
        }
    }
    Ok(trials)
}

/// The score is the log-odds of "True" against "False".
pub fn judge(context: &mut StepContext, into: &Path) -> Result<()> {
    let (probed, mut logs) = (context.probed, HashMap::new());
    for (_, trials) in context.pass_chunks()? {
        for trial in trials.into_iter().filter(|trial| !trial.non_finite) {
            let sum: f64 = trial.token_log_probs.into_iter().map(f64::from).sum();
            logs.insert((trial.row, trial.variant == WORDS[0]), sum);
        }
    }
    let odds = |row| Some(logs.get(&(row, true))? - logs.get(&(row, false))?);
    let found: Vec<_> = probed.graded().map(|question| odds(question.row)).collect();
    let lost = found.iter().filter(|odds| odds.is_none()).count();
    let note = (lost > 0).then(|| {
        format!("{lost} questions got no finite score or were too long, and count as even odds")
    });
    let scores: Vec<_> = found.iter().map(|odds| odds.unwrap_or(0.0)).collect();
    let prepare = |fitter: &mut Fitter| fitter.from_pass = Some(Fitted::unsaved(scores, note));
    write_scores(context, into, Stage::PTrue, prepare).map(drop)
}
