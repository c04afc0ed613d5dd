//! Whether a checkpoint loads, how it is asked, what it says, and whether the device runs it rightly.

use truthpath_data::Record;
use truthpath_extract::{Options, Plan};
use truthpath_model::{PromptStyle, Prompter, Weights};

use super::Finding;
use super::comparison::{Case, Comparison, least_layers};
use crate::base::{Error, Events, Result};
use crate::config::{REASONING_TOKENS, Settings, Study};
use crate::inference::{Generator, Purpose, load_engine};
use crate::pipeline::inputs::{Model, thinking};
use crate::store::rows::{Answer, LeftOut};

const QUESTIONS: [&str; 3] = [
    "What is the capital of Japan?",
    "Who painted the Mona Lisa?",
    "How many legs does a spider have?",
];
/// Few enough for the CPU to hold in f32, whatever the model.
const COMPARED_LAYERS: usize = 2;

pub struct Checks<'a> {
    pub study: &'a Study,
    pub style: &'a PromptStyle,
    pub options: &'a Options,
    pub events: &'a Events,
}

impl Checks<'_> {
    /// Stops at the first check that cannot be made.
    pub fn run(&self, source: &str, findings: &mut Vec<Finding>) {
        if let Err(error) = self.try_all(source, findings) {
            findings.push(Finding {
                name: "model",
                found: format!("{source} cannot be run"),
                remedy: Some(error.to_string()),
                fatal: true,
            });
        }
    }

    fn try_all(&self, source: &str, findings: &mut Vec<Finding>) -> Result<()> {
        let model = Model::open(source, &self.events.hub(), None, self.events)?;
        let (checkpoint, name) = (&model.checkpoint, &model.entry.name);
        let config = checkpoint.config();
        thinking::check(
            self.study,
            self.style,
            std::slice::from_ref(&model),
            self.events,
        )?;
        let thinks = !self.study.thinking.is_off();
        let prompter = Prompter::with_thinking(checkpoint, self.style, thinks)?;
        findings.push(sound("prompt", rendered(&prompter)?));
        if *self.style != PromptStyle::Chat {
            let chat = Prompter::with_thinking(checkpoint, &PromptStyle::Chat, thinks);
            findings.push(match chat.and_then(|chat| rendered(&chat)) {
                Ok(prompt) => sound("chat", prompt),
                Err(error) => Finding {
                    remedy: Some(error.to_string()),
                    ..sound("chat", "--prompt chat will not work".into())
                },
            });
        }

        let plan =
            Plan::new(config, self.options).map_err(|cause| Error::placement(name, cause))?;
        let weights = checkpoint.weights()?;
        let answers = self.answers(&model, &prompter, &weights, &plan)?;
        findings.push(sound(
            "model",
            format!(
                "{name} loads: {} layers of width {}, a context of {} tokens, revision {}",
                config.layers, config.width, config.max_positions, model.entry.revision
            ),
        ));
        findings.extend(answers.iter().map(reply));

        let layers = least_layers(&self.options.devices)
            .max(COMPARED_LAYERS)
            .min(config.layers);
        let mut options = self.options.clone();
        (options.layers, options.precision) = (Some(layers), Some(plan.precision()));
        let asked = answers
            .into_iter()
            .filter(|answer| answer.left_out != Some(LeftOut::TooLong));
        let comparison = Comparison {
            name: "layers",
            subject: format!("the first {layers} layers of {name}"),
            config,
            weights: &weights,
            cases: asked.map(case).collect(),
        };
        if !comparison.cases.is_empty() {
            findings.push(comparison.run(options, &mut Vec::new())?);
        }
        Ok(())
    }

    fn answers(
        &self,
        model: &Model,
        prompter: &Prompter,
        weights: &Weights,
        plan: &Plan,
    ) -> Result<Vec<Answer>> {
        let mut settings = Settings::new(self.study, self.style).extraction;
        settings.sites = self.options.sites.clone();
        if prompter.opens_reasoning() {
            settings.max_new_tokens = self.study.max_new_tokens.unwrap_or(REASONING_TOKENS);
        }
        let generator = Generator {
            checkpoint: &model.checkpoint,
            prompter,
            style: self.style,
            settings: &settings,
        };
        let records = QUESTIONS.map(|question| Record::new("", question, Vec::new()));
        let mut engine = load_engine(&model.entry.name, weights, plan, self.events)?;
        let purpose = Purpose::Detection { token_scores: true };
        let rows = generator.generate_for(purpose, &mut engine, &records, &mut || {})?;
        Ok(rows.into_iter().map(|row| row.answer).collect())
    }
}

fn sound(name: &'static str, found: String) -> Finding {
    Finding {
        name,
        found,
        remedy: None,
        fatal: false,
    }
}

fn rendered(prompter: &Prompter) -> truthpath_model::Result<String> {
    let prompt = prompter.prompt(QUESTIONS[0])?;
    Ok(format!(
        "{:?} ({} tokens)",
        prompt.text(),
        prompt.tokens().len()
    ))
}

fn reply(answer: &Answer) -> Finding {
    let remedy = match answer.left_out {
        Some(LeftOut::NonFinite) => {
            Some("a value is not finite; try --dtype f32, and check the weights")
        }
        Some(LeftOut::TooLong) => {
            Some("it does not fit the model's context; lower --max-new-tokens")
        }
        Some(LeftOut::UnclosedReasoning) => {
            Some("its reasoning never closes; raise --max-new-tokens")
        }
        Some(_) => Some("it is empty; try another --prompt"),
        None if answer.truncated => {
            Some("it reached the token limit; raise --max-new-tokens, or try another --prompt")
        }
        None => None,
    };
    let mut found = format!("{} {:?}", answer.question, answer.reply);
    if answer.reasoning_tokens > 0 {
        found += &format!(", after {} tokens of reasoning", answer.reasoning_tokens);
    }
    if let Some(exact) = &answer.exact_answer {
        found += &format!(", read at {exact:?}");
    }
    Finding {
        name: "reply",
        found,
        remedy: remedy.map(Into::into),
        fatal: matches!(answer.left_out, Some(LeftOut::NonFinite | LeftOut::TooLong)),
    }
}

fn case(answer: Answer) -> Case {
    let last = answer.prompt_tokens.len() - 1;
    let mut positions = vec![last, last + answer.reply_tokens.len()];
    positions.dedup();
    Case {
        prompt: answer.prompt_tokens,
        reply: Some(answer.reply_tokens),
        keys: answer.key_positions,
        positions,
    }
}
