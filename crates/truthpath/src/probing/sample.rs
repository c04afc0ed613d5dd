//! One model's stored answers and activations on one dataset, without the questions that are left out.

use std::sync::OnceLock;

use rayon::prelude::*;

use crate::base::Result;
use crate::config::Site;
use crate::store::rows::{ACTIVATIONS, ANSWERS, Answer, Capture};
use crate::store::tensors::LayerFile;
use crate::store::{Folder, Pair, Sealed, State, table};

/// Chunks that are verified when they are first needed, and only then.
pub struct Chunks<'a> {
    pub pair: Pair<'a>,
    pub folder: &'a Folder,
    opened: OnceLock<Result<Sample<'a>, String>>,
}

impl<'a> Chunks<'a> {
    pub fn new(pair: Pair<'a>, folder: &'a Folder) -> Self {
        Self {
            pair,
            folder,
            opened: OnceLock::new(),
        }
    }

    /// The error says what is missing.
    pub fn sample(&self) -> Result<&Sample<'a>, String> {
        let opened = self.opened.get_or_init(|| {
            all_sound(&self.folder.chunks(self.pair), "chunks")?;
            Sample::open(self.pair, self.folder).map_err(|error| error.to_string())
        });
        opened.as_ref().map_err(Clone::clone)
    }
}

/// Reads every byte. The error says how many of the `what` are sound.
pub fn all_sound(parts: &[Sealed], what: &str) -> Result<(), String> {
    let sound = parts.par_iter().filter(|part| part.state() == State::Sound);
    match (sound.count(), parts.len()) {
        (sound, all) if sound < all => Err(format!("{sound} of its {all} {what} are done")),
        _ => Ok(()),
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
    fn open(pair: Pair<'a>, folder: &Folder) -> Result<Self> {
        let (mut answers, mut chunks) = (Vec::new(), Vec::new());
        for chunk in folder.chunks(pair) {
            let rows: Vec<Answer> = table::read_parquet(&chunk.path().join(ANSWERS))?;
            let kept = rows.iter().map(|row| row.left_out.is_none()).collect();
            chunks.push((LayerFile::open(&chunk.path().join(ACTIVATIONS))?, kept));
            answers.extend(rows);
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
