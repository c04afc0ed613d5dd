//! Limits on what a template keeps in its variables.
//!
//! The engine prints, compares and drops values by recursion, and charges for that afterwards if at
//! all. A loop can nest or double a value for a few steps a round, but only through `{% set %}`.
//! The engine has no hook there, so each `set` is rewritten to pass its value through a filter.

use minijinja::value::{DynObject, ObjectRepr, Tuple};
use minijinja::{Environment, Error, ErrorKind, State, Value};

const MAX_DEPTH: usize = 32;
const MAX_ITEMS: usize = 10_000;

const TO_VARIABLE: &str = "_to_variable";
const TO_NAMESPACE: &str = "_to_namespace";

pub(super) fn add_filters(environment: &mut Environment<'_>) {
    environment.add_filter(TO_VARIABLE, |state: &State<'_, '_>, value: &Value| {
        Copier::new(state, true)
            .copy(value, 0)
            .map(|_| value.clone())
    });
    // A slice or a loop holds more than it shows, so only a copy may outlive a round of a loop.
    environment.add_filter(TO_NAMESPACE, |state: &State<'_, '_>, value: &Value| {
        Copier::new(state, false).copy(value, 0)
    });
}

/// A `set` statement with its value checked. `None` for other statements, and for a block of text.
pub(super) fn checked_set(word: &str, assignment: &str) -> Option<String> {
    if word != "set" {
        return None;
    }
    let (target, rest) = assignment.split_at(assignment.find(['=', '|'])?);
    let filter = if target.contains('.') {
        TO_NAMESPACE
    } else {
        TO_VARIABLE
    };
    Some(match rest.strip_prefix('=') {
        Some(value) => format!("set{target}= ({value}) | {filter}"),
        None => format!("set{assignment} | {filter}"),
    })
}

struct Copier<'a, 'template, 'env> {
    state: &'a State<'template, 'env>,
    allows_namespaces: bool,
    items: usize,
}

impl<'a, 'template, 'env> Copier<'a, 'template, 'env> {
    fn new(state: &'a State<'template, 'env>, allows_namespaces: bool) -> Self {
        Self {
            state,
            allows_namespaces,
            items: 0,
        }
    }

    /// The value in plain lists, tuples and maps. `depth` counts those around it.
    fn copy(&mut self, value: &Value, depth: usize) -> Result<Value, Error> {
        if depth > 0 {
            let bytes = value.as_str().map_or(0, str::len);
            self.state.consume_fuel(1 + bytes as u64 / 64)?;
            self.items += 1;
            if self.items > MAX_ITEMS {
                return refuse(format!("holds more than the limit of {MAX_ITEMS} items"));
            }
        }
        let has_items = |object: &&DynObject| object.repr() != ObjectRepr::Plain;
        let Some(object) = value.as_object().filter(has_items) else {
            return Ok(value.clone());
        };
        if depth == MAX_DEPTH {
            return refuse(format!(
                "is nested deeper than the limit of {MAX_DEPTH} levels"
            ));
        }
        // The engine keeps this type to itself. Without it, no value can come to hold itself.
        if !self.allows_namespaces && object.type_name().ends_with("::Namespace") {
            return refuse("of a namespace may not hold a namespace".into());
        }

        let mut inner = |item: &Value| self.copy(item, depth + 1);
        let items = value.try_iter()?;
        if object.repr() == ObjectRepr::Map {
            let pairs = items.map(|key| Ok((inner(&key)?, inner(&value.get_item(&key)?)?)));
            return Ok(Value::from_pairs(pairs.collect::<Result<Vec<_>, Error>>()?));
        }
        let items: Vec<_> = items.map(|item| inner(&item)).collect::<Result<_, _>>()?;
        Ok(match value.downcast_object_ref::<Tuple>() {
            Some(_) => Tuple::from(items).into(),
            None => items.into(),
        })
    }
}

fn refuse(problem: String) -> Result<Value, Error> {
    let problem = format!("a variable {problem}");
    Err(Error::new(ErrorKind::InvalidOperation, problem))
}
