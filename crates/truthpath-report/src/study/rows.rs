//! The rows that the study's figures are built from. Shares run from 0 to 1.

/// A group with fewer questions than this is a gap in its curve, unless [`Group::min_size`] says otherwise.
pub const MIN_GROUP: usize = 10;

/// The questions on one side of a split.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[must_use]
pub struct Group {
    pub(super) n: usize,
    pub(super) accuracy: Option<[f64; 3]>,
    min_size: Option<usize>,
}

impl Group {
    /// A group of `n` questions whose accuracy is not known.
    pub fn new(n: usize) -> Self {
        Self {
            n,
            ..Self::default()
        }
    }

    /// Sets the fewest questions that the caller makes an estimate from. The figure's note names it.
    pub fn min_size(mut self, questions: usize) -> Self {
        self.min_size = Some(questions);
        self
    }

    pub(super) fn fewest(self) -> usize {
        self.min_size.unwrap_or(MIN_GROUP)
    }

    /// Sets the share that the language model answered correctly, and the ends of its 95% Wilson
    /// interval. They are not drawn for a group under its [`min_size`](Self::min_size).
    pub fn accuracy(mut self, value: f64, low: f64, high: f64) -> Self {
        self.accuracy = Some([value, low, high]);
        self
    }
}

/// One layer's split by pathway, for [`answer_accuracy`](crate::answer_accuracy).
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct PathwayRow {
    pub(super) model: String,
    pub(super) dataset: String,
    pub(super) layer: usize,
    pub(super) q_anchored: Group,
    pub(super) a_anchored: Group,
}

impl PathwayRow {
    /// The model names the panel, and the dataset the colour. Layers count from 0. A question is
    /// Q-Anchored if the knockout changed the probe's predicted class.
    pub fn new(
        model: impl Into<String>,
        dataset: impl Into<String>,
        layer: usize,
        q_anchored: Group,
        a_anchored: Group,
    ) -> Self {
        Self {
            model: model.into(),
            dataset: dataset.into(),
            layer,
            q_anchored,
            a_anchored,
        }
    }
}

/// One layer's split by the probe's verdict, for [`verdict_split`](crate::verdict_split).
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct VerdictRow {
    pub(super) model: String,
    pub(super) dataset: String,
    pub(super) layer: usize,
    pub(super) said_correct: Group,
    pub(super) said_wrong: Group,
    pub(super) kappa: Option<f64>,
    pub(super) reason: Option<String>,
}

impl VerdictRow {
    /// As [`PathwayRow::new`], with the answers that the probe called correct and wrong.
    pub fn new(
        model: impl Into<String>,
        dataset: impl Into<String>,
        layer: usize,
        said_correct: Group,
        said_wrong: Group,
    ) -> Self {
        Self {
            model: model.into(),
            dataset: dataset.into(),
            layer,
            said_correct,
            said_wrong,
            kappa: None,
            reason: None,
        }
    }

    /// Sets Cohen's κ between "said correct" and "Q-Anchored". Without one, its curve has a gap.
    pub fn kappa(mut self, kappa: impl Into<Option<f64>>) -> Self {
        self.kappa = kappa.into();
        self
    }

    /// Sets why there is no κ, which a report shows at the gap.
    pub fn reason(mut self, reason: impl Into<Option<String>>) -> Self {
        self.reason = reason.into();
        self
    }
}
