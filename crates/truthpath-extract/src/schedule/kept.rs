//! What one call leaves in the cache for the next.

use super::sequence::Sequence;
use crate::Request;
use crate::pass::Slot;

/// Tokens whose keys and values are still in the cache.
pub(super) struct Opening {
    pub request: Request,
    pub slots: Vec<Slot>,
    pub rope_class: Option<usize>,
    pub layers: usize,
}

#[derive(Default)]
pub(crate) struct Kept {
    /// The request that joined last.
    pub(super) last: Option<Opening>,
    /// The sequences that were under way when their calls were stopped, from the oldest.
    pub(super) stopped: Vec<Opening>,
    /// The cache's slots and spare slots. Asking for other slots, or more spare ones, clears it.
    pub(super) cache: (usize, usize),
}

impl Kept {
    pub(super) fn slots(&self) -> impl Iterator<Item = Slot> {
        let all = self.last.iter().chain(&self.stopped);
        all.flat_map(|opening| opening.slots.iter().copied())
    }
}

impl Opening {
    /// What has been computed of a sequence that is still under way.
    pub fn of(sequence: &Sequence, rope_class: Option<usize>, layers: usize) -> Option<Self> {
        let count = sequence.computed.min(sequence.tokens.len());
        (count > 0 && !sequence.has_left).then(|| Self {
            request: Request {
                intervention: sequence.intervention.clone(),
                ..Request::given(sequence.tokens[..count].into(), Vec::new())
            },
            slots: sequence.slots[..count].into(),
            rope_class,
            layers,
        })
    }
}
