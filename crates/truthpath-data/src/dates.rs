//! Dates and times as people write them.

pub(crate) const DAY_SECONDS: u64 = 86_400;

/// The English name of a month, counted from 1.
pub(crate) fn month_name(month: usize) -> Option<&'static str> {
    "January February March April May June July August September October November December"
        .split(' ')
        .nth(month.checked_sub(1)?)
}

/// `9:30`, or `9:30:05`.
pub(crate) fn clock(seconds: u64) -> String {
    match seconds % 60 {
        0 => format!("{}:{:02}", seconds / 3600, seconds / 60 % 60),
        rest => format!("{}:{:02}:{rest:02}", seconds / 3600, seconds / 60 % 60),
    }
}

/// A date with its time of day, unless that is midnight.
pub(crate) fn with_clock(date: String, seconds: i64) -> String {
    match seconds.rem_euclid(DAY_SECONDS as i64) as u64 {
        0 => date,
        seconds => format!("{date} {}", clock(seconds)),
    }
}
