//! Guesses a reply's next tokens from the text so far. Replies that are sentences copy their
//! question, and replies that loop copy themselves.

/// The most tokens that are compared. A draft may be twice as long as its match.
const LONGEST_MATCH: usize = 4;

/// At most `limit` tokens that followed where the end of `tokens` stood before. The longest match
/// wins, and among equals the latest.
pub(super) fn guess(tokens: &[u32], limit: usize) -> Vec<u32> {
    let matched = |end: usize| {
        let pairs = tokens[..end].iter().rev().zip(tokens.iter().rev());
        pairs
            .take(LONGEST_MATCH)
            .take_while(|(a, b)| a == b)
            .count()
    };
    let best = (1..tokens.len()).map(|end| (matched(end), end)).max();
    let (length, end) = best.unwrap_or_default();
    // Where the match runs into the end, the text is repeating itself.
    let following = tokens[end..].iter().cycle();
    following.take(limit.min(2 * length)).copied().collect()
}

#[cfg(test)]
mod tests {
    use super::guess;

    #[test]
    fn the_longest_match_is_continued() {
        assert_eq!(guess(&[1, 2, 3, 4, 5, 9, 2, 8, 1, 2], 9), [3, 4, 5, 9]);
        assert_eq!(guess(&[1, 2, 3, 4, 5, 9, 2, 8, 1, 2], 1), [3]);
        assert_eq!(guess(&[7, 1, 2, 1, 2], 9), [1, 2, 1, 2]);
        assert!(guess(&[1, 2, 3], 9).is_empty());
        assert!(guess(&[1], 9).is_empty());
    }
}
