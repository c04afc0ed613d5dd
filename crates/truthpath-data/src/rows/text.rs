//! Turns bytes into UTF-8 text with `\n` line ends, and keeps the next row of it in memory.

use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::limits;
use crate::error::{Error, Place, Result};

/// How far a parser can see: the largest row, and enough more to tell that a row is larger.
const WINDOW: usize = limits::ROW_BYTES + 2;
const CHUNK: u64 = 4 * limits::MIB as u64;

/// What a pipe holds.
pub(super) const PIPE_BYTES: usize = 64 << 10;

type Input<'a> = BufReader<Box<dyn Read + 'a>>;

fn buffered<'a>(input: impl Read + 'a) -> Input<'a> {
    BufReader::with_capacity(PIPE_BYTES, Box::new(input))
}

/// A window that slides over a text file, so that parsers work on slices of a file of any size.
pub(super) struct Text<'a> {
    /// `None` once it has been read to its end.
    input: Option<Input<'a>>,
    /// Whether to read only the lines that have arrived, because their writer waits for an answer.
    live: bool,
    /// `None` while the file has been ASCII, which says nothing about its encoding.
    encoding: Option<&'static Encoding>,
    buffer: Vec<u8>,
    position: usize,
    after_return: bool,
    /// How many line ends have been read.
    ended: usize,
    /// From each of these lines on, lines ended so in the file.
    endings: Vec<(usize, &'static str)>,
    pub path: PathBuf,
    /// The number of the line at which the window starts.
    pub line: usize,
}

impl<'a> Text<'a> {
    pub fn new(input: impl Read + 'a, path: &Path) -> Result<Self> {
        let mut text = Self::live(input, path);
        text.fill().map(|()| text)
    }

    /// A window that is empty at first, and grows only by [`read_more`](Self::read_more) and
    /// [`next_line`](Self::next_line).
    pub fn live(input: impl Read + 'a, path: &Path) -> Self {
        Self {
            input: Some(buffered(input)),
            live: true,
            encoding: None,
            buffer: Vec::new(),
            position: 0,
            after_return: false,
            ended: 0,
            endings: vec![(0, "\n")],
            path: path.to_owned(),
            line: 1,
        }
    }

    pub fn is_live(&self) -> bool {
        self.live
    }

    /// Fills the window, now and from now on, for a format that is not read line by line.
    pub fn fill(&mut self) -> Result<()> {
        self.live = false;
        self.advance(0)
    }

    /// Waits for more text, unless the input has ended or the window is full.
    pub fn read_more(&mut self) -> Result<bool> {
        let has_room = self.rest().len() < WINDOW;
        let Some(input) = self.input.take_if(|_| has_room) else {
            return Ok(false);
        };
        let read = self.read_chunk(input);
        read.map(|()| true)
            .map_err(|error| Error::io(&self.path, error))
    }

    /// The text that has not been consumed, up to the size of the window.
    pub fn rest(&self) -> &[u8] {
        let rest = &self.buffer[self.position..];
        &rest[..rest.len().min(WINDOW)]
    }

    /// The first mebibyte of [`rest`](Self::rest), from which the format is recognised.
    pub fn sample(&self) -> &[u8] {
        &self.rest()[..self.rest().len().min(limits::MIB)]
    }

    pub fn advance(&mut self, bytes: usize) -> Result<()> {
        self.line += count(&self.rest()[..bytes], b'\n');
        self.position += bytes;
        while !self.live && self.read_more()? {}
        Ok(())
    }

    fn read_chunk(&mut self, mut input: Input<'a>) -> io::Result<()> {
        let mut chunk = Vec::new();
        if !self.live {
            input.by_ref().take(CHUNK).read_to_end(&mut chunk)?;
        }
        // Half a character at the end would mislead the detector.
        input.by_ref().take(CHUNK).read_until(b'\n', &mut chunk)?;
        if let Some(end) = memchr::memrchr(b'\n', input.buffer()).filter(|_| self.live) {
            chunk.extend(&input.buffer()[..=end]);
            input.consume(end + 1);
        }
        if self.encoding.is_none() && !chunk.is_ascii() {
            let encoding = *self.encoding.insert(detect_encoding(&chunk));
            // UTF-8 passes unchanged, so that `decode` can tell damage from a real U+FFFD.
            let decoder = DecodeReaderBytesBuilder::new()
                .encoding((encoding != UTF_8).then_some(encoding))
                .utf8_passthru(true)
                .strip_bom(true)
                .build(Cursor::new(chunk).chain(input));
            return self.read_chunk(buffered(decoder));
        }
        self.input = (!chunk.is_empty()).then_some(input);
        let passed = self.endings.partition_point(|(line, _)| *line <= self.line);
        self.endings.drain(..passed - 1);
        self.buffer.drain(..std::mem::take(&mut self.position));
        let mut rest = &chunk[..];
        // A chunk may end within a Windows line end.
        if let Some(after) = rest.strip_prefix(b"\n").filter(|_| self.after_return) {
            self.endings.pop_if(|(line, _)| *line == self.ended);
            self.note_ending("\r\n");
            rest = after;
        }
        while let Some(at) = memchr::memchr2(b'\r', b'\n', rest) {
            let ending = match rest[at..] {
                [b'\r', b'\n', ..] => "\r\n",
                [b'\r', ..] => "\r",
                _ => "\n",
            };
            self.ended += 1;
            self.note_ending(ending);
            self.buffer.extend(&rest[..at]);
            self.buffer.push(b'\n');
            rest = &rest[at + ending.len()..];
        }
        self.buffer.extend(rest);
        self.after_return = chunk.ends_with(b"\r");
        Ok(())
    }

