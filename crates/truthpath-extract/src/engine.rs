//! The loaded model.

use truthpath_model::Weights;

use crate::pass::Forward;
use crate::schedule::Kept;
use crate::{
    Check, Device, Error, Outcome, Plan, Reader, Request, Result, Scope, Share, Work, backend,
    schedule,
};

/// A model loaded on its devices.
pub struct Engine {
    decoder: Box<dyn Forward>,
    /// The decoder may go on reading their files.
    weights: Weights,
    checks: Vec<Check>,
    plan: Plan,
    work: Work,
    kept: Kept,
}

impl Engine {
    /// Streams the weights to the plan's devices, one matrix at a time. On a GPU it first checks
    /// the kernels, and fails if no way of computing gives the right numbers.
    pub fn load(weights: &Weights, plan: &Plan) -> Result<Self> {
        if *weights.config() != plan.footprint.config {
            return Err(Error::Setting(
                "the plan is for another model; make it from these weights' config".into(),
            ));
        }
        let (decoder, checks) = unchanged(weights, || backend::load(weights, plan))?;
        Ok(Self {
            decoder,
            weights: weights.clone(),
            checks,
            plan: plan.clone(),
            work: Work::default(),
            kept: Kept::default(),
        })
    }

    /// Answers and reads the requests, and gives their outcomes in the same order.
    ///
    /// Pass a few hundred at a time: they are batched together, and tokens that their prompts open
    /// with are computed once. Nothing is carried from one call to the next, so the engine can be
    /// used again after an error.
    pub fn run(&mut self, requests: &[Request], reader: &mut dyn Reader) -> Result<Vec<Outcome>> {
        self.run_within(&Scope::default(), requests, reader)
    }

    /// As [`run`](Self::run), but computes or copies out only what `scope` asks for.
    pub fn run_within(
        &mut self,
        scope: &Scope,
        requests: &[Request],
        reader: &mut dyn Reader,
    ) -> Result<Vec<Outcome>> {
        unchanged(&self.weights, || {
            schedule::run(
                &mut *self.decoder,
                &self.plan,
                &mut self.work,
                scope,
                &mut self.kept,
                requests,
                reader,
            )
        })
    }

    /// The logits of the token that follows `tokens`.
    pub fn logits(&mut self, tokens: &[u32]) -> Result<Vec<f32>> {
        self.kept = Kept::default();
        unchanged(&self.weights, || {
            schedule::logits(&mut *self.decoder, &self.plan, tokens)
        })
    }

    /// The logits that the final norm and the output head make of residual streams, `[rows, width]`.
    pub(crate) fn unembed(&mut self, rows: &[f32]) -> Result<Vec<f32>> {
        unchanged(&self.weights, || self.decoder.unembed(rows))
    }

    /// Fails if a file of the weights has been written to, as every run then would.
    pub fn check_unchanged(&self) -> Result<()> {
        Ok(self.weights.check_unchanged()?)
    }

    /// The plan that it was loaded by.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// What the check at loading found on each GPU. One with a remedy tells of a slower way that had
    /// to be taken; the results are right all the same.
    pub fn checks(&self) -> &[Check] {
        &self.checks
    }

    /// What [`run`](Self::run) has computed so far.
    pub fn work(&self) -> Work {
        self.work
    }

    /// The bytes taken from the CUDA cards since the plan was made. Their pools do not shrink while
    /// the engine lives, so this is its peak. `None` on other devices.
    pub fn card_memory(&self) -> Option<u64> {
        let mut shares = self.plan.shares().to_vec();
        shares.dedup_by_key(|share| share.device);
        let taken = |share: Share| {
            matches!(share.device, Device::Cuda(_)).then_some(())?;
            Some(
                share
                    .free_bytes?
                    .saturating_sub(share.device.free_memory()?),
            )
        };
        shares.into_iter().map(taken).sum()
    }
}

/// Gives a result only if the weights' files stayed as they were while it was computed.
fn unchanged<T>(weights: &Weights, compute: impl FnOnce() -> Result<T>) -> Result<T> {
    weights.check_unchanged()?;
    let result = compute();
    weights.check_unchanged()?;
    result
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Engine")
            .field("plan", &self.plan)
            .finish_non_exhaustive()
    }
}
