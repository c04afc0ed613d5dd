//! The doubtful words of a flagged reply.

use std::ops::Range;

use truthpath_probe::detection::logistic;
use unicode_segmentation::UnicodeSegmentation;

/// The stretches of whole words that have a token below `threshold`, each with its lowest probability.
/// If there are none, the word with the lowest.
pub fn doubtful(
    text: &str,
    tokens: &[Range<usize>],
    logits: &[f64],
    threshold: f64,
) -> Vec<(Range<usize>, f64)> {
    let word = |(at, word): (usize, &str)| {
        let first = tokens.partition_point(|token| token.end <= at);
        let end = tokens.partition_point(|token| token.start < at + word.len());
        let least = logits.get(first..end)?.iter().copied().reduce(f64::min)?;
        Some((at..at + word.len(), logistic(least)))
    };
    let words = Vec::from_iter(text.unicode_word_indices().filter_map(word));
    let lowest = words.iter().map(|word| word.1).fold(1.0, f64::min);
    let is_doubtful = |p: f64| p < threshold || p == lowest;
    let joins = |a: &(Range<usize>, f64), b: &(Range<usize>, f64)| {
        is_doubtful(a.1) == is_doubtful(b.1) && !text[a.0.end..b.0.start].contains('\n')
    };
    let runs = words.chunk_by(joins).filter(|run| is_doubtful(run[0].1));
    let stretch = |run: &[(Range<usize>, f64)]| {
        (
            run[0].0.start..run[run.len() - 1].0.end,
            run.iter().map(|word| word.1).fold(1.0, f64::min),
        )
    };
    runs.map(stretch).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn doubtful_tokens_mark_whole_words_and_neighbours_join() {
        let (text, tokens) = (
            "Zoë paid 125 euros.",
            [0..2, 2..4, 4..9, 9..12, 12..13, 13..19, 19..20],
        );
        let found = |logits: [f64; 7]| {
            let words = super::doubtful(text, &tokens, &logits, 0.5).into_iter();
            Vec::from_iter(words.map(|(bytes, _)| &text[bytes]))
        };
        assert_eq!(
            found([3.0, -1.0, 3.0, 3.0, -2.0, -1.0, 3.0]),
            ["Zoë", "125 euros"]
        );
        assert_eq!(found([3.0, 3.0, 1.0, 3.0, 3.0, 3.0, -5.0]), ["paid"]);
    }
}
