//! A probe on every layer, and the choice of the best.

use truthpath_probe::{CrossFit, Matrix, Params, for_each_layer};

use super::{BaseLearner, Fitted, Fitter};
use crate::base::{Error, Result, Unit};
use crate::detector::corpus::Split;
use crate::detector::features::{Features, Source};
use crate::probing::bytes_per_layer;

/// The best layer's probe, standardised and with a tuned C.
pub fn tuned_probe(fitter: &mut Fitter) -> Result<Vec<Fitted>> {
    fitter.tuned()?.iter().map(Sweep::single).collect()
}

/// The best layer's probe with scikit-learn's defaults, which published probes use.
pub fn unscaled_probe(fitter: &mut Fitter) -> Result<Vec<Fitted>> {
    let mut params = Params::default();
    (params.strengths, params.standardise) = (vec![1.0], false);
    let sweeps = Sweep::all(fitter, &[fitter.corpus.primary()], &params)?;
    sweeps.iter().map(Sweep::single).collect()
}

pub struct LayerFit {
    pub source: Source,
    pub layer: usize,
    pub learner: BaseLearner,
}

/// One split's probes, by source and then by layer. A layer whose probe cannot be fitted is absent.
pub struct Sweep<'a> {
    pub split: Split<'a>,
    pub candidates: Vec<LayerFit>,
}

impl<'a> Sweep<'a> {
    /// One for each held-out fold. They are fitted together, which halves the work.
    pub fn all(fitter: &Fitter<'a>, sources: &[Source], params: &Params) -> Result<Vec<Self>> {
        let (corpus, held_out) = (fitter.corpus, fitter.held_out);
        let (layers, width) = (corpus.pair.model.layers, corpus.width());
        let kind = if params.standardise {
            "tuned"
        } else {
            "unscaled"
        };
        let task = format!("Fitting {kind} probes for {}", corpus.label());
        let total = sources.len() * layers;
        let advance = fitter.events.counting(task, Unit::Layers, total);
        let fit_layer = |source, layer, values: &[f32]| -> Result<Vec<LayerFit>> {
            let x = Matrix::new(values, width)?;
            let fits = CrossFit::nested(x, &corpus.labels, &corpus.folds, held_out, None, params)?;
            let of_fold = |(probes, &fold)| {
                let learner = BaseLearner::of_layer(corpus.split(fold), probes, x, source, layer)?;
                Ok(LayerFit {
                    source,
                    layer,
                    learner,
                })
            };
            fits.iter().zip(held_out).map(of_fold).collect()
        };
        let bytes = bytes_per_layer(corpus.labels.len(), width);
        let fits = for_each_layer(total, bytes, |index| {
            let (source, layer) = (sources[index / layers], index % layers);
            let fit = fit_layer(source, layer, &corpus.layer(source, layer)?);
            advance();
            Ok::<_, Error>(fit)
        })?;
        let empty = |split| Self {
            split,
            candidates: Vec::new(),
        };
        let mut sweeps: Vec<_> = fitter.splits().map(empty).collect();
        // A layer that fails is skipped. Its error is returned only if all of them fail.
        let all_failed = fits.iter().all(Result::is_err);
        for fit in fits.into_iter().filter(|fit| all_failed || fit.is_ok()) {
            for (sweep, candidate) in sweeps.iter_mut().zip(fit?) {
                sweep.candidates.push(candidate);
            }
        }
        Ok(sweeps)
    }

    /// The best layer's probe by itself.
    fn single(&self) -> Result<Fitted> {
        Ok(self.best()?.learner.clone().into())
    }

    /// The layer with the highest validation AUROC at the run's first site and position.
    pub fn best(&self) -> Result<&LayerFit> {
        let (mut best, primary) = (None, self.split.corpus.primary());
        for candidate in self.candidates.iter().filter(|one| one.source == primary) {
            let auroc = self.split.validation_auroc(&candidate.learner.logits)?;
            if best.is_none_or(|(highest, _)| auroc > highest) {
                best = Some((auroc, candidate));
            }
        }
        best.map(|(_, candidate)| candidate)
            .ok_or_else(|| Error::Untrainable("no layer's activations vary".into()))
    }
}
