//! The rows that the study's figures are built from. Shares run from 0 to 1.

/// A group with fewer questions than this is a gap in its curve.
pub const MIN_GROUP: usize = 10;

/// A share with its 95% Wilson interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    /// The share, from 0 to 1.
    pub value: f64,
    /// The interval's lower end.
    pub low: f64,
    /// The interval's upper end.
    pub high: f64,
}

/// The questions on one side of a split.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Group {
    /// How many there are.
    pub n: usize,
    /// The share that the language model answered correctly. Not drawn if `n` is under [`MIN_GROUP`].
    pub accuracy: Option<Estimate>,
}

/// One layer's split by pathway, for [`answer_accuracy`](crate::answer_accuracy).
#[derive(Clone, Debug, PartialEq)]
pub struct PathwayRow {
    /// Names the panel.
    pub model: String,
    /// Names the colour.
    pub dataset: String,
    /// Counted from 0.
    pub layer: usize,
    /// The knockout changed the probe's predicted class.
    pub q_anchored: Group,
    /// The knockout left the probe's predicted class alone.
    pub a_anchored: Group,
}

/// One layer's split by the probe's verdict, for [`verdict_split`](crate::verdict_split).
#[derive(Clone, Debug, PartialEq)]
pub struct VerdictRow {
    /// Names the panel.
    pub model: String,
    /// Names the colour.
    pub dataset: String,
    /// Counted from 0.
    pub layer: usize,
    /// The probe called the answer correct.
    pub said_correct: Group,
    /// The probe called the answer wrong.
    pub said_wrong: Group,
    /// Cohen's κ between "said correct" and "Q-Anchored"; `None` where it is undefined.
    pub kappa: Option<f64>,
}
