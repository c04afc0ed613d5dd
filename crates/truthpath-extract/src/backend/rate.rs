//! Measures how fast a device multiplies matrices.

use std::time::{Duration, Instant};

use burn_tensor::Tensor;
use burn_tensor::backend::Backend;
use truthpath_model::{Config, Weights};

use super::WithKernels;
use crate::kernels::{Kernels, Matrix, Projection};
use crate::{Device, Error, Plan, Result};

const DURATION: Duration = Duration::from_millis(700);

pub(super) struct Measure<'a>(pub &'a Plan);

impl WithKernels for Measure<'_> {
    type Output = f64;

    fn call<K: Kernels>(self, kernels: Vec<K>) -> Result<f64> {
        let kernels = &kernels[0];
        // A card needs a larger product, and several in its queue, to reach its rate.
        let (shape, name, repeats) = match self.0.footprint.kind {
            Device::Cuda(_) => ("llama-3-70b", "self_attn.q_proj", 8),
            Device::Wgpu(_) => ("llama-3.2-1b", "self_attn.q_proj", 2),
            Device::Cpu => ("llama-3.2-1b", "mlp.up_proj", 1),
        };
        let config = Config::shape(shape)?.with_layers(1)?;
        let projection = Projection::named(
            &Weights::random(&config, 0),
            &format!("model.layers.0.{name}"),
        )?;
        let weights = kernels.load_linear(&[projection])?;
        let input: Matrix<K> = Tensor::ones([self.0.pass_rows(), config.width], kernels.device());

        let product = || -> Result<f64> {
            let started = Instant::now();
            let outputs: Vec<_> = (0..repeats)
                .map(|_| kernels.linear(input.clone(), &weights))
                .collect();
            K::Backend::sync(kernels.device()).map_err(Error::device)?;
            let sums: usize = outputs
                .iter()
                .map(|output| output.shape().num_elements())
                .sum();
            Ok(2.0 * (sums * config.width) as f64 / started.elapsed().as_secs_f64())
        };
        // The first product compiles and tunes.
        let mut best = product()?;
        let started = Instant::now();
        while started.elapsed() < DURATION {
            best = best.max(product()?);
        }
        Ok(best)
    }
}
