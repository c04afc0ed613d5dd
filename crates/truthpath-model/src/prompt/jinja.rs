//! Jinja as transformers sets it up for chat templates.

use std::fmt::{self, Write};

use minijinja::syntax::SyntaxConfig;
use minijinja::{AutoEscape, Environment, Error, ErrorKind, Output, State, Value};

use super::{statements, variables};

const NAME: &str = "chat template";

/// One unit is an instruction or 64 bytes of text made.
const FUEL: u64 = 1_000_000;
const MAX_RECURSION: usize = 100;

pub(super) fn compile(source: &str) -> Result<Environment<'static>, String> {
    let mut environment = Environment::new();
    let syntax = SyntaxConfig::builder()
        .trim_blocks(true)
        .lstrip_blocks(true)
        .build();
    environment.set_syntax(syntax.map_err(describe)?);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_fuel(Some(FUEL));
    environment.set_formatter(write_bounded);
    environment.set_recursion_limit(MAX_RECURSION);
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.add_function("strftime_now", strftime_now);
    environment.add_function("raise_exception", |message: String| {
        Err::<Value, _>(Error::new(ErrorKind::InvalidOperation, message))
    });
    environment.add_filter("tojson", super::tojson::tojson);
    variables::add_filters(&mut environment);

    // Jinja reads every line end as `\n`.
    let source = source.replace("\r\n", "\n").replace('\r', "\n");
    // First as written, since the brackets that the checks add could mend a faulty `set`.
    let source = statements::rewrite(&source, without_generation)?;
    let checked = statements::rewrite(&source, variables::checked_set)?;
    for source in [source, checked] {
        environment
            .add_template_owned(NAME, source)
            .map_err(describe)?;
    }
    Ok(environment)
}

pub(super) fn render(environment: &Environment<'_>, variables: Value) -> Result<String, String> {
    let template = environment.get_template(NAME).map_err(describe)?;
    template.render(variables).map_err(describe)
}

/// Fuel is charged only after a list is printed, and lists that hold each other can be vast.
fn write_bounded(out: &mut Output, state: &mut State, value: &Value) -> Result<(), Error> {
    struct Room(usize);
    impl Write for Room {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0 = self.0.checked_sub(text.len()).ok_or(fmt::Error)?;
            Ok(())
        }
    }
    if value.as_object().is_some() && write!(Room(1 << 16), "{value}").is_err() {
        return Err(ErrorKind::OutOfFuel.into());
    }
    minijinja::escape_formatter(out, state, value)
}

fn describe(error: Error) -> String {
    let cause = match (error.kind(), error.detail()) {
        (ErrorKind::OutOfFuel, _) => "it exceeds the limit on steps and text".to_owned(),
        (kind, Some(detail)) => format!("{kind}: {detail}"),
        (kind, None) => kind.to_string(),
    };
    match error.line() {
        Some(line) => format!("line {line}: {cause}"),
        None => cause,
    }
}

/// `{% generation %}` marks text for training and writes its body, as a bare `with` block does.
fn without_generation(word: &str, rest: &str) -> Option<String> {
    match (word, rest) {
        ("generation", "") => Some("with".into()),
        ("endgeneration", "") => Some("endwith".into()),
        _ => None,
    }
}

/// Always midnight on 26 July 2024, so that a study gives the same prompts on any day.
fn strftime_now(format: &str) -> Result<String, Error> {
    let mut date = String::new();
    let mut rest = format.chars();
    while let Some(c) = rest.next() {
        if c != '%' {
            date.push(c);
            continue;
        }
        let code = rest.next().unwrap_or('%');
        let unpadded = code == '-';
        let field = match if unpadded {
            rest.next().unwrap_or('-')
        } else {
            code
        } {
            'Y' => "2024",
            'y' => "24",
            'm' => "07",
            'B' => "July",
            'b' => "Jul",
            'd' | 'e' => "26",
            'j' => "208",
            'A' => "Friday",
            'a' => "Fri",
            'H' | 'M' | 'S' => "00",
            'I' => "12",
            'p' => "AM",
            'F' => "2024-07-26",
            'T' => "00:00:00",
            '%' => "%",
            other => {
                let problem = format!("strftime_now does not know `%{other}`");
                return Err(Error::new(ErrorKind::InvalidOperation, problem));
            }
        };
        date += field
            .strip_prefix('0')
            .filter(|_| unpadded)
            .unwrap_or(field);
    }
    Ok(date)
}
