//! Keeps users' text as text, in the terminal and in markup.

/// Makes text safe to print on one line of a terminal.
///
/// Line ends, escape sequences, other control characters and changes of writing direction are
/// spelled out as in a Rust string. Everything else is kept.
///
/// ```
/// assert_eq!(truthpath_report::printable("é\u{1b}[2J\n"), r"é\u{1b}[2J\n");
/// ```
pub fn printable(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    text.chars().for_each(|c| push_printable(&mut out, c));
    out
}

/// Makes text safe inside an HTML or SVG element or a quoted attribute. Line feeds and tabs stay.
pub(crate) fn escape(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in legible(text).chars() {
        match c {
            '&' => out.push_str("&amp;"),
            '<' => out.push_str("&lt;"),
            '>' => out.push_str("&gt;"),
            '"' => out.push_str("&quot;"),
            _ => out.push(c),
        }
    }
    out
}

/// A JSON string that is safe inside a `script` element. It reads as [`escape`]'s text does.
pub(crate) fn json(text: &str) -> String {
    let mut out = String::from('"');
    for c in legible(text).chars() {
        match c {
            '"' | '\\' | '\n' | '\t' => out.extend(c.escape_default()),
            '&' | '<' | '>' => out.push_str(&format!("\\u{:04x}", u32::from(c))),
            _ => out.push(c),
        }
    }
    out + "\""
}

/// The attribute by which the page's script hides an element with its dataset.
pub(crate) fn dataset_attribute(dataset: Option<&str>) -> String {
    let attribute = |name| format!(" data-set=\"{}\"", escape(&printable(name)));
    dataset.map(attribute).unwrap_or_default()
}

/// As [`printable`], but line feeds and tabs stay.
fn legible(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\n' | '\t' => out.push(c),
            _ => push_printable(&mut out, c),
        }
    }
    out
}

fn push_printable(out: &mut String, c: char) {
    let breaks_line = matches!(c, '\u{2028}' | '\u{2029}');
    let turns_direction = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let not_xml = matches!(c, '\u{fffe}' | '\u{ffff}');
    if c.is_control() || breaks_line || turns_direction || not_xml {
        out.extend(c.escape_default());
    } else {
        out.push(c);
    }
}

/// `value` to so many decimals, never as "-0.00". A half is rounded away from zero, as by hand, where
/// `format!` would round it to the even digit.
///
/// ```
/// assert_eq!(truthpath_report::fixed(6.25, 1), "6.3");
/// ```
pub fn fixed(value: f64, decimals: u8) -> String {
    let scale = 10_f64.powi(decimals.into());
    // Adding zero turns -0 into 0.
    let rounded = (value * scale).round() / scale + 0.0;
    let shown = if rounded.is_finite() { rounded } else { value };
    format!("{shown:.*}", usize::from(decimals))
}

/// As [`fixed`], always with a sign.
pub fn signed(value: f64, decimals: u8) -> String {
    match fixed(value, decimals) {
        text if text.starts_with('-') => text,
        text => format!("+{text}"),
    }
}

/// Appends formatted text to a `String`, which cannot fail.
macro_rules! put {
    ($out:expr, $($format:tt)*) => { $out.push_str(&format!($($format)*)) };
}
pub(crate) use put;
