//! Lists and objects as Python and NumPy print them, which is how they reach a CSV cell:
//! `['a', "b's"]`, `['a' 'b']`, `{'aliases': array(['a'], dtype=object)}`. JSON is a subset.

use super::limits;
use super::value::Value;
use crate::error::quoted;

type Parsed<T> = Result<T, String>;

/// Straight quotes, and the curly ones that a word processor replaces them with.
pub const QUOTES: [char; 6] = ['\'', '"', '‘', '’', '“', '”'];

pub fn parse(text: &str) -> Parsed<Value> {
    let mut parser = Parser { rest: text };
    let value = parser.value(0)?;
    if parser.rest.trim().is_empty() {
        Ok(value)
    } else {
        Err("text follows its end".into())
    }
}

/// The list or object that a cell spells, if it spells one.
pub fn printed_list(cell: &str) -> Result<Option<Value>, String> {
    let Some(inside) = (cell.strip_prefix(['[', '(', '{'])).or(cell.strip_prefix("array(")) else {
        return Ok(None);
    };
    let opens_with_quote = (inside.trim_start_matches(['[', '{', ' '])).starts_with(QUOTES);
    let bracketed = cell.starts_with('[') || cell.starts_with("array(");
    match parse(cell) {
        // "(1, 2)" and "{1, 2}" are answers as they stand.
        Ok(value) => Ok((bracketed || opens_with_quote).then_some(value)),
        Err(problem) if opens_with_quote && !cell.starts_with('(') => Err(format!(
            "the answer list {} is broken: {problem}",
            quoted(cell)
        )),
        Err(_) => Ok(None),
    }
}

/// The value that starts `bytes`, with its length.
pub fn parse_prefix(bytes: &[u8]) -> Option<(usize, Value)> {
    // Growing prefixes keep the UTF-8 check in proportion to the value, however much follows it.
    (5..=limits::ROW_BYTES.ilog2() / 2).find_map(|power| {
        let prefix = &bytes[..bytes.len().min(4usize.pow(power))];
        let text = prefix.utf8_chunks().next()?.valid();
        let mut parser = Parser { rest: text };
        let value = parser.value(0).ok()?;
        Some((text.len() - parser.rest.len(), value))
    })
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        let after = self.rest.strip_prefix(token);
        after.map(|rest| self.rest = rest).is_some()
    }

    fn next_char(&mut self) -> Parsed<char> {
        let c = self.rest.chars().next().ok_or("it is cut off")?;
        self.rest = &self.rest[c.len_utf8()..];
        Ok(c)
    }

    fn take_while(&mut self, keep: impl Fn(char) -> bool) -> &'a str {
        let end = self.rest.find(|c| !keep(c)).unwrap_or(self.rest.len());
        let (taken, rest) = self.rest.split_at(end);
        self.rest = rest;
        taken
    }

    fn value(&mut self, depth: usize) -> Parsed<Value> {
        if depth > limits::DEPTH {
            return Err(limits::too_deep());
        }
        if self.eat("[") {
            return self.items("]", depth);
        }
        if self.eat("(") {
            return self.items(")", depth);
        }
        if self.eat("{") {
            return self.entries(depth);
        }
        let word = self.take_while(|c| c.is_ascii_alphanumeric() || "_.+-".contains(c));
        match word {
            "" | "u" if self.rest.starts_with(QUOTES) => self.string().map(Value::Text),
            "" if self.rest.is_empty() => Err("it is cut off".into()),
            "None" | "null" | "nan" | "NaN" => Ok(Value::Null),
            "True" | "False" | "true" | "false" => Ok(Value::Text(word.to_lowercase())),
            "..." => Err("`...` stands for items that were left out when it was printed".into()),
            _ if word.parse::<f64>().is_ok() => Ok(Value::number(word.trim_end_matches('.'))),
            _ if (word == "array" || word.starts_with("np.")) && self.eat("(") => {
                let value = self.value(depth + 1)?;
                self.take_while(|c| c != ')');
                self.next_char().map(|_| value)
            }
            _ => Err("an item is not in quotes".into()),
        }
    }

    /// NumPy separates items with spaces instead of commas.
    fn items(&mut self, close: &str, depth: usize) -> Parsed<Value> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(self.value(depth + 1)?);
            let spaced = self.rest.starts_with(char::is_whitespace);
            if !self.eat(",") && !spaced && !self.rest.starts_with(close) && !self.rest.is_empty() {
                return Err("a comma is missing, or a quote is not escaped".into());
            }
        }
        items.shrink_to_fit();
        Ok(Value::List(items))
    }

    /// An object, or a Python set.
    fn entries(&mut self, depth: usize) -> Parsed<Value> {
        let mut entries = Vec::new();
        while !self.eat("}") {
            let key = self.value(depth + 1)?;
            if !self.eat(":") {
                return match (entries.is_empty(), self.eat(","), self.items("}", depth)?) {
                    (true, comma, Value::List(mut items)) if comma || items.is_empty() => {
                        items.insert(0, key);
                        Ok(Value::List(items))
                    }
                    _ => Err("a colon is missing".into()),
                };
            }
            let key = key.scalar().ok_or("a key is not text")?.into();
            entries.push((key, self.value(depth + 1)?));
            if !self.eat(",") && !self.rest.starts_with('}') {
                return Err("a comma or the closing brace is missing".into());
            }
        }
        entries.shrink_to_fit();
        Ok(Value::Map(entries))
    }

    fn string(&mut self) -> Parsed<String> {
        let close = match self.next_char()? {
            '‘' => '’',
            '“' => '”',
            quote => quote,
        };
        let mut text = String::new();
        loop {
            text.push_str(self.take_while(|c| c != close && c != '\\'));
            if self.next_char()? == close {
                return Ok(text);
            }
            match self.next_char()? {
                'n' => text.push('\n'),
                't' => text.push('\t'),
                'r' => text.push('\r'),
                'b' => text.push('\u{8}'),
                'f' => text.push('\u{c}'),
                'x' => text.push(self.code_point(2)?),
                'u' => text.push(self.code_point(4)?),
                'U' => text.push(self.code_point(8)?),
                c @ ('\\' | '\'' | '"' | '/') => text.push(c),
                c => text.extend(['\\', c]),
            }
        }
    }

    /// A log that cuts a text may cut an emoji in half. The half counts as one character, as it
    /// does in Python and JavaScript.
    fn code_point(&mut self, digits: usize) -> Parsed<char> {
        let mut code = self.hex(digits)?;
        let escape = self.rest.strip_prefix("\\u").and_then(|rest| rest.get(..4));
        let low = escape.and_then(|digits| u32::from_str_radix(digits, 16).ok());
        if let (0xd800..0xdc00, Some(low @ 0xdc00..0xe000)) = (code, low) {
            code = 0x10000 + ((code - 0xd800) << 10) + low - 0xdc00;
            self.rest = &self.rest[6..];
        }
        let half = (0xd800..0xe000).contains(&code).then_some('\u{fffd}');
        (char::from_u32(code).or(half)).ok_or_else(|| "an escape is no character".into())
    }

    fn hex(&mut self, digits: usize) -> Parsed<u32> {
        (0..digits).try_fold(0, |code, _| {
            let digit = self.next_char()?.to_digit(16);
            Ok(code << 4 | digit.ok_or("an escape is not hexadecimal")?)
        })
    }
}
