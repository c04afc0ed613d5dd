//! A probe on every layer, and the choice of the best.

use truthpath_probe::{CrossFit, Matrix, Params, for_each_layer};

use super::{BaseLearner, Fitted};
use crate::base::{Error, Events, Result, Unit};
use crate::detector::corpus::{Corpus, Split};
use crate::detector::features::{Features, Source};
use crate::probing::bytes_per_layer;

/// scikit-learn's defaults, which published probes use.
pub fn literature_params() -> Params {
    let mut params = Params::default();
    (params.strengths, params.standardise) = (vec![1.0], false);
    params
}

pub struct LayerFit {
    pub source: Source,
    pub layer: usize,
    pub learner: BaseLearner,
}

/// One split's probes, by source and then by layer. A layer whose probe cannot be fitted is absent.
pub struct Sweep<'a> {
    pub split: Split<'a>,
    pub probed: Vec<LayerFit>,
}

impl<'a> Sweep<'a> {
    /// One for each fold of `held_out`. They are fitted together, which halves the work.
    pub fn all(
        corpus: &'a Corpus,
        held_out: &[usize],
        sources: &[Source],
        params: &Params,
        events: &Events,
    ) -> Result<Vec<Self>> {
        let (layers, width) = (corpus.pair.model.layers, corpus.width());
        let kind = if params.standardise {
            "tuned"
        } else {
            "unscaled"
        };
        let task = format!("Fitting {kind} probes for {}", corpus.label());
        let total = sources.len() * layers;
        let advance = events.counting(task, Unit::Layers, total);
        let fits = for_each_layer(
            total,
            bytes_per_layer(corpus.labels.len(), width),
            |index| {
                let (source, layer) = (sources[index / layers], index % layers);
                let values = corpus.layer(source, layer)?;
                let fit = || -> Result<Vec<LayerFit>> {
                    let x = Matrix::new(&values, width)?;
                    let fits =
                        CrossFit::nested(x, &corpus.labels, &corpus.folds, held_out, None, params)?;
                    let probed = |(probes, &fold)| {
                        Ok(LayerFit {
                            source,
                            layer,
                            learner: BaseLearner::of_layer(
                                corpus.split(fold),
                                probes,
                                x,
                                source,
                                layer,
                            )?,
                        })
                    };
                    fits.iter().zip(held_out).map(probed).collect()
                };
                let fit = fit();
                advance();
                Ok::<_, Error>(fit)
            },
        )?;

        let empty = |&fold: &usize| Self {
            split: corpus.split(fold),
            probed: Vec::new(),
        };
        let mut sweeps: Vec<_> = held_out.iter().map(empty).collect();
        let is_hopeless = fits.iter().all(Result::is_err);
        for fit in fits.into_iter().filter(|fit| is_hopeless || fit.is_ok()) {
            for (sweep, probed) in sweeps.iter_mut().zip(fit?) {
                sweep.probed.push(probed);
            }
        }
        Ok(sweeps)
    }

    /// The best layer's probe by itself.
    pub fn single(&self) -> Result<Fitted> {
        Ok(self.best()?.learner.clone().into())
    }

    /// The layer with the highest validation AUROC at the run's first site and position.
    pub fn best(&self) -> Result<&LayerFit> {
        let (mut best, primary) = (None, self.split.corpus.primary());
        for probed in self.probed.iter().filter(|one| one.source == primary) {
            let auroc = self.split.validation_auroc(&probed.learner.logits)?;
            if best.is_none_or(|(highest, _)| auroc > highest) {
                best = Some((auroc, probed));
            }
        }
        best.map(|(_, probed)| probed)
            .ok_or_else(|| Error::Untrainable("no layer's activations vary".into()))
    }
}
