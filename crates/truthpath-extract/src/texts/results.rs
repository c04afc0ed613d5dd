//! Takes texts a batch at a time, so that memory does not grow with their number.

use std::collections::VecDeque;

use super::input::{Content, Encoded};
use super::{Input, Model, tokenizer};
use crate::{Cause, Error, Result};

/// A batch ends once it has so many texts, or its tokens and results take so many bytes.
const BATCH_TEXTS: usize = 4096;
const BATCH_BYTES: usize = 256 << 20;

/// Is told how many of a batch's texts are done.
pub(super) type Watch<'w> = &'w mut dyn FnMut(usize) -> Result<(), Cause>;

/// What is done with each text.
pub(super) trait Task {
    /// A text that is ready for the engine.
    type Row;
    type Output;

    /// Finds the faults that do not depend on a text.
    fn check(&mut self, model: &Model) -> Result<(), String>;

    /// Takes a text with its index. Also gives the bytes of the row's result.
    fn prepare(
        &self,
        model: &Model,
        input: (usize, Input),
        tokens: Encoded,
    ) -> Result<(Self::Row, usize), String>;

    fn run(
        &self,
        model: &mut Model,
        rows: Vec<Self::Row>,
        watch: Watch,
    ) -> Result<Vec<Self::Output>>;
}

/// Gives the next batch's results, and none once the texts have ended.
type Batches<'a, T> = Box<dyn FnMut(Watch) -> Result<Vec<Result<T>>> + 'a>;

/// A result for each text, in order. They are computed as they are asked for.
///
/// A text that cannot be read gives an [`Error::Text`], and the next ones follow. Any other error is
/// the last item.
#[must_use = "nothing is computed until the results are asked for"]
pub struct Results<'a, T> {
    batches: Option<Batches<'a, T>>,
    ready: VecDeque<Result<T>>,
    watch: Box<dyn FnMut(usize) -> Result<(), Cause> + 'a>,
}

impl<'a, T> Results<'a, T> {
    pub(super) fn new(
        model: &'a mut Model,
        texts: impl IntoIterator<Item: Into<Input> + 'a, IntoIter: 'a>,
        mut task: impl Task<Output = T> + 'a,
    ) -> Self {
        let mut texts = texts.into_iter().map(Into::into).enumerate().fuse();
        let batches = move |watch: Watch| {
            task.check(model).map_err(Error::Setting)?;
            batch(model, &mut texts, &task, watch)
        };
        Self {
            batches: Some(Box::new(batches)),
            ready: VecDeque::new(),
            watch: Box::new(|_| Ok(())),
        }
    }

    /// Calls `watch` between the model's passes, with the number of texts that are done. Its error
    /// ends the work, and comes back in [`Error::Stopped`].
    pub fn watched(self, watch: impl FnMut(usize) -> Result<(), Cause> + 'a) -> Self {
        let watch = Box::new(watch);
        Self { watch, ..self }
    }

    /// Every result, or the first error.
    pub fn all(self) -> Result<Vec<T>> {
        self.collect()
    }
}

fn batch<K: Task>(
    model: &mut Model,
    texts: &mut impl Iterator<Item = (usize, Input)>,
    task: &K,
    watch: Watch,
) -> Result<Vec<Result<K::Output>>> {
    let (mut faults, mut rows, mut bytes, mut end) = (Vec::new(), Vec::new(), 0, 0);
    while faults.len() < BATCH_TEXTS && bytes < BATCH_BYTES {
        let Some((index, mut input)) = texts.next() else {
            break;
        };
        let tokens = match &mut input.content {
            Content::Ids(ids) => Ok(Encoded::of_ids(std::mem::take(ids))),
            Content::Text(text) => {
                Encoded::of_text(text, tokenizer(&model.tokenizer, &model.checkpoint)?)
            }
        };
        let row = tokens.map_err(|why| why.to_string()).and_then(|tokens| {
            // A token's id, its bytes in the text, and its copies in the engine.
            bytes += 64 * tokens.ids.len();
            match tokens.ids.is_empty() {
                true => Err("it has no tokens".into()),
                false => task.prepare(model, (index, input), tokens),
            }
        });
        let kept = row.map(|(row, size)| {
            bytes += size;
            rows.push(row);
        });
        faults.push(kept.err().map(|problem| Error::Text { index, problem }));
        end = index + 1;
    }
    if faults.is_empty() {
        return Ok(Vec::new());
    }
    let before = end - rows.len();
    let mut outputs = task
        .run(model, rows, &mut |done| watch(before + done))?
        .into_iter();
    let result = |fault: Option<Error>| fault.map(Err).or_else(|| outputs.next().map(Ok));
    Ok(faults.into_iter().filter_map(result).collect())
}

impl<T> Iterator for Results<'_, T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        if self.ready.is_empty() {
            let mut batches = self.batches.take()?;
            match batches(&mut self.watch) {
                Ok(results) => (self.ready, self.batches) = (results.into(), Some(batches)),
                Err(error) => return Some(Err(error)),
            }
        }
        self.ready.pop_front()
    }
}
