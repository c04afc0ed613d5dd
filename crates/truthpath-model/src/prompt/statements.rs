//! Finds the `{% … %}` statements of a Jinja template, to change them before it is compiled.

// The compiler recurses once for each link in a chain of operators, and for each `elif`.
const MAX_CODE_BYTES: usize = 2_000;
const MAX_ELIFS: usize = 500;

/// The template with each statement replaced by what `change` makes of it, if anything. `change`
/// gets the first word and the rest, without the marks that control white space.
pub(super) fn rewrite(
    source: &str,
    change: impl Fn(&str, &str) -> Option<String>,
) -> Result<String, String> {
    let mut result = String::new();
    let mut copied = 0;
    let mut at = 0;
    let mut is_raw = false;
    let mut elifs = 0;
    let refuse = |at: usize, problem: String| {
        let line = 1 + source[..at].matches('\n').count();
        Err(format!("line {line}: {problem}"))
    };
    while let Some(brace) = source[at..].find('{') {
        at += brace + 1;
        let rest = &source[at..];
        if is_raw {
            let name = rest
                .strip_prefix('%')
                .map(|tag| tag.trim_start_matches(is_margin));
            let after = name.and_then(|name| name.strip_prefix("endraw"));
            is_raw = !after.is_some_and(|end| end.trim_start_matches(is_margin).starts_with("%}"));
            continue;
        }
        let (Tag { length, code_bytes }, is_statement) = match rest.as_bytes().first() {
            Some(b'#') => (Tag::comment(&rest[1..]), false),
            Some(b'{') => (Tag::code(&rest[1..], b"}}"), false),
            Some(b'%') => (Tag::code(&rest[1..], b"%}"), true),
            _ => continue,
        };
        if code_bytes > MAX_CODE_BYTES {
            let problem =
                format!("a tag has more than the limit of {MAX_CODE_BYTES} bytes of code");
            return refuse(at, problem);
        }
        // The compiler reports a tag that is never closed.
        let Some(length) = length else { break };
        let inside = &rest[1..1 + length];
        if is_statement {
            let unopened = inside.trim_start_matches(is_margin);
            let statement = unopened.trim_end_matches(is_margin);
            let word_end = statement.find(|c: char| !c.is_alphanumeric() && c != '_');
            let (word, tail) = statement.split_at(word_end.unwrap_or(statement.len()));
            is_raw = statement == "raw";
            elifs += usize::from(word == "elif");
            if elifs > MAX_ELIFS {
                return refuse(
                    at,
                    format!("more than the limit of {MAX_ELIFS} `elif` tags"),
                );
            }
            if let Some(changed) = change(word, tail) {
                let start = at + 1 + inside.len() - unopened.len();
                result += &source[copied..start];
                result += &changed;
                copied = start + statement.len();
            }
        }
        at += 1 + length + 2;
    }
    Ok(result + &source[copied..])
}

fn is_margin(c: char) -> bool {
    c.is_ascii_whitespace() || c == '-' || c == '+'
}

struct Tag {
    /// The bytes between its opening and its end, if it has one.
    length: Option<usize>,
    /// Those of them that are not strings, white space, commas or colons.
    code_bytes: usize,
}

impl Tag {
    fn comment(text: &str) -> Self {
        Self {
            length: text.find("#}"),
            code_bytes: 0,
        }
    }

    /// Reads up to the first `end` that is in no string and no bracket.
    fn code(text: &str, end: &[u8]) -> Self {
        let (mut length, mut code_bytes) = (None, 0);
        let (mut quote, mut brackets) = (None, 0_isize);
        let mut bytes = text.bytes().enumerate();
        while let Some((at, byte)) = bytes.next() {
            match (quote, byte) {
                (Some(_), b'\\') => _ = bytes.next(),
                (Some(open), _) if byte == open => quote = None,
                (Some(_), _) => {}
                _ if brackets <= 0 && text.as_bytes()[at..].starts_with(end) => {
                    length = Some(at);
                    break;
                }
                (_, b'\'' | b'"') => quote = Some(byte),
                (_, b' ' | b'\t' | b'\n' | b',' | b':') => {}
                _ => {
                    code_bytes += 1;
                    brackets += isize::from(b"([{".contains(&byte));
                    brackets -= isize::from(b")]}".contains(&byte));
                }
            }
        }
        Self { length, code_bytes }
    }
}
