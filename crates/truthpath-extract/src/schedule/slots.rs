//! Who holds which slot of the cache.

use crate::pass::Slot;

/// Slots with reference counts, since sequences that open alike share their first slots.
pub(super) struct Slots {
    holders: Vec<u32>,
    /// A stack: reusing the newest slot first leaves the rest of the cache untouched.
    free: Vec<Slot>,
    /// Free slots that running sequences may still need.
    promised: usize,
}

impl Slots {
    /// A slot starts with a holder for each time that it is `held`.
    pub fn new(count: usize, held: impl Iterator<Item = Slot>) -> Self {
        let mut holders = vec![0; count];
        held.for_each(|slot| holders[slot as usize] += 1);
        let all = (0..count as Slot).rev();
        Self {
            free: all.filter(|&slot| holders[slot as usize] == 0).collect(),
            holders,
            promised: 0,
        }
    }

    pub fn count(&self) -> usize {
        self.holders.len()
    }

    /// Sets `count` slots aside for later calls of `take`, if that many are left.
    pub fn promise(&mut self, count: usize) -> bool {
        let fits = self.promised + count <= self.free.len();
        self.promised += if fits { count } else { 0 };
        fits
    }

    pub fn withdraw(&mut self, count: usize) {
        self.promised -= count;
    }

    /// Takes a promised slot.
    pub fn take(&mut self) -> Slot {
        let slot = self.free.pop().expect("a promised slot is free");
        self.promised -= 1;
        self.holders[slot as usize] = 1;
        slot
    }

    pub fn share(&mut self, slots: &[Slot]) -> Vec<Slot> {
        slots
            .iter()
            .for_each(|&slot| self.holders[slot as usize] += 1);
        slots.to_vec()
    }

    pub fn release(&mut self, slots: &[Slot]) {
        for &slot in slots {
            self.holders[slot as usize] -= 1;
            if self.holders[slot as usize] == 0 {
                self.free.push(slot);
            }
        }
    }
}
