//! Random draws that depend only on a purpose, a seed and a row. They are the same however the work
//! is chunked or sharded, and in every release.

use serde_json::json;
use sha2::{Digest, Sha256};

pub struct SeededRng {
    purpose: String,
    draws: u64,
}

impl SeededRng {
    /// `row` tells apart the draws of one purpose, such as one for each question.
    pub fn new(purpose: &str, seed: u64, row: usize) -> Self {
        Self {
            purpose: json!([purpose, seed, row]).to_string(),
            draws: 0,
        }
    }

    /// A number under `count`, which must not be 0.
    pub fn below(&mut self, count: usize) -> usize {
        self.draws += 1;
        let hash = Sha256::digest(format!("{}{}", self.purpose, self.draws));
        let number = (hash[..8].iter()).fold(0, |number, &byte| number << 8 | u64::from(byte));
        (number % count as u64) as usize
    }

    /// Up to `count` of the items, in the order drawn. A larger count only adds to the end.
    pub fn pick<T>(&mut self, mut items: Vec<T>, count: usize) -> Vec<T> {
        let count = count.min(items.len());
        for next in 0..count {
            let drawn = next + self.below(items.len() - next);
            items.swap(next, drawn);
        }
        items.truncate(count);
        items
    }
}

#[cfg(test)]
mod tests {
    use super::SeededRng;

    #[test]
    fn picks_are_even_and_grow_at_the_end() {
        let pick = |row, count| SeededRng::new("test", 0, row).pick((0..5).collect(), count);
        let mut times = [0_usize; 5];
        for row in 0..1000 {
            let two: Vec<usize> = pick(row, 2);
            assert_eq!(two, pick(row, 9)[..2]);
            two.into_iter().for_each(|item| times[item] += 1);
        }
        // 400 each is expected, with a standard deviation of 15.5.
        assert!(times.iter().all(|n| n.abs_diff(400) < 60), "{times:?}");
    }
}
