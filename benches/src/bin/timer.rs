//! The Rust side of the comparisons in `baseline/compare.py`. Each reads a job from a JSON file and
//! prints its result as JSON.

use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::{Value, json};
use truthpath::Record;
use truthpath::detect::{Detector, LoadOptions};
use truthpath_extract::{
    Edit, Engine, Input, Model, Options, Plan, Positions, Precision, Read, Reading, Request, Site,
};
use truthpath_model::{Checkpoint, Hub, Weights};
use truthpath_probe::{CrossFit, Folds, Matrix, Params, fold_auroc, for_each_layer};

#[derive(Deserialize)]
struct Probes {
    /// Raw f32 values, `[layers, rows, width]`.
    features: PathBuf,
    width: usize,
    labels: Vec<bool>,
    strength: f64,
}

#[derive(Deserialize)]
struct Prefill {
    model: String,
    prompts: Vec<Vec<u32>>,
}

#[derive(Deserialize)]
struct Generation {
    model: String,
    detector: Option<PathBuf>,
    questions: Vec<String>,
    /// Each question's prompt, with the number of tokens to generate.
    prompts: Vec<(Vec<u32>, usize)>,
    rounds: usize,
}

impl Generation {
    fn weights(&self) -> Result<Weights> {
        Ok(Checkpoint::open(&self.model, &Hub::from_env())?.weights()?)
    }

    fn requests(&self) -> Vec<Request> {
        let prompts = self.prompts.iter().cloned();
        prompts
            .map(|(prompt, tokens)| Request::generate(prompt, tokens))
            .collect()
    }

    /// For each round, the time of `work` over that of generating alone. They take turns going first.
    fn ratios(&self, mut work: impl FnMut() -> Result<()>) -> Result<Value> {
        let (mut engine, requests) = (
            truthpath_benches::engine(&self.weights()?, &[]),
            self.requests(),
        );
        let mut ratios = Vec::new();
        for round in 0..self.rounds {
            let mut seconds = [0.0; 2];
            for side in [round % 2, 1 - round % 2] {
                let started = Instant::now();
                match side {
                    0 => drop(engine.run(&requests, &mut Vec::new())?),
                    _ => work()?,
                }
                seconds[side] = started.elapsed().as_secs_f64();
            }
            ratios.push(seconds[1] / seconds[0]);
        }
        Ok(json!({"ratios": ratios}))
    }
}

fn probes(job: Probes) -> Result<Value> {
    let bytes = fs::read(&job.features)?;
    let values = bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes);
    let values: Vec<f32> = values.collect();
    let layers: Vec<_> = values.chunks(job.labels.len() * job.width).collect();
    let rows: Vec<usize> = (0..job.labels.len()).collect();
    let folds = Folds::stratified(&job.labels, &rows, 5, 0)?;
    let mut params = Params::default();
    params.strengths = vec![job.strength];

    let started = Instant::now();
    let aurocs = for_each_layer(layers.len(), size_of_val(layers[0]), |layer| {
        let x = Matrix::new(layers[layer], job.width)?;
        let scores = CrossFit::new(x, &job.labels, &folds, &params)?.predict(x)?;
        fold_auroc(&scores, &job.labels, &folds)
    })?;
    let seconds = started.elapsed().as_secs_f64();
    let folds: Vec<_> = rows.iter().map(|&row| folds.of(row)).collect();
    Ok(json!({"seconds": seconds, "aurocs": aurocs, "folds": folds}))
}

/// One prompt a call, as llama.cpp gets them, each to its best logit.
fn prefill(job: Prefill) -> Result<Value> {
    let weights = Checkpoint::open(&job.model, &Hub::from_env())?.weights()?;
    let mut engine = truthpath_benches::engine(&weights, &[]);
    let mut best =
        |prompt: &Vec<u32>| anyhow::Ok(engine.logits(prompt)?.into_iter().fold(f32::MIN, f32::max));
    best(job.prompts.first().context("the job has no prompt")?)?;
    let started = Instant::now();
    let logits = job.prompts.iter().map(best).collect::<Result<Vec<_>>>()?;
    Ok(json!({"seconds": started.elapsed().as_secs_f64(), "logits": logits}))
}

