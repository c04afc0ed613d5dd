//! Bytes to lines of text: byte-order marks, UTF-16, Windows-1252 and every kind of line end.

use std::io::{self, BufRead, Read};

use encoding_rs::{Decoder, Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use super::limits;

const CHUNK: usize = 64 * 1024;

/// A stream with `\n` for every line end and no byte-order mark. UTF-16 comes out as UTF-8;
/// other bytes pass as they are, for a [`Charset`] to judge row by row.
pub(super) struct Text<'a> {
    input: Box<dyn Read + 'a>,
    utf16: Option<Decoder>,
    buffer: Vec<u8>,
    position: usize,
    after_return: bool,
    ended: bool,
}

impl<'a> Text<'a> {
    /// `start` is the first bytes of `input`, which still holds them.
    pub fn new(start: &[u8], mut input: Box<dyn Read + 'a>) -> io::Result<Self> {
        let (encoding, mark) = Encoding::for_bom(start).unwrap_or(match start {
            [1..=255, 0, 1..=255, 0, ..] => (UTF_16LE, 0),
            [0, 1..=255, 0, 1..=255, ..] => (UTF_16BE, 0),
            _ => (UTF_8, 0),
        });
        input.read_exact(&mut [0; 3][..mark])?;
        let utf16 = (encoding != UTF_8).then(|| encoding.new_decoder_without_bom_handling());
        Ok(Self {
            input,
            utf16,
            buffer: Vec::new(),
            position: 0,
            after_return: false,
            ended: false,
        })
    }

    /// The next `bytes` bytes or more, or all that is left, without consuming them.
    pub fn look_ahead(&mut self, bytes: usize) -> io::Result<&[u8]> {
        while self.buffer.len() - self.position < bytes && !self.ended {
            self.buffer.drain(..std::mem::take(&mut self.position));
            let mut chunk = Vec::with_capacity(CHUNK);
            self.ended = self
                .input
                .by_ref()
                .take(CHUNK as u64)
                .read_to_end(&mut chunk)?
                < CHUNK;
            if let Some(decoder) = &mut self.utf16 {
                // Two bytes of UTF-16 never take more than three of UTF-8.
                let mut decoded = String::with_capacity(2 * chunk.len() + 16);
                let _ = decoder.decode_to_string(&chunk, &mut decoded, self.ended);
                chunk = decoded.into_bytes();
            }
            if self.after_return || chunk.contains(&b'\r') {
                chunk.retain_mut(|byte| {
                    let second_half =
                        std::mem::replace(&mut self.after_return, *byte == b'\r') && *byte == b'\n';
                    if self.after_return {
                        *byte = b'\n';
                    }
                    !second_half
                });
            }
            self.buffer.append(&mut chunk);
        }
        Ok(&self.buffer[self.position..])
    }
}

impl Read for Text<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(into)?;
        self.consume(count);
        Ok(count)
    }
}

impl BufRead for Text<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.look_ahead(1)
    }

    fn consume(&mut self, bytes: usize) {
        self.position += bytes;
    }
}

/// Reads line `number` without its end, or `None` after the last.
pub(super) fn read_line(input: &mut impl BufRead, number: usize) -> io::Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    if input
        .take(limits::ROW_BYTES as u64 + 1)
        .read_until(b'\n', &mut line)?
        == 0
    {
        return Ok(None);
    }
    line.pop_if(|last| *last == b'\n');
    if line.len() > limits::ROW_BYTES {
        return Err(limits::exceeded(format!(
            "line {number} is {}",
            limits::row_too_large()
        )));
    }
    if number > limits::LINES {
        return Err(limits::exceeded(format!(
            "has more than the limit of {} lines; use a part of it",
            limits::LINES
        )));
    }
    Ok(Some(line))
}

/// Whether a line is the fence that comes along when a table is copied out of Markdown.
pub(super) fn is_fence(line: &[u8]) -> bool {
    line.trim_ascii()
        .strip_prefix(b"```")
        .is_some_and(|language| language.iter().all(u8::is_ascii_alphanumeric))
}

/// The encoding of a file. Its start settles it, or else its first text beyond ASCII.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Charset {
    Ascii,
    Utf8,
    Windows1252,
}

impl Charset {
    /// Weighs a file's start, so that one damaged byte does not turn UTF-8 into Windows-1252.
    pub fn of(start: &[u8]) -> Self {
        let (mut valid, mut invalid) = (0, 0);
        for chunk in start.utf8_chunks() {
            valid += chunk.valid().bytes().filter(|byte| *byte >= 0xc0).count();
            invalid += usize::from(!chunk.invalid().is_empty());
        }
        if valid >= invalid.max(1) {
            Self::Utf8
        } else {
            Self::Ascii
        }
    }

    pub fn decode(&mut self, bytes: Vec<u8>) -> Result<String, String> {
        const MIXED: &str = "the file mixes UTF-8 with another encoding; save it as UTF-8";
        match (String::from_utf8(bytes), *self) {
            (Ok(text), _) if text.is_ascii() => Ok(text),
            (Ok(_), Self::Windows1252) | (Err(_), Self::Utf8) => Err(MIXED.into()),
            (Ok(text), _) => {
                *self = Self::Utf8;
                Ok(text)
            }
            (Err(error), _) => {
                let bytes = error.as_bytes();
                // Western text has an accent here and there. Cyrillic or Chinese has long runs.
                let undefined = |byte| matches!(byte, &0x81 | &0x8d | &0x8f | &0x90 | &0x9d);
                if bytes.iter().any(undefined)
                    || bytes
                        .windows(5)
                        .any(|run| run.iter().all(|byte| *byte > 0xa0))
                {
                    return Err("the text is neither UTF-8, UTF-16 nor Windows-1252; save the file as UTF-8".into());
                }
                *self = Self::Windows1252;
                Ok(WINDOWS_1252
                    .decode_without_bom_handling(bytes)
                    .0
                    .into_owned())
            }
        }
    }

    pub fn report(self, fields: &mut crate::Fields) {
        if self == Self::Windows1252 {
            fields.note("not UTF-8, so read as Windows-1252".into());
        }
    }
}
