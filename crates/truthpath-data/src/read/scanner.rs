//! Cuts a JSON document into its values without parsing them, so that an array of any size streams,
//! each row knows its line, and one bad row does not spoil the rest.

use std::io::BufRead;
use std::path::{Path, PathBuf};

use super::text::{Charset, Text, read_line};
use super::value::Value;
use super::{json, limits};
use crate::{Error, Place, Result};

/// Where a value starts, and the value or what is wrong with it.
pub(super) type Item = (Place, Result<Value, String>);

pub(super) struct Scanner<'a> {
    text: Text<'a>,
    path: PathBuf,
    line: usize,
    pub charset: Charset,
    /// The bytes of the last value.
    pub last_size: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(text: Text<'a>, charset: Charset, path: &Path) -> Self {
        Self {
            text,
            path: path.to_owned(),
            line: 1,
            charset,
            last_size: 0,
        }
    }

    pub fn place(&self) -> Place {
        Place::Line(self.line)
    }

    pub fn broken(&self, place: Place, cause: &str) -> Error {
        Error::format(&self.path, format!("{place}: {cause}"))
    }

    pub fn unexpected(&self, expected: &str) -> Error {
        self.broken(
            self.place(),
            &format!("not valid JSON: expected {expected}; is the file cut off or edited by hand?"),
        )
    }

    /// The next byte that is not white space, a `//` comment or a Markdown fence.
    pub fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            let ahead = self
                .text
                .look_ahead(3)
                .map_err(|error| Error::io(&self.path, error))?;
            let spaces = ahead
                .iter()
                .take_while(|byte| byte.is_ascii_whitespace())
                .count();
            if spaces > 0 {
                self.line += ahead[..spaces]
                    .iter()
                    .filter(|byte| **byte == b'\n')
                    .count();
                self.text.consume(spaces);
            } else if ahead.starts_with(b"//") || ahead.starts_with(b"```") {
                read_line(&mut self.text, self.line)
                    .map_err(|error| Error::io(&self.path, error))?;
                self.line += 1;
            } else {
                return Ok(ahead.first().copied());
            }
        }
    }

    pub fn eat(&mut self, byte: u8) -> Result<bool> {
        let found = self.peek()? == Some(byte);
        self.text.consume(usize::from(found));
        Ok(found)
    }

    /// The next item of the open array, or `None` at its end.
    pub fn item(&mut self) -> Result<Option<Item>> {
        self.eat(b',')?;
        if self.eat(b']')? {
            Ok(None)
        } else {
            self.value().map(Some)
        }
    }

    /// The next key of the open object, or `None` at its end.
    pub fn key(&mut self) -> Result<Option<String>> {
        self.eat(b',')?;
        if self.eat(b'}')? {
            return Ok(None);
        }
        match self.value()? {
            (_, Ok(Value::Text(key))) if self.eat(b':')? => Ok(Some(key)),
            _ => Err(self.unexpected("a key in double quotes and a colon")),
        }
    }

    pub fn value(&mut self) -> Result<Item> {
        if matches!(self.peek()?, None | Some(b',' | b':' | b']' | b'}')) {
            return Err(self.unexpected("a value or a closing bracket"));
        }
        let place = self.place();
        let mut bytes = Vec::new();
        let mut state = Nesting::default();
        loop {
            let ahead = self
                .text
                .fill_buf()
                .map_err(|error| Error::io(&self.path, error))?;
            let end = ahead.iter().position(|byte| state.ends_before(*byte));
            let taken = end.unwrap_or(ahead.len());
            bytes.extend_from_slice(&ahead[..taken]);
            self.text.consume(taken);
            if bytes.len() > limits::ROW_BYTES {
                return Err(Error::limit(
                    &self.path,
                    format!("{place}: a value is {}", limits::row_too_large()),
                ));
            }
            if end.is_some() || taken == 0 {
                break;
            }
        }
        // Past an unclosed quote or bracket, nobody can tell where the next row starts.
        if state.depth > 0 || state.in_string {
            return Err(self.broken(
                place,
                "not valid JSON: a quote or bracket is not closed; is the file cut off?",
            ));
        }
        self.line += bytes.iter().filter(|byte| **byte == b'\n').count();
        self.last_size = bytes.len();
        Ok((
            place,
            self.charset
                .decode(bytes)
                .and_then(|text| json::parse(&text)),
        ))
    }
}

#[derive(Default)]
struct Nesting {
    depth: usize,
    in_string: bool,
    escaped: bool,
    closed: bool,
}

impl Nesting {
    /// Takes the next byte of a value, unless the value ended before it.
    fn ends_before(&mut self, byte: u8) -> bool {
        match byte {
            _ if self.closed => return true,
            b'\n' if self.in_string => return true,
            _ if self.escaped => self.escaped = false,
            b'\\' if self.in_string => self.escaped = true,
            b'"' => {
                self.in_string = !self.in_string;
                self.closed = !self.in_string && self.depth == 0;
            }
            _ if self.in_string => {}
            b'[' | b'{' => self.depth += 1,
            b']' | b'}' | b',' | b':' | b'\n' if self.depth == 0 => return true,
            b']' | b'}' => {
                self.depth -= 1;
                self.closed = self.depth == 0;
            }
            _ => {}
        }
        false
    }
}
