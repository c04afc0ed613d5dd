//! The share of the replies that is flagged, in all and by the values of a field.

use std::collections::BTreeMap;

use serde_json::Value;
use truthpath_probe::{Bootstrap, Estimate};
use truthpath_report::{Cell, Table, fixed};

use super::Scored;
use crate::probing::RESAMPLES;
use crate::store::table::row;

/// A table shows this many of a field's commonest values. `shares.csv` has all.
const SHOWN: usize = 30;

row! {
    Share {
        /// Null for all replies.
        field: Option<String>,
        /// Null also for the replies without that field.
        value: Option<String>,
        n: usize,
        flagged: usize,
        share: f64,
        ci_low: f64,
        ci_high: f64,
    }
}

/// The first is that of all replies.
pub fn all(scored: &Scored, fields: &[String]) -> Vec<Share> {
    let mut shares = vec![share(scored, &Vec::from_iter(0..scored.rows.len()))];
    for field in fields {
        let mut members = BTreeMap::<_, Vec<usize>>::new();
        for (row, (record, _)) in scored.rows.iter().enumerate() {
            let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
            members
                .entry(record.others.get(field).map(text))
                .or_default()
                .push(row);
        }
        let mut members = Vec::from_iter(members);
        members.sort_by_key(|(_, rows)| std::cmp::Reverse(rows.len()));
        shares.extend(members.into_iter().map(|(value, rows)| Share {
            field: Some(field.clone()),
            value,
            ..share(scored, &rows)
        }));
    }
    shares
}

/// The interval is Wilson's, or that from resampling passages and conversations where it is wider.
fn share(scored: &Scored, rows: &[usize]) -> Share {
    let flags = Vec::from_iter(
        rows.iter()
            .map(|&row| f64::from(scored.rows[row].1.flagged)),
    );
    let mut numbers = BTreeMap::new();
    let number = |&row: &usize| {
        let next = numbers.len();
        *numbers.entry(scored.groups[row]).or_insert(next)
    };
    let groups = Vec::from_iter(rows.iter().map(number));
    let mean = |weights: &[f64]| {
        let flagged: f64 = flags
            .iter()
            .zip(weights)
            .map(|(flag, weight)| flag * weight)
            .sum();
        Some(flagged / weights.iter().sum::<f64>())
    };
    let (flagged, n) = (flags.iter().sum::<f64>(), rows.len() as f64);
    let [value, low, high] = [flagged / n; 3];
    let found = Bootstrap::new(&groups, RESAMPLES, 0).estimate(mean);
    let found = found.unwrap_or(Estimate { value, low, high }).as_share(n);
    Share {
        field: None,
        value: None,
        n: rows.len(),
        flagged: flagged as usize,
        share: value,
        ci_low: found.low,
        ci_high: found.high,
    }
}

pub fn lead(all: &Share) -> String {
    let [share, low, high] = [all.share, all.ci_low, all.ci_high].map(|it| fixed(100.0 * it, 1));
    format!(
        "{} of {} replies are flagged: {share}% (95% interval {low} to {high}).",
        all.flagged, all.n
    )
}

/// One for each field.
pub fn tables(shares: &[Share]) -> Vec<Table> {
    let table = |shares: &[Share]| {
        let field = shares[0].field.as_deref().unwrap_or_default();
        let caption = match shares.len() {
            ..=SHOWN => format!("By {field}"),
            count => format!("By {field}, for the {SHOWN} commonest of its {count} values"),
        };
        let cells = |share: &Share| {
            [
                share.value.as_deref().unwrap_or("(none)").into(),
                Cell::number(share.n as f64, 0),
                Cell::number(share.flagged as f64, 0),
                Cell::interval(
                    [share.share, share.ci_low, share.ci_high].map(|it| 100.0 * it),
                    1,
                ),
            ]
        };
        let empty =
            Table::new([field, "Replies", "Flagged", "Share in % (95% interval)"]).caption(caption);
        shares.iter().take(SHOWN).map(cells).fold(empty, Table::row)
    };
    shares[1..]
        .chunk_by(|a, b| a.field == b.field)
        .map(table)
        .collect()
}
