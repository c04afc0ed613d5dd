//! Probes of any labelled texts, without a study around them.

mod examples;
mod fits;
mod outputs;
mod transfer;

use std::io::{Seek, SeekFrom};
use std::path::{Path, PathBuf};

use truthpath_extract::Read;
use truthpath_model::Checkpoint;

use super::texts::{TextJob, activations};
use crate::base::{At, Event, Events, Result};
use crate::config::Site;
use crate::pipeline::inputs::Model;
use crate::store::atomic;
use crate::store::output::{Author, OutputFolder, is_our_json};
use crate::store::tensors::{self, LayerFile, VALUE_BYTES};
use examples::Examples;
use fits::Fits;
use outputs::Outputs;
use transfer::Transfer;

const AUTHOR: Author = Author {
    command: "probe",
    wrote: |path| is_our_json(path, "positive_label"),
};

/// What [`probe_texts`] is told.
#[derive(Clone, Debug)]
pub struct ProbeJob {
    /// Each text is read at its last token.
    pub texts: TextJob,
    /// Further files of the same form. Each set's probes are tested on all the others.
    pub tests: Vec<PathBuf>,
    /// The folder to write.
    pub out: PathBuf,
    /// The field that holds the label; by default one of the usual names.
    pub label_field: Option<String>,
    /// The label that is told from all others.
    pub positive: Option<String>,
    /// Texts that agree in this field stay in one fold, as equal texts always do.
    pub group_field: Option<String>,
    /// Where activations are read, each once.
    pub sites: Vec<Site>,
    /// The size of a sample of the texts.
    pub limit: Option<usize>,
    /// Seeds the sample, the folds and the shuffles.
    pub seed: u64,
    /// Folds of cross-fitting.
    pub folds: usize,
    /// How many layers besides the best get probes of shuffled labels.
    pub control_layers: usize,
}

/// Writes each layer's AUROC with its controls, a figure and the directions. Returns a summary.
pub fn probe_texts(
    job: &ProbeJob,
    on_event: impl Fn(Event<'_>) + Send + Sync + 'static,
) -> Result<String> {
    let events = Events::new(on_event);
    let out = OutputFolder::claim(&job.out, &outputs::FILES, AUTHOR, job.texts.wait, &events)?;
    for input in job.inputs() {
        out.spare(input)?;
    }
    let Model { checkpoint, entry } = Model::open(&job.texts.model, &events.hub(), None, &events)?;
    let sets = read_sets(job, &checkpoint, &events)?;
    let shape = |set: &Examples| [entry.layers, set.rows.len(), entry.width];
    let vectors = sets.iter().map(|set| entry.layers * set.rows.len()).sum();
    let plan = (job.texts).plan(
        &checkpoint,
        (&job.sites, entry.layers),
        vectors,
        &job.out,
        true,
    )?;

    let (mut model, mut readers) = (job.texts.load(&checkpoint, &plan, &events)?, Vec::new());
    for (number, set) in sets.iter().enumerate() {
        let (path, shape) = (
            out.scratch(&format!("activations-{number}.safetensors")),
            shape(set),
        );
        store_activations(&mut model, set, &job.sites, shape, &path, &events)?;
        let file = LayerFile::open(&path)?;
        readers.push(move |site: Site, layer| file.layer(&site.to_string(), shape, layer));
    }
    drop(model);
    let reads = Vec::from_iter(readers.iter().map(|read| read as fits::Read));
    let fits = Fits::new(job, &sets[0], shape(&sets[0]), reads[0], &events)?;
    let transfer = || {
        Transfer::new(
            job,
            &sets,
            &fits,
            &reads,
            [entry.layers, entry.width],
            &events,
        )
    };
    let transfer = (sets.len() > 1).then(transfer).transpose()?;

    let outputs = Outputs {
        job,
        model: &entry,
        examples: &sets[0],
        fits: &fits,
    };
    out.replace(|folder| {
        transfer.iter().try_for_each(|all| all.write(folder))?;
        outputs.write(folder)
    })?;
    Ok(outputs.summary() + &transfer.map_or_else(String::new, |all| all.summary()))
}

impl ProbeJob {
    fn inputs(&self) -> impl Iterator<Item = &PathBuf> {
        std::iter::once(&self.texts.input).chain(&self.tests)
    }
}

fn read_sets(job: &ProbeJob, checkpoint: &Checkpoint, events: &Events) -> Result<Vec<Examples>> {
    let mut sets: Vec<Examples> = Vec::new();
    for input in job.inputs() {
        let file = TextJob {
            input: input.clone(),
            ..job.texts.clone()
        };
        let mut set = Examples::read(job, &file, checkpoint, events)?;
        let differs = |first: &&Examples| {
            first.positive != set.positive && !(first.are_verdicts && set.are_verdicts)
        };
        if let Some(first) = sets.first().filter(differs) {
            return Err(file.refusal(format!(
                "its positive label is `{}`, and that of {} is `{}`; give both the same labels",
                set.positive, first.name, first.positive
            )));
        }
        if sets.iter().any(|earlier| earlier.name == set.name) {
            set.name = format!("{} ({})", set.name, sets.len() + 1);
        }
        sets.push(set);
    }
    Ok(sets)
}

/// Writes `[layers, rows, width]` for each site, so that probing holds only a few layers in memory.
fn store_activations(
    model: &mut truthpath_extract::Model,
    examples: &Examples,
    sites: &[Site],
    shape @ [_, rows, width]: [usize; 3],
    path: &Path,
    events: &Events,
) -> Result<()> {
    let names: Vec<_> = sites.iter().map(Site::to_string).collect();
    atomic::write_with(path, |file| {
        tensors::write_header(file, &names, shape).at(path)?;
        let data_start = file.stream_position().at(path)?;
        let texts = examples.rows.iter().map(|row| row.input.clone());
        let read = Read::default().sites(sites.to_vec());
        for (row, found) in activations(model, texts, read, events).enumerate() {
            for (matrix, values) in found?.values.chunks(width).enumerate() {
                let offset = (matrix * rows + row) * width * VALUE_BYTES;
                file.seek(SeekFrom::Start(data_start + offset as u64))
                    .at(path)?;
                tensors::write_values(file, values).at(path)?;
            }
        }
        Ok(())
    })
}