    /// Notes how the last line ended.
    fn note_ending(&mut self, ending: &'static str) {
        if self.endings.last().is_none_or(|(_, last)| *last != ending) {
            self.endings.push((self.ended, ending));
        }
    }

    /// Gives a piece of the window, which begins on this line, the line ends that it has in the file.
    pub fn as_saved(&self, piece: &str, first_line: usize) -> String {
        let mut saved = String::with_capacity(piece.len());
        for (line, text) in (first_line..).zip(piece.split_inclusive('\n')) {
            let run = self.endings.partition_point(|(from, _)| *from <= line);
            match text.strip_suffix('\n') {
                Some(text) => saved.extend([text, self.endings[run - 1].1]),
                None => saved.push_str(text),
            }
        }
        saved
    }

    /// Consumes a row of this length and its line end, unless that is past a limit.
    pub fn end_row(&mut self, length: usize) -> Result<()> {
        let problem = if length > limits::ROW_BYTES {
            format!("line {} is {}", self.line, limits::row_too_large())
        } else if self.line > limits::LINES {
            let limit = limits::LINES;
            format!("has more than the limit of {limit} lines; use a part of it")
        } else {
            return self.advance(self.rest().len().min(length + 1));
        };
        Err(Error::limit(&self.path, problem))
    }

    /// Consumes the next line. The inner error is that of [`decode`](Self::decode).
    /// An `endless` input has no limit on its lines, and one that is too long spoils only itself.
    pub fn next_line(&mut self, endless: bool) -> Result<Option<(Place, Result<String, String>)>> {
        self.await_line()?;
        if self.rest().is_empty() {
            return Ok(None);
        }
        let (place, bytes) = (Place::Line(self.line), first_line(self.rest()));
        let line = match bytes.len() {
            ..=limits::ROW_BYTES => self.decode(bytes).map(String::from),
            _ => Err(format!("it is {}; shorten it", limits::row_too_large())),
        };
        let mut length = bytes.len();
        if !endless {
            return self.end_row(length).map(|()| Some((place, line)));
        }
        while length == WINDOW {
            self.advance(length)?;
            self.await_line()?;
            length = first_line(self.rest()).len();
        }
        self.advance(self.rest().len().min(length + 1))?;
        Ok(Some((place, line)))
    }

    fn await_line(&mut self) -> Result<()> {
        while self.live && memchr::memchr(b'\n', self.rest()).is_none() && self.read_more()? {}
        Ok(())
    }

    /// A piece of the window as a string, unless it was not in the encoding of the file.
    pub fn decode<'b>(&self, bytes: &'b [u8]) -> Result<&'b str, String> {
        const MIXED: &str = "the file mixes UTF-8 with another encoding; save it as UTF-8";
        let text = str::from_utf8(bytes).map_err(|_| MIXED)?;
        let encoding = self.encoding.unwrap_or(UTF_8);
        if encoding == UTF_8 || text.is_ascii() {
            return Ok(text);
        }
        // A decoder gives U+FFFD for damage, and a control character for a byte with no meaning.
        let is_guessed = self.guessed_encoding().is_some();
        if text.contains(|c| c == '\u{fffd}' || is_guessed && ('\u{80}'..'\u{a0}').contains(&c)) {
            let name = encoding.name();
            return Err(format!(
                "a character is not valid {name}; save the file as UTF-8"
            ));
        }
        let was_utf8 = is_guessed && str::from_utf8(&encoding.encode(text).0).is_ok();
        (!was_utf8).then_some(text).ok_or_else(|| MIXED.into())
    }

    /// The encoding, unless it is UTF-8 or UTF-16, which are recognised with certainty.
    pub fn guessed_encoding(&self) -> Option<&'static Encoding> {
        self.encoding
            .filter(|encoding| encoding.output_encoding() != UTF_8)
    }
}

fn detect_encoding(chunk: &[u8]) -> &'static Encoding {
    if let Some((encoding, _)) = Encoding::for_bom(chunk) {
        return encoding;
    }
    let pieces = chunk.split_inclusive(|byte| b",\r\n".contains(byte));
    let pieces = pieces.filter(|piece| !piece.is_ascii());
    // The detector rules out UTF-8 at the first damaged byte, which would garble every other row.
    if pieces.clone().any(|piece| str::from_utf8(piece).is_ok()) {
        return UTF_8;
    }
    let sample: Vec<u8> = pieces.flatten().copied().take(limits::MIB / 4).collect();
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&sample, false);
    // A Western top-level domain makes Windows-1252 win where there are few accents to go by.
    detector.guess(Some(b"uk"), Utf8Detection::Deny)
}

pub(super) fn first_line(text: &[u8]) -> &[u8] {
    &text[..memchr::memchr(b'\n', text).unwrap_or(text.len())]
}

pub(super) fn count(text: &[u8], byte: u8) -> usize {
    memchr::memchr_iter(byte, text).count()
}

/// Whether a line is a Markdown code fence, which comes along when data is copied from a chat.
pub(super) fn is_fence(line: &[u8]) -> bool {
    line.trim_ascii()
        .strip_prefix(b"```")
        .is_some_and(|language| language.iter().all(u8::is_ascii_alphanumeric))
}
