//! Quantities and lists as people read them.

pub(crate) fn bytes(count: u64) -> String {
    match count as f64 {
        n if n >= 1e9 => format!("{:.1} GB", n / 1e9),
        n if n >= 1e6 => format!("{:.1} MB", n / 1e6),
        n => format!("{:.0} kB", n / 1e3),
    }
}

pub(crate) fn duration(seconds: f64) -> String {
    match seconds {
        s if s >= 5400.0 => format!("{:.1} h", s / 3600.0),
        s if s >= 90.0 => format!("{:.0} min", s / 60.0),
        s => format!("{:.0} s", s.ceil()),
    }
}

pub(crate) fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    items.join(", ")
}

/// Each value once, in the order given.
pub(crate) fn distinct<T: ToString>(values: impl IntoIterator<Item = T>) -> Vec<String> {
    let mut found = Vec::new();
    for value in values.into_iter().map(|value| value.to_string()) {
        if !found.contains(&value) {
            found.push(value);
        }
    }
    found
}

/// As "300" or as "300 or 1000".
pub(crate) fn either<T: ToString>(values: impl IntoIterator<Item = T>) -> String {
    distinct(values).join(" or ")
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
