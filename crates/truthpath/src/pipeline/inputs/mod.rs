//! A study's models and questions, opened and checked before anything is computed.

mod datasets;
mod models;
mod prompts;
pub(crate) mod thinking;

pub(crate) use datasets::Questions;
pub use datasets::read_datasets;
pub(crate) use models::Model;
pub(crate) use prompts::system_prompt;
use truthpath_model::{Hub, PromptStyle};

use crate::base::{Error, Events, Result};
use crate::config::{Settings, Study};
use crate::detector::training::Demand;
use crate::store::Manifest;

pub(crate) struct Inputs {
    pub hub: Hub,
    pub style: PromptStyle,
    pub system: Option<String>,
    pub models: Vec<Model>,
    pub datasets: Vec<Questions>,
    /// Why `datasets` are the study's stand-ins, if they are.
    pub fallback: Option<String>,
    /// Whether some model's prompt opens a reasoning block by itself.
    pub opens_reasoning: bool,
    demand: Demand,
}

impl Inputs {
    /// `stored` is the manifest of the run that is being resumed.
    pub fn open(
        study: &Study,
        demand: Demand,
        stored: Option<&Manifest>,
        events: &Events,
    ) -> Result<Self> {
        let hub = events.hub();
        let style = prompt_style(study)?;
        let system = system_prompt(study)?;
        // The report shows either real or fallback data, so falling back would hide the real results.
        let has_real_data =
            stored.is_some_and(|run| run.datasets.iter().any(|data| !data.stand_in));
        let may_fall_back = !study.fallback.is_empty() && !has_real_data;
        let (datasets, fallback) = match Questions::load(study, demand, false, events) {
            Err(Error::Unavailable { name, cause }) if may_fall_back => {
                let why = format!(
                    "{name} could not be downloaded ({cause}), so this run uses `{}` instead of the \
                     benchmarks. To use them, pass --data-dir with a folder that holds them.",
                    study.fallback.join("`, `")
                );
                events.notice(&why);
                (Questions::load(study, demand, true, events)?, Some(why))
            }
            datasets => (datasets?, None),
        };
        for data in &datasets {
            prompts::check_passages(&style, data)?;
        }
        prompts::announce(&style, &datasets, events);
        let open = |source: &String| Model::open(source, &hub, stored, events);
        let models = study.models.iter().map(open).collect::<Result<Vec<_>>>()?;
        if style == PromptStyle::Chat {
            for model in &models {
                prompts::check_conversations(model, &datasets, system.as_deref())?;
            }
        }
        Ok(Self {
            opens_reasoning: thinking::check(study, &style, &models, events)?,
            hub,
            style,
            system,
            models,
            datasets,
            fallback,
            demand,
        })
    }

    /// The study's settings in a new folder.
    pub fn settings(&self, study: &Study) -> Settings {
        let mut settings = Settings::new(study, &self.style);
        settings.extraction.system = self.system.clone();
        settings.extraction.clean_only = !self.demand.knockout;
        settings
    }
}

pub(crate) fn prompt_style(study: &Study) -> Result<PromptStyle> {
    PromptStyle::parse(&study.prompt).map_err(|error| match error {
        truthpath_model::Error::Input(unknown) => Error::Setting(unknown),
        unreadable => unreadable.into(),
    })
}

/// A file or folder by its full path, so that any spelling of it is the same source.
pub(crate) fn identify(source: &str) -> String {
    std::fs::canonicalize(source)
        .map_or_else(|_| source.to_owned(), |path| path.display().to_string())
}
