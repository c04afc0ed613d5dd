//! Whether a label calls its reply correct.

use crate::error::{listed, quoted};
use crate::roles::Fault;
use crate::verdicts::{boolean, is_missing, true_is_correct, verdict};

/// The labels of one input.
#[derive(Default)]
pub(super) struct Labels {
    /// The last field's name, and whether true marks a correct reply in it.
    field: (Vec<String>, Option<bool>),
    /// Whether 0 and -1 have occurred.
    falsehoods: [bool; 2],
    has_named_label: bool,
}

impl Labels {
    /// `None` for a missing label. `wrong` are the labels that the user named.
    pub fn read(
        &mut self,
        label: &str,
        field: &[String],
        wrong: &[String],
    ) -> Result<Option<bool>, Fault> {
        if self.field.0 != field {
            self.field = (field.into(), true_is_correct(&field.join(".")));
        }
        let (label, true_is_correct) = (label.trim_end_matches(".0"), self.field.1);
        if let Some(is_wrong) = self.is_named(label, wrong) {
            // Among kinds of error, `none` is no missing value.
            let is_none = label == "none" && true_is_correct == Some(false);
            return Ok((is_wrong || is_none || !is_missing(label)).then_some(!is_wrong));
        }
        self.falsehoods[0] |= label == "0";
        self.falsehoods[1] |= label == "-1";
        let problem = match (boolean(label), true_is_correct) {
            (Some(false), _) if self.falsehoods == [true; 2] => {
                "may be neutral, since both 0 and -1 occur"
            }
            (Some(is_true), Some(meaning)) => return Ok(Some(is_true == meaning)),
            (Some(_), None) => "could mark a correct reply or a wrong one under this name",
            _ if is_missing(label) => return Ok(None),
            _ => match verdict(label) {
                None => "is not true or false",
                known => return Ok(known),
            },
        };
        // Skipping would drop every row that has one of the two meanings.
        let fault = boolean(label).map_or(Fault::Bad as fn(_) -> _, |_| Fault::Ambiguous);
        let (label, field) = (quoted(label), quoted(&field.join(".")));
        Err(fault(format!(
            "the label {label} {problem} (in {field}); name the labels of wrong replies with --wrong-label, or pass --label-field none"
        )))
    }

    /// Whether a span with this label marks something wrong, as it does unless it says otherwise.
    pub fn marks_wrong(&mut self, label: &str, wrong: &[String]) -> bool {
        (self.is_named(label, wrong)).unwrap_or_else(|| verdict(label) != Some(true))
    }

    /// `None` if the user named no label.
    fn is_named(&mut self, label: &str, wrong: &[String]) -> Option<bool> {
        let plain = |text: &str| boolean(text).filter(|_| !text.starts_with('-'));
        let is_it = |named: &String| {
            named.trim().trim_end_matches(".0").to_lowercase() == label.to_lowercase()
                || plain(named).is_some_and(|named| plain(label) == Some(named))
        };
        let is_named = wrong.iter().any(is_it);
        self.has_named_label |= is_named;
        (!wrong.is_empty()).then_some(is_named)
    }

    /// A mistyped `--wrong-label` would make every reply correct.
    pub fn check(&self, wrong: &[String], found: Option<String>) -> Result<(), String> {
        if self.has_named_label || wrong.is_empty() {
            return Ok(());
        }
        let found =
            found.unwrap_or("no label was read, so name its field with --label-field".into());
        Err(format!(
            "no row has a label that --wrong-label names, {} ({found})",
            listed(wrong)
        ))
    }
}