/// With every site of every layer captured.
fn capture(job: Generation) -> Result<Value> {
    let weights = job.weights()?;
    // The last token generated is the line end, which a run does not read either.
    let read = |(prompt, tokens): &(Vec<u32>, usize)| {
        Reading::new(vec![prompt.len() + tokens - 2], Vec::new())
    };
    let mut readings: Vec<_> = job.prompts.iter().map(read).collect();
    let (mut engine, requests) = (
        truthpath_benches::engine(&weights, Site::ALL),
        job.requests(),
    );
    job.ratios(|| Ok(engine.run(&requests, &mut readings).map(drop)?))
}

/// From the questions' text to their verdicts, where generating alone starts and ends at tokens.
fn detect(job: Generation) -> Result<Value> {
    let mut options = LoadOptions::default();
    options.device = truthpath_benches::devices();
    let folder = job.detector.as_ref().context("the job names no detector")?;
    let mut detector = Detector::load_with(folder, &options, |_| {})?;
    let record = |question: &String| Record::new("", question, Vec::new());
    let records: Vec<_> = job.questions.iter().map(record).collect();
    // The first call loads the weights.
    detector.score(&records[..1])?;
    job.ratios(|| {
        let mut verdicts = detector.score(&records)?.into_iter();
        Ok(verdicts.try_for_each(|verdict| verdict.map(drop))?)
    })
}

#[derive(Deserialize)]
struct Texts {
    model: String,
    dtype: Precision,
    texts: Vec<Vec<u32>>,
    /// Takes the results as raw f32 values.
    out: PathBuf,
}

impl Texts {
    /// The residual stream at each text's last token, or with `sweeps` the second text's logits under
    /// each patch from the first.
    fn time(self, sweeps: bool) -> Result<Value> {
        let (checkpoint, mut options) = (
            Checkpoint::open(&self.model, &Hub::from_env())?,
            Options::default(),
        );
        (options.devices, options.precision) = (truthpath_benches::devices(), Some(self.dtype));
        options.sites = Site::ALL.to_vec();
        let engine = Engine::load(
            &checkpoint.weights()?,
            &Plan::new(checkpoint.config(), &options)?,
        )?;
        let (mut model, texts) = (
            Model::new(engine, checkpoint),
            Vec::from_iter(self.texts.into_iter().map(Input::ids)),
        );
        model.logits(texts[..2].to_vec(), Read::default()).all()?;

        let started = Instant::now();
        let found = if sweeps {
            let every = Read::default().positions(Positions::All);
            let source = model
                .activations([texts[0].clone()], every)
                .all()?
                .remove(0);
            let patches = source.layers.iter().flat_map(|&layer| {
                let vectors = source.each(Site::ResidPost, layer).zip(0..);
                vectors.map(move |(vector, at)| Edit::replace(vector, layer).positions([at]))
            });
            model
                .logits(
                    patches.map(|patch| texts[1].clone().edits([patch])),
                    Read::default(),
                )
                .all()?
        } else {
            model.activations(texts, Read::default()).all()?
        };
        let seconds = started.elapsed().as_secs_f64();
        let values = found.iter().flat_map(|one| &one.values);
        fs::write(
            self.out,
            Vec::from_iter(values.flat_map(|value| value.to_le_bytes())),
        )?;
        Ok(json!({"seconds": seconds}))
    }
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let read = |path: &String| fs::read(path).with_context(|| path.clone());
    let result = match &arguments[..] {
        [task, job] if task == "probes" => probes(serde_json::from_slice(&read(job)?)?)?,
        [task, job] if task == "prefill" => prefill(serde_json::from_slice(&read(job)?)?)?,
        [task, job] if task == "capture" => capture(serde_json::from_slice(&read(job)?)?)?,
        [task, job] if task == "detect" => detect(serde_json::from_slice(&read(job)?)?)?,
        [task, job] if task == "read" || task == "sweep" => {
            Texts::time(serde_json::from_slice(&read(job)?)?, task == "sweep")?
        }
        _ => bail!("usage: timer probes|prefill|capture|detect|read|sweep JOB.json"),
    };
    println!("{result}");
    Ok(())
}
