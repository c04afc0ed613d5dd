use std::ops::Range;

/// Text and its tokens, with the bytes that each token covers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Text {
    /// The text.
    pub text: String,
    /// Its token ids.
    pub tokens: Vec<u32>,
    /// One a token. Tokens that share a character each cover all of it; a token that writes
    /// nothing covers nothing.
    pub(crate) spans: Vec<Range<usize>>,
}

impl Text {
    /// The positions of the tokens that overlap these bytes of the text; empty if none does.
    pub fn tokens_in(&self, bytes: Range<usize>) -> Range<usize> {
        let touches = |span: &Range<usize>| overlap(span, &bytes);
        let first = self.spans.iter().position(touches);
        let last = self.spans.iter().rposition(touches);
        first
            .zip(last)
            .map_or(0..0, |(first, last)| first..last + 1)
    }

    /// The bytes of the text that each token covers. Tokens that share a character each cover all of
    /// it.
    pub fn token_bytes(&self) -> &[Range<usize>] {
        &self.spans
    }

    pub(crate) fn from_pieces(text: String, pieces: impl IntoIterator<Item = Piece>) -> Self {
        let pieces = pieces.into_iter().map(|piece| (piece.id, piece.span));
        let (tokens, spans) = pieces.unzip();
        Self {
            text,
            tokens,
            spans,
        }
    }
}

/// A token and the bytes that it covers.
#[derive(Clone, Debug)]
pub(crate) struct Piece {
    pub id: u32,
    pub span: Range<usize>,
}

pub(crate) fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}
