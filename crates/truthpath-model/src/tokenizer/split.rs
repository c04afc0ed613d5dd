//! Tokenising text in which some stretches are a user's, where special tokens do not count.
//!
//! Tokenising the stretches one by one would change the tokens at their edges. So the whole
//! text is tokenised, and only around a special token that a user typed is the work done again.

use std::ops::Range;

use tokenizers::normalizer::Range as Offsets;
use tokenizers::{
    Encoding, Model, NormalizedString, Normalizer, OffsetType, PreTokenizedString, PreTokenizer,
    Result, Tokenizer,
};

use super::text::{Piece, overlap};

/// The tokens of `text`, with no special token inside `typed`.
pub(super) fn pieces(
    tokenizer: &Tokenizer,
    text: &str,
    typed: &[Range<usize>],
) -> Result<Vec<Piece>> {
    let added = tokenizer.get_added_vocabulary().get_added_tokens_decoder();
    let mut result = Vec::new();
    // The stretch since the last added token that stands: its first token and first byte.
    let (mut first, mut start) = (0, 0);
    let mut is_tainted = false;
    for piece in listed(&tokenizer.encode(text, false)?) {
        let Some(token) = added.get(&piece.id) else {
            result.push(piece);
            continue;
        };
        if super::is_control(token)
            && typed
                .iter()
                .any(|typed| overlap(&without_blanks(text, &piece.span), typed))
        {
            is_tainted = true;
            continue;
        }
        if std::mem::take(&mut is_tainted) {
            result.truncate(first);
            result.extend(ordinary(tokenizer, text, start..piece.span.start)?);
        }
        (first, start) = (result.len() + 1, piece.span.end);
        result.push(piece);
    }
    if is_tainted {
        result.truncate(first);
        result.extend(ordinary(tokenizer, text, start..text.len())?);
    }
    Ok(result)
}

/// The tokens of one stretch of `text`, without looking for added tokens.
pub(super) fn ordinary(
    tokenizer: &Tokenizer,
    text: &str,
    bytes: Range<usize>,
) -> Result<Vec<Piece>> {
    // Only at offset 0 does Metaspace write a leading space, so the stretch keeps a byte before it.
    let lead = if bytes.start == 0 { "" } else { "." };
    let stretch = text
        .get(bytes.clone())
        .ok_or("a token splits a character")?;
    let Some(mut normalized) =
        NormalizedString::from(format!("{lead}{stretch}")).slice(Offsets::Original(lead.len()..))
    else {
        return Ok(Vec::new());
    };
    if let Some(normalizer) = tokenizer.get_normalizer() {
        normalizer.normalize(&mut normalized)?;
    }
    let mut words = PreTokenizedString::from(normalized);
    if let Some(pre_tokenizer) = tokenizer.get_pre_tokenizer() {
        pre_tokenizer.pre_tokenize(&mut words)?;
    }
    words.tokenize(|word| tokenizer.get_model().tokenize(word.get()))?;

    let shift = bytes.start - lead.len();
    let mut pieces = listed(&words.into_encoding(None, 0, OffsetType::Byte)?);
    for piece in &mut pieces {
        piece.span = piece.span.start + shift..piece.span.end + shift;
    }
    Ok(pieces)
}

fn listed(encoding: &Encoding) -> Vec<Piece> {
    let offsets = encoding.get_offsets().iter();
    std::iter::zip(encoding.get_ids(), offsets)
        .map(|(&id, &(start, end))| Piece {
            id,
            span: start..end,
        })
        .collect()
}

/// A special token may swallow the white space beside it, which can be the user's.
fn without_blanks(text: &str, span: &Range<usize>) -> Range<usize> {
    let covered = text.get(span.clone()).unwrap_or_default();
    let start = span.end - covered.trim_start().len();
    start..start + covered.trim().len()
}
