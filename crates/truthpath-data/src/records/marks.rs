//! The stretches of a reply that are marked as wrong, and the unit that their offsets count.

use std::ops::Range;

use crate::error::{Place, quoted};
use crate::options::Offsets;
use crate::rows::Value;

const FORM: &str = r#"write a list such as [{"start": 0, "end": 12}], or [] if nothing is wrong"#;
/// For each way of counting, what to do about marks that fit only so. The first are the [`Offsets`].
const COUNTINGS: [&str; 5] = [
    "as Unicode characters; pass --offsets chars",
    "as UTF-16 code units; pass --offsets utf16",
    "as bytes; pass --offsets bytes",
    "if a Windows line end counts as one character; save the file with LF line ends",
    "if they count from the first word; remove the white space before each reply",
];

pub(super) struct Mark {
    offsets: [usize; 2],
    text: Option<String>,
    pub label: Option<String>,
}

/// `None` for a value that says nothing of the reply: a blank, or the scores that `detect` wrote.
pub(super) fn read(value: &Value) -> Result<Option<Vec<Mark>>, String> {
    let value = value.opened();
    let [starts, ends, results] = ["start", "end", "result"].map(|name| value.field(name));
    let is_blank = (value.scalar()).map_or(value.is_blank(), |it| it.trim().is_empty());
    let items = match (&*value, starts, ends, results) {
        (Value::List(items), ..) => items.clone(),
        _ if is_blank => return Ok(None),
        // The library `datasets` turns a list of objects into an object of lists.
        (_, Some(Value::List(starts)), Some(Value::List(ends)), _)
            if starts.len() == ends.len() =>
        {
            let pairs = starts.iter().cloned().zip(ends.iter().cloned());
            Vec::from_iter(pairs.map(|(start, end)| Value::List(vec![start, end])))
        }
        // Label Studio lists choices and ratings there too, and alone they do not say that all is right.
        (.., Some(Value::List(results))) => {
            let values = results.iter().filter_map(|result| result.field("value"));
            match Vec::from_iter(values.filter(|it| it.field("start").is_some()).cloned()) {
                marks if marks.is_empty() && !results.is_empty() => return Ok(None),
                marks => marks,
            }
        }
        _ => return Err(format!("the spans are no list; {FORM}")),
    };
    if items.iter().any(|item| item.field("p_correct").is_some()) {
        return Ok(None);
    }
    let mark = |(number, item): (usize, &Value)| {
        let part = |at: usize, names| item.items().get(at).or(item.any_field(names));
        let offset = |at, names| part(at, names)?.scalar()?.parse().ok();
        let offsets = offset(0, "start start_offset").zip(offset(1, "end end_offset"));
        let label = part(2, "label labels").map(|it| it.items().first().unwrap_or(it));
        Ok(Mark {
            offsets: (offsets.map(Into::into))
                .ok_or_else(|| format!("span {number} lacks a whole `start` or `end`; {FORM}"))?,
            text: item.field("text").and_then(Value::scalar).map(Into::into),
            label: label.and_then(Value::text),
        })
    };
    Result::from_iter((1..).zip(&items).map(mark)).map(Some)
}

/// One mark may be careless, so all marks of an input say together what they count.
#[derive(Default)]
pub(super) struct Units {
    /// For each way of counting, how many more marks fit the words so than in the chosen unit, and
    /// the first of those.
    leads: [(isize, Option<(Place, String)>); COUNTINGS.len()],
}

impl Units {
    /// The marks in characters of `reply`.
    pub fn locate(
        &mut self,
        marks: &[Mark],
        reply: &str,
        unit: Offsets,
        place: Place,
    ) -> Result<Vec<Range<usize>>, String> {
        let reply = Vec::from_iter(reply.chars());
        let starts: [_; COUNTINGS.len()] = std::array::from_fn(|way| starts(&reply, way));
        let mut located = Vec::new();
        for (number, mark) in (1..).zip(marks) {
            let readings = starts.each_ref().map(|starts| {
                let character = |offset| starts.binary_search(&Some(offset)).ok();
                let [start, end] = mark.offsets.map(character);
                Some(start?..end?).filter(|range| !range.is_empty())
            });
            let text = |range: &Range<usize>| String::from_iter(&reply[range.clone()]);
            let is_inside = |at: usize| {
                at > 0 && (at - 1..=at).all(|at| reply.get(at).is_some_and(|c| c.is_alphanumeric()))
            };
            let fits = |way: usize| match (&readings[way], &mark.text) {
                (Some(range), Some(own)) => own.trim() == text(range).trim(),
                (Some(range), None) => {
                    let is_cut = is_inside(range.start) || is_inside(range.end);
                    !is_cut && text(range).trim() == text(range)
                }
                (None, _) => false,
            };
            let (chosen, [start, end]) = (unit as usize, mark.offsets);
            let fault = match (&readings[chosen], &mark.text) {
                (None, _) => {
                    let length = starts[chosen][reply.len()].unwrap_or_default();
                    format!("runs from {start} to {end}, in a reply of {length} {unit}")
                }
                (Some(range), Some(own)) if !fits(chosen) => {
                    let (own, found) = (quoted(own), quoted(&text(range)));
                    format!("has the text {own}, but {found} stands there")
                }
                (Some(range), _) => {
                    for (way, (lead, first)) in self.leads.iter_mut().enumerate() {
                        *lead += isize::from(fits(way)) - isize::from(fits(chosen));
                        if fits(way) && !fits(chosen) {
                            first.get_or_insert_with(|| (place, text(range)));
                        }
                    }
                    located.push(range.clone());
                    continue;
                }
            };
            let fix = match (0..COUNTINGS.len()).find(|&way| fits(way)) {
                Some(way) => format!("it fits {}", COUNTINGS[way]),
                None => "count Unicode characters from 0, and leave the end out".into(),
            };
            return Err(format!("span {number} {fault}; {fix}"));
        }
        Ok(located)
    }

    pub fn check(&self) -> Result<(), String> {
        let leads = self.leads.iter().zip(COUNTINGS).rev();
        match leads.max_by_key(|((lead, _), _)| *lead) {
            Some(((1.., Some((place, text))), counting)) => Err(format!(
                "{place}: a span reads {}, and the spans fit whole words only {counting}",
                quoted(text)
            )),
            _ => Ok(()),
        }
    }
}

/// The offset of each character and of the end, in one of the [`COUNTINGS`].
fn starts(reply: &[char], way: usize) -> Vec<Option<usize>> {
    let leading = reply.iter().take_while(|c| way == 4 && c.is_whitespace());
    let mut starts = Vec::from_iter(leading.map(|_| None).chain([Some(0)]));
    for at in starts.len() - 1..reply.len() {
        let size = match (way, &reply[at..]) {
            (1, [c, ..]) => c.len_utf16(),
            (2, [c, ..]) => c.len_utf8(),
            (3, ['\r', '\n', ..]) => 0,
            _ => 1,
        };
        starts.push(starts[at].map(|start| start + size));
    }
    starts
}
