//! Measures how fast a device multiplies matrices.

use std::time::{Duration, Instant};

use burn::tensor::TensorData;
use burn::tensor::backend::Backend;
use truthpath_model::{Config, Weights};

use super::{WithKernels, dispatch};
use crate::kernels::{Kernels, Projection, gain, required};
use crate::{Device, Error, Plan, Result};

const DURATION: Duration = Duration::from_millis(700);

impl Plan {
    /// Measures the first device's best rate on one large matrix product, in FLOP/s. Takes about a
    /// second.
    pub fn matmul_rate(&self) -> Result<f64> {
        Ok(dispatch(self, Measure(self))?.0)
    }
}

struct Measure<'a>(&'a Plan);

impl WithKernels for Measure<'_> {
    type Output = f64;

    fn call<K: Kernels>(self, mut kernels: Vec<K>) -> Result<f64> {
        let first = kernels.swap_remove(0);
        first.host().run(move || self.measure(&first))
    }
}

impl Measure<'_> {
    fn measure<K: Kernels>(&self, kernels: &K) -> Result<f64> {
        // A card needs a larger product, and several in its queue, to reach its rate.
        let (shape, name, repeats) = match self.0.footprint.kind {
            Device::Cuda(_) => ("llama-3-70b", "self_attn.q_proj", 8),
            Device::Wgpu(_) => ("llama-3.2-1b", "self_attn.q_proj", 2),
            Device::Cpu => ("llama-3.2-1b", "mlp.up_proj", 1),
        };
        let config = Config::shape(shape)?.with_layers(1)?;
        let random = Weights::random(&config, 0);
        let projection = Projection::named(&random, &format!("model.layers.0.{name}"))?;
        let weights = kernels.load_linear(&[projection])?;
        // Rows of equal values would draw less power, and so let a card run faster than it can on a model.
        let rows = self.0.footprint.pass_rows();
        let values = required(&random, "model.embed_tokens.weight")?.to_f32(0..rows);
        let values = kernels.upload(TensorData::new(values, [rows, config.width]));
        let gain = kernels.vector(gain(&random, "model.norm")?);
        let input = kernels.rms_norm(values, &gain, config.norm_eps);

        let product = || -> Result<f64> {
            let started = Instant::now();
            let outputs = (0..repeats)
                .map(|_| kernels.linear(input.clone(), &weights))
                .collect::<Result<Vec<_>>>()?;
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
