//! transformers' `tojson` filter, which writes as Python's `json.dumps` and escapes no HTML.

use std::io::{self, Write};

use minijinja::value::Kwargs;
use minijinja::{Error, ErrorKind, State, Value};
use serde::Serialize;
use serde_json::Serializer;
use serde_json::ser::{Formatter, PrettyFormatter};

const MAX_BYTES: usize = 1 << 16;

pub(super) fn tojson(
    state: &State<'_, '_>,
    value: &Value,
    options: Kwargs,
) -> Result<String, Error> {
    let indent: Option<u8> = options.get("indent")?;
    if options.get::<Option<bool>>("ensure_ascii")? == Some(true) {
        return Err(invalid("`ensure_ascii` is not supported"));
    }
    options.assert_all_used()?;

    state.consume_fuel(MAX_BYTES as u64 / 64)?;
    let mut buffer = vec![0; MAX_BYTES];
    let mut room = buffer.as_mut_slice();
    let written = match indent {
        Some(width) => {
            let indent = vec![b' '; width.into()];
            let formatter = PrettyFormatter::with_indent(&indent);
            value.serialize(&mut Serializer::with_formatter(&mut room, formatter))
        }
        None => value.serialize(&mut Serializer::with_formatter(&mut room, Spaced)),
    };
    written.map_err(|_| invalid("the value is not JSON of at most 64 KiB"))?;
    let length = MAX_BYTES - room.len();
    Ok(String::from_utf8_lossy(&buffer[..length]).into_owned())
}

fn invalid(problem: &str) -> Error {
    Error::new(ErrorKind::InvalidOperation, format!("tojson: {problem}"))
}

/// One line, with a space after each comma and colon.
struct Spaced;

impl Formatter for Spaced {
    fn begin_array_value<W: ?Sized + Write>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        out.write_all(if first { b"" } else { b", " })
    }

    fn begin_object_key<W: ?Sized + Write>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        self.begin_array_value(out, first)
    }

    fn begin_object_value<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        out.write_all(b": ")
    }
}
