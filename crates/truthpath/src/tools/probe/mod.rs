//! Probes of any labelled texts, without a study around them.

mod examples;
mod fits;
mod outputs;

use std::io::{Seek, SeekFrom};
use std::path::{Path, PathBuf};

use truthpath_extract::Engine;

use super::texts::{TextJob, capture};
use crate::base::{At, Event, Events, Result};
use crate::config::Site;
use crate::inference::load_engine;
use crate::pipeline::inputs::Model;
use crate::store::atomic;
use crate::store::output::{Author, OutputFolder, is_our_json};
use crate::store::tensors::{self, LayerFile, VALUE_BYTES};
use examples::Examples;
use fits::Fits;
use outputs::Outputs;

const AUTHOR: Author = Author {
    command: "probe",
    wrote: |path| is_our_json(path, "positive_label"),
};

/// What [`probe_texts`] is told.
#[derive(Clone, Debug)]
pub struct ProbeJob {
    /// Each text is read at its last token.
    pub texts: TextJob,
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
    out.spare(&job.texts.input)?;
    let Model { checkpoint, entry } = Model::open(&job.texts.model, &events.hub(), None, &events)?;
    let examples = Examples::read(job, &checkpoint, &events)?;
    let shape = [entry.layers, examples.rows.len(), entry.width];
    let plan = job
        .texts
        .plan(checkpoint.config(), &job.sites, shape[1], &job.out, true)?;

    let path = out.scratch("activations.safetensors");
    let engine = load_engine(&entry.name, &checkpoint.weights()?, &plan, &events)?;
    store_activations(engine, &examples, &job.sites, shape, &path, &events)?;
    let file = LayerFile::open(&path)?;
    let read = |site: Site, layer| file.layer(&site.to_string(), shape, layer);
    let fits = Fits::new(job, &examples, shape, &read, &events)?;

    let outputs = Outputs {
        job,
        model: &entry,
        examples: &examples,
        fits: &fits,
    };
    out.replace(|folder| outputs.write(folder))?;
    Ok(outputs.summary())
}

/// Writes `[layers, rows, width]` for each site, so that probing holds only a few layers in memory.
fn store_activations(
    mut engine: Engine,
    examples: &Examples,
    sites: &[Site],
    shape @ [layers, rows, width]: [usize; 3],
    path: &Path,
    events: &Events,
) -> Result<()> {
    let names: Vec<_> = sites.iter().map(Site::to_string).collect();
    let sequences: Vec<_> = examples.rows.iter().map(|row| &row.sequence).collect();
    atomic::write_with(path, |file| {
        tensors::write_header(file, &names, shape).at(path)?;
        let data_start = file.stream_position().at(path)?;
        capture(
            &mut engine,
            &sequences,
            sites,
            events,
            |site, first, batch| {
                for layer in 0..layers {
                    let offset = ((site * layers + layer) * rows + first) * width * VALUE_BYTES;
                    file.seek(SeekFrom::Start(data_start + offset as u64))
                        .at(path)?;
                    for values in batch {
                        tensors::write_values(file, &values[layer * width..][..width]).at(path)?;
                    }
                }
                Ok(())
            },
        )
    })
}
