//! Measures extraction: answering, capture and knockout, as a run does them.

mod synthetic;
mod throughput;

use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Instant;

use truthpath_data::Record;
use truthpath_extract::{Device, Engine, Options, Plan, Request};
use truthpath_model::{Checkpoint, Config, PromptStyle, Prompter, Weights};

use crate::base::{Error, Event, Events, Result, Unit, list};
use crate::config::{Extraction, Settings, Study};
use crate::inference::workers::{SharedEngine, deal, lock};
use crate::inference::{Generator, load_engine};
use crate::pipeline::chunk_size;
use crate::pipeline::inputs::{prompt_style, read_datasets};
use crate::store::output::{Author, OutputFile};
use crate::store::rows::Answer;
use crate::store::table;
pub use throughput::{Rate, Throughput};

/// What to measure, beyond what the study says.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct BenchOptions {
    /// Random weights of this shape in place of the study's model: `llama-3.2-1b`, `llama-3.2-3b`,
    /// `llama-3-8b` or `llama-3-70b`.
    pub shape: Option<String>,
    /// Another number of layers. The weights are then random, for the study's model too.
    pub layers: Option<usize>,
    /// Made-up passages fill each prompt up to this many tokens. The weights are then random.
    pub prompt_tokens: Option<usize>,
    /// A Parquet file for the prompts, replies and knocked-out positions, as in a run's chunks.
    pub answers: Option<PathBuf>,
}

enum Workload {
    Questions {
        checkpoint: Box<Checkpoint>,
        prompter: Box<Prompter>,
        records: Vec<Record>,
    },
    /// Random weights never end a reply sensibly, so the replies' lengths are fixed in advance.
    Synthetic { prompt_tokens: usize },
}

