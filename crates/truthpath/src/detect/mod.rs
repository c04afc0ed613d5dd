//! Hallucination detectors: [`train`] one on questions with answers, then [`Detector::load`] it and
//! [`score`](Detector::score) replies that have none.
//!
//! ```no_run
//! use truthpath::{Record, detect::Detector};
//!
//! let mut detector = Detector::load("my-detector")?;
//! let questions = [Record::new("1", "Who wrote Dune?", Vec::new())];
//! for verdict in detector.score(&questions)? {
//!     let verdict = verdict?;
//!     println!("{}: {:.2}", verdict.reply, verdict.p_correct);
//! }
//! # Ok::<(), truthpath::Error>(())
//! ```

pub(crate) mod card;
pub(crate) mod corpus;
mod detector;
pub(crate) mod evaluation;
pub(crate) mod evidence;
pub(crate) mod fit;
mod identity;
mod method;
mod reweighting;
pub(crate) mod scorer;
mod stored;
mod train;

pub use detector::{Detector, LoadOptions, Verdict};
pub use evaluation::{Evaluation, Measure};
pub use method::Method;
pub use train::{TrainJob, train};

#[doc(hidden)]
impl From<truthpath_probe::Error> for crate::Error {
    fn from(reason: truthpath_probe::Error) -> Self {
        Self::Untrainable(reason.to_string())
    }
}
