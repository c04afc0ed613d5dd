//! Bag-of-words features, for the probes that see only the question's text.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

const MOST_WORDS: usize = 2048;

/// For each question, which of the commonest words it holds, and a constant so that no row is empty.
pub fn bag_of_words<'a>(questions: impl Iterator<Item = &'a str>) -> Vec<f32> {
    let words = |question: &str| -> BTreeSet<String> {
        let pieces = question.split(|c: char| !c.is_alphanumeric());
        pieces
            .filter(|word| !word.is_empty())
            .map(str::to_lowercase)
            .collect()
    };
    let bags: Vec<_> = questions.map(words).collect();
    let mut counts = BTreeMap::<&String, usize>::new();
    for word in bags.iter().flatten() {
        *counts.entry(word).or_default() += 1;
    }
    // A word of one question alone can predict no other.
    let mut common: Vec<_> = counts.into_iter().filter(|&(_, count)| count > 1).collect();
    common.sort_by_key(|&(_, count)| Reverse(count));
    let columns: BTreeMap<_, _> = common.iter().map(|one| one.0).zip(1..=MOST_WORDS).collect();
    let width = columns.len() + 1;
    let mut values = vec![0.0; bags.len() * width];
    for (row, bag) in values.chunks_exact_mut(width).zip(&bags) {
        for &column in bag.iter().filter_map(|word| columns.get(word)) {
            row[column] = 1.0;
        }
    }
    values
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_words_of_several_questions_become_features() {
        let values =
            super::bag_of_words(["Who won, who?", "WHO lost?", "Who has won?"].into_iter());
        assert_eq!(values, [0.0, 1.0, 1.0, 0.0, 1.0, 0.0, 0.0, 1.0, 1.0]);
    }
}
