//! The Rust side of two comparisons in `baseline/compare.py`. Each reads a job from a JSON file and
//! prints its result as JSON.

use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::{Value, json};
use truthpath_extract::{Reading, Request, Site};
use truthpath_model::{Checkpoint, Hub};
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
struct Capture {
    model: String,
    /// Each prompt, with the number of tokens to generate.
    prompts: Vec<(Vec<u32>, usize)>,
    rounds: usize,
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

/// For each round, the time with every site of every layer captured, over that without.
fn capture(job: Capture) -> Result<Value> {
    let weights = Checkpoint::open(&job.model, &Hub::from_env())?.weights()?;
    let (mut requests, mut readings) = (Vec::new(), Vec::new());
    for (prompt, tokens) in job.prompts {
        // The last token generated is the line end, which a run does not read either.
        readings.push(Reading::new(vec![prompt.len() + tokens - 2], Vec::new()));
        requests.push(Request::generate(prompt, tokens));
    }
    let mut sides = [(&[][..], Vec::new()), (Site::ALL, readings)]
        .map(|(sites, readings)| (truthpath_benches::engine(&weights, sites), readings));

    let mut ratios = Vec::new();
    for round in 0..job.rounds {
        let mut seconds = [0.0; 2];
        for side in [round % 2, 1 - round % 2] {
            let ((engine, readings), started) = (&mut sides[side], Instant::now());
            engine.run(&requests, readings)?;
            seconds[side] = started.elapsed().as_secs_f64();
        }
        ratios.push(seconds[1] / seconds[0]);
    }
    Ok(json!({"ratios": ratios}))
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let read = |path: &String| fs::read(path).with_context(|| path.clone());
    let result = match &arguments[..] {
        [task, job] if task == "probes" => probes(serde_json::from_slice(&read(job)?)?)?,
        [task, job] if task == "capture" => capture(serde_json::from_slice(&read(job)?)?)?,
        _ => bail!("usage: timer probes|capture JOB.json"),
    };
    println!("{result}");
    Ok(())
}
