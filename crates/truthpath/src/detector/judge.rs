//! What a saved detector's scorer must do, whatever its kind.

use truthpath_data::Record;

use super::features::Source;
use super::{Detector, Verdict};
use crate::base::Result;
use crate::config::Site;
use crate::inference::workers::Scoped;

/// A name, a number of layers, and weights of the shape `[layers, width]`.
pub type Tensor<'a> = (String, usize, &'a mut Vec<f32>);

pub trait Judge {
    /// Each site and layer that the model must give.
    fn places(&self) -> Vec<(Site, usize)>;

    /// What it reads of the activations that a study captures.
    fn sources(&self) -> Vec<Source> {
        Vec::new()
    }

    /// Whether it reads the tokens' probabilities, which take every layer.
    fn reads_tokens(&self) -> bool {
        false
    }

    /// Whether it takes records without a reply, and reads the reply as the model writes it.
    fn reads_while_writing(&self) -> bool {
        false
    }

    fn tensors(&mut self) -> Vec<Tensor<'_>>;

    /// Refuses a stored form whose parts do not fit together.
    fn check(&self) -> Result<(), &'static str>;

    /// A verdict for each record.
    fn judge(
        &self,
        detector: &Detector,
        engine: &mut Scoped,
        records: &[Record],
    ) -> Result<Vec<Result<Verdict>>>;
}
