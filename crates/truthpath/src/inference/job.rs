//! The work that one loading of a model does.

use std::ops::Range;

use truthpath_data::Record;
use truthpath_extract::Plan;
use truthpath_model::{Checkpoint, Prompter};

use super::passes::Pass;

/// One model's remaining chunks and passes.
pub struct Job<'a> {
    /// Its index in the manifest.
    pub model: usize,
    pub checkpoint: &'a Checkpoint,
    pub prompter: Prompter,
    pub plan: Plan,
    pub chunks: Vec<Chunk<'a>>,
    /// A chunk with one experiment's missing passes, which go through the model together.
    pub pending_passes: Vec<(Chunk<'a>, Vec<Pass>)>,
}

#[derive(Clone)]
pub struct Chunk<'a> {
    /// Its dataset's index in the manifest.
    pub dataset: usize,
    pub index: usize,
    pub rows: Range<usize>,
    /// The whole dataset.
    pub all: &'a [Record],
}

impl<'a> Chunk<'a> {
    pub fn records(&self) -> &'a [Record] {
        &self.all[self.rows.clone()]
    }
}

impl Job<'_> {
    pub fn questions(&self) -> usize {
        self.chunks.iter().map(|chunk| chunk.rows.len()).sum()
    }

    /// The questions in further passes, each counted once for each experiment.
    pub fn pass_questions(&self) -> usize {
        self.pending_passes
            .iter()
            .map(|(chunk, _)| chunk.rows.len())
            .sum()
    }
}