/// Times the study's first model on `limit` of its questions, or random weights on made-up tokens.
/// Without a limit it takes 4,096 questions on CUDA and 64 elsewhere. No run folder is written.
pub fn bench(
    study: &Study,
    options: &BenchOptions,
    on_event: impl Fn(Event<'_>) + Send + Sync + 'static,
) -> Result<Throughput> {
    let (started, events) = (Instant::now(), Events::new(on_event));
    study.check_settings()?;
    let style = prompt_style(study)?;
    let (name, config, checkpoint) = model(study, options, &events)?;
    let author = Author {
        command: "bench",
        wrote: |path| table::read_parquet::<Answer>(path).is_ok(),
    };
    let output = options.answers.as_deref();
    let output = output
        .map(|path| OutputFile::claim(path, author, false, &events))
        .transpose()?;
    output.iter().try_for_each(OutputFile::check)?;

    let prompt_tokens = options.prompt_tokens.unwrap_or(0);
    let longest = config.max_positions.saturating_sub(style.max_new_tokens());
    if prompt_tokens > longest {
        let fault = format!("--prompt-tokens can be at most {longest} for {name}");
        return Err(Error::Setting(fault));
    }

    let mut wanted = Options::default();
    wanted.devices = study.device.clone();
    wanted.precision = study.dtype;
    wanted.prefer_int16 = true;
    wanted.token_budget = study.token_budget;
    wanted.sites = study.sites.clone();
    let plan = Plan::new(&config, &wanted)?;
    let device = plan.shares()[0].device;
    let on_cuda = matches!(device, Device::Cuda(_));
    let limit = study.limit.unwrap_or(if on_cuda { 4096 } else { 64 });

    let (weights, workload) = match checkpoint {
        Some(checkpoint) => (
            checkpoint.weights()?,
            Workload::Questions {
                prompter: Box::new(Prompter::with_thinking(
                    &checkpoint,
                    &style,
                    !study.thinking.is_off(),
                )?),
                checkpoint: Box::new(checkpoint),
                records: questions(study, limit, &events)?,
            },
        ),
        None => (
            Weights::random(&config, study.seed),
            Workload::Synthetic { prompt_tokens },
        ),
    };
    let mut engine = load_engine(&name, &weights, &plan, &events)?;
    engine.run(&[Request::generate(vec![0], 1)], &mut Vec::new())?;
    let first_token_seconds = started.elapsed().as_secs_f64();

    let total = match &workload {
        Workload::Questions { records, .. } => records.len(),
        Workload::Synthetic { .. } => limit,
    };
    let mut settings = Settings::new(study, &style).extraction;
    settings.system = crate::pipeline::inputs::system_prompt(study)?;
    if study.chunk_size.is_none() {
        settings.chunk_size = chunk_size::for_plan(&plan, &config, &settings);
    }
    let engine = [Mutex::new(engine)];
    let extract = |task: &str, total: usize| {
        let on_answer = events.counting(task.into(), Unit::Questions, total);
        workload.extract(&engine, &settings, &style, total, &config, &on_answer)
    };
    if on_cuda {
        // The first chunk makes the card's pools grow.
        extract("Warming up", total.min(settings.chunk_size))?;
    }
    let warm_seconds = started.elapsed().as_secs_f64();
    let (before, timer) = (lock(&engine[0]).work(), Instant::now());
    let answers = extract("Measuring", total)?;
    let (seconds, after) = (timer.elapsed().as_secs_f64(), lock(&engine[0]).work());
    if let Some(path) = &options.answers {
        table::write_parquet(path, &answers)?;
    }

    let phases = [
        Rate::between(before.prefill, after.prefill),
        Rate::between(before.decode, after.decode),
        Rate::between(before.intervention, after.intervention),
    ];
    let (peak_memory, card_memory) = (peak_memory(), lock(&engine[0]).card_memory());
    let products = lock(&engine[0])
        .checks()
        .first()
        .map(|check| check.found.clone());
    let (passes, launches) = (
        after.passes - before.passes,
        after.launches - before.launches,
    );
    // Frees the device's memory for the matrix product that is timed next.
    drop(engine);
    let matmul_flops_per_second = plan.matmul_rate()?;
    let flops_per_second = phases.iter().map(|phase| phase.flops).sum::<f64>() / seconds;
    let [prefill, decode, knockout] = phases;
    Ok(Throughput {
        model: name,
        layers: config.layers,
        random_weights: matches!(workload, Workload::Synthetic { .. }),
        device: list(plan.shares().iter().map(|share| &share.device)),
        dtype: plan.precision(),
        threads: rayon::current_num_threads(),
        questions: total,
        seconds,
        questions_per_second: total as f64 / seconds,
        prefill,
        decode,
        knockout,
        flops_per_second,
        attention_flops_per_second: (after.attention_flops - before.attention_flops) / seconds,
        matmul_flops_per_second,
        share_of_matmul: flops_per_second / matmul_flops_per_second,
        first_token_seconds,
        warm_seconds,
        chunk_size: settings.chunk_size,
        passes,
        launches_per_layer: (launches > 0)
            .then(|| launches as f64 / passes as f64 / config.layers as f64),
        waits_per_pass: (launches > 0).then(|| (after.waits - before.waits) as f64 / passes as f64),
        products,
        peak_memory,
        card_memory,
    })
}

/// The model's name and sizes, and its checkpoint unless the weights are to be random.
fn model(
    study: &Study,
    options: &BenchOptions,
    events: &Events,
) -> Result<(String, Config, Option<Checkpoint>)> {
    let usage = |error: truthpath_model::Error| Error::Setting(error.to_string());
    let (name, config, checkpoint) = match (&options.shape, study.models.first()) {
        (Some(shape), _) => (shape, Config::shape(shape).map_err(usage)?, None),
        (None, Some(source)) => {
            let checkpoint = Checkpoint::open(source, &events.hub())?;
            (source, checkpoint.config().clone(), Some(checkpoint))
        }
        (None, None) => return Err(Error::Setting("no model: pass --model or --shape".into())),
    };
    let (config, checkpoint) = match options.layers {
        Some(layers) => (config.with_layers(layers).map_err(usage)?, None),
        None => (
            config,
            checkpoint.filter(|_| options.prompt_tokens.is_none()),
        ),
    };
    if checkpoint.is_none() && options.answers.is_some() {
        let fault = "random weights give no answers to keep; leave out --answers";
        return Err(Error::Setting(fault.into()));
    }
    Ok((name.clone(), config, checkpoint))
}

/// Takes questions from the datasets in turn, so that all are represented equally.
fn questions(study: &Study, limit: usize, events: &Events) -> Result<Vec<Record>> {
    let mut study = study.clone();
    study.limit = Some(limit);
    if study.data.is_empty() {
        study.data = vec!["starter".into()];
    }
    let events = events.clone();
    let datasets = read_datasets(&study, move |event| events.forward(event))?;
    let mut records: Vec<_> = datasets
        .into_iter()
        .flat_map(|dataset| dataset.records.into_iter().enumerate())
        .collect();
    records.sort_by_key(|&(rank, _)| rank);
    Ok(records.into_iter().take(limit).map(|(_, r)| r).collect())
}

impl Workload {
    fn extract(
        &self,
        engines: &[Mutex<Engine>],
        settings: &Extraction,
        style: &PromptStyle,
        total: usize,
        config: &Config,
        on_answer: &(dyn Fn() + Sync),
    ) -> Result<Vec<Answer>> {
        let starts: Vec<_> = (0..total).step_by(settings.chunk_size).collect();
        let answers = Mutex::new(std::collections::BTreeMap::new());
        deal(
            engines,
            &starts,
            |&start, engine: &mut SharedEngine, (): &()| {
                let chunk = start..total.min(start.saturating_add(settings.chunk_size));
                let (checkpoint, prompter, records) = match self {
                    Self::Questions {
                        checkpoint,
                        prompter,
                        records,
                    } => (checkpoint, prompter, records),
                    &Self::Synthetic { prompt_tokens } => {
                        return synthetic::extract(
                            engine,
                            chunk,
                            style,
                            prompt_tokens,
                            settings.knockout,
                            config,
                            on_answer,
                        );
                    }
                };
                let generator = Generator {
                    checkpoint,
                    prompter,
                    style,
                    settings,
                };
                let rows = generator.generate(engine, &records[chunk], &mut || on_answer())?;
                let rows = rows.into_iter().map(|row| row.answer);
                lock(&answers).extend((start..).zip(rows));
                Ok(())
            },
        )?;
        Ok(std::mem::take(&mut *lock(&answers)).into_values().collect())
    }
}

/// The process's largest resident size so far, where the system tells it.
fn peak_memory() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|l| l.strip_prefix("VmHWM:"))?;
    let kibibytes: u64 = line.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes << 10)
}
