//! `truthpath.probe`.

use std::sync::atomic::{AtomicU64, Ordering};

use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use pyo3::types::PyByteArray;
use truthpath::bindings::{Classes, LayerProbe};

use crate::{bytes, failure, work};

/// An AUROC and the ends of its interval, or why there is none.
type Figure = (Option<[f64; 3]>, Option<String>);

/// `[rows, layers, width]`.
struct Activations {
    values: Vec<f32>,
    layers: usize,
    width: usize,
}

impl Activations {
    fn new(py: Python<'_>, x: &PyBuffer<f32>) -> PyResult<Self> {
        let &[_, layers, width] = x.shape() else {
            return Err(failure("give an array of [texts, layers, width]"));
        };
        let values = x.to_vec(py)?;
        Ok(Self {
            values,
            layers,
            width,
        })
    }

    fn layer(&self, layer: usize) -> Vec<f32> {
        let rows = self
            .values
            .chunks(self.width)
            .skip(layer)
            .step_by(self.layers);
        rows.flatten().copied().collect()
    }
}

#[pyclass(frozen)]
pub struct Probes {
    layers: Vec<LayerProbe>,
    /// Each row's.
    #[pyo3(get)]
    folds: Vec<usize>,
}

#[pymethods]
impl Probes {
    #[new]
    fn new(
        listener: &Bound<'_, PyAny>,
        x: PyBuffer<f32>,
        labels: Vec<bool>,
        groups: Vec<usize>,
        folds: usize,
        seed: u64,
    ) -> PyResult<Self> {
        let (x, done) = (Activations::new(listener.py(), &x)?, AtomicU64::new(0));
        let classes = Classes::new(labels, groups, folds, seed).map_err(failure)?;
        work::run(listener, |line| {
            let report = |more| {
                let done = done.fetch_add(more, Ordering::Relaxed) + more;
                line.progress("Probing", "layer", done, Some(x.layers as u64))
            };
            let read = |layer| match report(0) {
                Ok(()) => Ok(x.layer(layer)),
                Err(stop) => Err(truthpath_extract::Error::Stopped(stop.into()).into()),
            };
            let probes =
                LayerProbe::of_layers([x.layers, x.width], &classes, read, || _ = report(1));
            Ok(Self {
                layers: probes.map_err(failure)?,
                folds: classes.folds.by_row().to_vec(),
            })
        })
    }

    /// For each layer: its AUROC, its weights and bias, the difference of the means, and the held-out logits.
    fn layers<'py>(&self, py: Python<'py>) -> Vec<(Figure, [Bound<'py, PyByteArray>; 3])> {
        let narrow = |values: &[f64]| Vec::from_iter(values.iter().map(|&value| value as f32));
        let layer = |fit: &LayerProbe| {
            let probe = fit
                .probe
                .as_ref()
                .map(|it| [it.weights(), &[it.bias()]].concat());
            let [probe, logits] =
                [&probe, &fit.logits].map(|it| narrow(it.as_deref().unwrap_or_default()));
            let auroc = fit.auroc.as_ref().map(|it| [it.value, it.low, it.high]);
            let arrays = [&probe, &fit.mean_difference, &logits].map(|values| bytes(py, values));
            ((auroc.ok(), auroc.err().cloned()), arrays)
        };
        self.layers.iter().map(layer).collect()
    }

    fn transfer(
        &self,
        py: Python<'_>,
        x: PyBuffer<f32>,
        labels: Vec<bool>,
        groups: Vec<usize>,
        folds: Vec<Option<usize>>,
    ) -> PyResult<Vec<Figure>> {
        let x = Activations::new(py, &x)?;
        let figure = |(layer, probe): (usize, &LayerProbe)| match probe.transfer(
            &x.layer(layer),
            &labels,
            &groups,
            &folds,
            0,
        ) {
            Ok(found) => (Some([found.value, found.low, found.high]), None),
            Err(reason) => (None, Some(reason)),
        };
        Ok(py.detach(|| self.layers.iter().enumerate().map(figure).collect()))
    }
}
