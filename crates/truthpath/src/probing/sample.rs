//! One model's stored answers and activations on one dataset, without the questions that are left out.

use std::sync::OnceLock;

use crate::base::Result;
use crate::config::{self, Site};
use crate::inference::read_answers;
use crate::store::rows::{ACTIVATIONS, Answer, Capture};
use crate::store::tensors::LayerFile;
use crate::store::{Folder, Pair, all_sound};

/// Chunks that are verified when they are first needed, and only then.
pub struct Chunks<'a> {
    pub pair: Pair<'a>,
    pub folder: &'a Folder,
    verified: OnceLock<Result<(), String>>,
    balanced: OnceLock<Result<Sample<'a>, String>>,
    all: OnceLock<Result<Sample<'a>, String>>,
}

impl<'a> Chunks<'a> {
    pub fn new(pair: Pair<'a>, folder: &'a Folder) -> Self {
        Self {
            pair,
            folder,
            verified: OnceLock::new(),
            balanced: OnceLock::new(),
            all: OnceLock::new(),
        }
    }

    /// With a `reason`, the chunks count as missing, so that nothing is computed from them.
    pub fn withheld(self, reason: Option<&str>) -> Self {
        if let Some(reason) = reason {
            self.verified.get_or_init(|| Err(reason.into()));
        }
        self
    }

    /// The replies that the study probes. The error says what is missing.
    pub fn sample(&self) -> Result<&Sample<'a>, String> {
        match self.pair.sample() {
            config::Sample::Balanced => self.open(&self.balanced, config::Sample::Balanced),
            config::Sample::All => self.every_reply(),
        }
    }

    /// What detectors get, since they must be calibrated.
    pub fn every_reply(&self) -> Result<&Sample<'a>, String> {
        self.open(&self.all, config::Sample::All)
    }

    fn open<'s>(
        &self,
        opened: &'s OnceLock<Result<Sample<'a>, String>>,
        which: config::Sample,
    ) -> Result<&'s Sample<'a>, String> {
        let opened = opened.get_or_init(|| {
            let verify = || all_sound(&self.folder.chunks(self.pair), "chunks");
            self.verified.get_or_init(verify).clone()?;
            Sample::open(self.pair, self.folder, which).map_err(|error| error.to_string())
        });
        opened.as_ref().map_err(Clone::clone)
    }
}

pub struct Sample<'a> {
    pair: Pair<'a>,
    /// Every question's, also of those that are left out.
    pub answers: Vec<Answer>,
    /// Each chunk's file, and which of its rows count.
    chunks: Vec<(LayerFile, Vec<bool>)>,
}

impl<'a> Sample<'a> {
    fn open(pair: Pair<'a>, folder: &Folder, which: config::Sample) -> Result<Self> {
        let (answers, mut chunks) = (read_answers(pair, folder, which)?, Vec::new());
        let by_chunk = answers.chunks(pair.extraction().chunk_size);
        for (chunk, rows) in folder.chunks(pair).iter().zip(by_chunk) {
            let kept = rows.iter().map(|row| row.left_out.is_none()).collect();
            chunks.push((LayerFile::open(&chunk.path().join(ACTIVATIONS))?, kept));
        }
        Ok(Self {
            pair,
            answers,
            chunks,
        })
    }

    /// The answers that are not left out.
    pub fn kept(&self) -> impl Iterator<Item = &Answer> {
        self.answers.iter().filter(|row| row.left_out.is_none())
    }

    /// `[questions, width]`, of the questions that are not left out.
    pub fn layer(&self, site: Site, capture: Capture, layer: usize) -> Result<Vec<f32>> {
        let (layers, width) = (self.pair.model.layers, self.pair.model.width);
        let mut matrix = Vec::with_capacity(self.pair.dataset.questions * width);
        for (file, kept) in &self.chunks {
            let values = file.layer(&capture.tensor(site), [layers, kept.len(), width], layer)?;
            for (row, _) in values
                .chunks_exact(width)
                .zip(kept)
                .filter(|(_, kept)| **kept)
            {
                matrix.extend_from_slice(row);
            }
        }
        Ok(matrix)
    }
}
