//! The loaded model.

use truthpath_model::Weights;

use crate::backend::{self, guarded};
use crate::pass::Forward;
use crate::{Error, Outcome, Plan, Reader, Request, Result, Work, schedule};

/// A model loaded on its devices.
pub struct Engine {
    decoder: Box<dyn Forward>,
    plan: Plan,
    work: Work,
}

impl Engine {
    /// Streams the weights to the plan's devices, one matrix at a time.
    pub fn load(weights: &Weights, plan: &Plan) -> Result<Self> {
        if *weights.config() != plan.footprint.config {
            return Err(Error::Option(
                "the plan is for another model; make it from these weights' config".into(),
            ));
        }
        Ok(Self {
            decoder: backend::load(weights, plan)?,
            plan: plan.clone(),
            work: Work::default(),
        })
    }

    /// Answers and reads the requests, and gives their outcomes in the same order.
    ///
    /// Pass a few hundred at a time: they are batched together, and tokens that their prompts open
    /// with are computed once. Nothing is carried from one call to the next.
    pub fn run(&mut self, requests: &[Request], reader: &mut dyn Reader) -> Result<Vec<Outcome>> {
        guarded(|| {
            schedule::run(
                &mut *self.decoder,
                &self.plan,
                &mut self.work,
                requests,
                reader,
            )
        })
    }

    /// The logits of the token that follows `tokens`.
    pub fn logits(&mut self, tokens: &[u32]) -> Result<Vec<f32>> {
        guarded(|| schedule::logits(&mut *self.decoder, &self.plan, tokens))
    }

    /// What [`run`](Self::run) has computed so far.
    pub fn work(&self) -> Work {
        self.work
    }
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Engine")
            .field("plan", &self.plan)
            .finish_non_exhaustive()
    }
}
