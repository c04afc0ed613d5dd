//! The words of a reply that its prompt does not hold. They cost the model nothing to find.

use std::collections::HashSet;
use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

pub struct Novelty {
    /// For each token, 1 if it touches a new word, and else 0.
    pub tokens: Vec<f64>,
    /// How many different new words there are.
    pub words: usize,
}

impl Novelty {
    /// `tokens` are bytes of `reply`, in order. Words that no token touches do not count, nor does case.
    pub fn new(prompt: &str, reply: &str, tokens: &[Range<usize>]) -> Self {
        let known: HashSet<_> = prompt.unicode_words().map(str::to_lowercase).collect();
        let (mut flags, mut words) = (vec![0.0; tokens.len()], HashSet::new());
        for (at, word) in reply.unicode_word_indices() {
            let first = tokens.partition_point(|token| token.end <= at);
            let end = tokens.partition_point(|token| token.start < at + word.len());
            let word = word.to_lowercase();
            if first < end && !known.contains(&word) {
                flags[first..end].fill(1.0);
                words.insert(word);
            }
        }
        Self {
            tokens: flags,
            words: words.len(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Novelty;

    #[test]
    fn new_words_mark_all_their_tokens_and_count_once() {
        // The reasoning block has no tokens, and the last character is split over two.
        let pieces = [
            "ZÜRICH", " has", " 3", ".5", " la", "kes", ",", " Lakes", "!", "湖",
        ];
        let reply = format!("<think>Hm.</think>{}", pieces.concat());
        let mut end = "<think>Hm.</think>".len();
        let mut tokens = Vec::from_iter(pieces.map(|piece| {
            end += piece.len();
            end - piece.len()..end
        }));
        tokens.push(end - 3..end);
        let found = Novelty::new("Zürich has 3 hills.", &reply, &tokens);
        assert_eq!(
            found.tokens,
            [0, 0, 1, 1, 1, 1, 0, 1, 0, 1, 1].map(f64::from)
        );
        assert_eq!(found.words, 3);
    }
}
