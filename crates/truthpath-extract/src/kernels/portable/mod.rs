//! The kernels in burn's tensor operations: the ones that autodiff can follow, and the reference
//! for the others.

mod attention;

use burn::tensor::activation::{sigmoid, silu};
use burn::tensor::backend::{AutodiffBackend, Backend};
use burn::tensor::{DType, Device, IndexingUpdateOp, Int, Tensor};
use truthpath_model::architecture::Activation;

use super::stepwise::{self, Stepwise};
use super::{
    Attention, GELU, Host, Index, Kernels, Projection, Rotary, Rotation, RowGradients, download,
    weights,
};
use crate::pass::{Choice, Later, Pass};
use crate::{Error, Precision, Result};
use attention::Layout;

/// The gradient of an objective for each of some tensors, where it depends on them.
type Backward<B> = fn(Tensor<B, 1>, &[Tensor<B, 4>]) -> Vec<Option<Tensor<B, 4>>>;

pub(crate) struct Portable<B: Backend> {
    device: Device<B>,
    dtype: DType,
    backward: Option<Backward<B>>,
    host: Host,
}

pub(crate) struct Linear<B: Backend> {
    /// `[outputs, inputs]`, as stored: tensor cores want both operands contiguous along the inputs.
    weight: Tensor<B, 2>,
    /// `[1, outputs]`.
    bias: Option<Tensor<B, 2>>,
}

/// Rounds a size up to one of four buckets an octave, each a multiple of 16, so that compiled and
/// tuned kernels are met again.
fn bucket(size: usize) -> usize {
    size.next_multiple_of((size.next_power_of_two() / 8).max(16))
}

impl<B: Backend> Portable<B> {
    pub fn new(device: Device<B>, precision: Precision) -> Self {
        Self {
            device,
            dtype: weights::dtype(precision),
            backward: None,
            host: Host::Caller,
        }
    }
}

impl<B: AutodiffBackend> Portable<B> {
    pub fn differentiable(device: Device<B>, precision: Precision, host: Host) -> Self {
        let backward: Backward<B> = |objective, leaves| {
            let gradients = objective.backward();
            leaves
                .iter()
                .map(|leaf| leaf.grad(&gradients).map(Tensor::from_inner))
                .collect()
        };
        Self {
            backward: Some(backward),
            host,
            ..Self::new(device, precision)
        }
    }
}

impl<B: Backend> Kernels for Portable<B> {
    type Backend = B;
    type Linear = Linear<B>;
    type Layout = Layout<B>;

    fn device(&self) -> &Device<B> {
        &self.device
    }

    fn host(&self) -> Host {
        self.host.clone()
    }

    fn padded(&self, rows: usize) -> usize {
        bucket(rows)
    }

    fn load_linear(&self, parts: &[Projection]) -> Result<Linear<B>> {
        // Persistent memory is allocated at its exact size, outside the pools' large pages.
        let upload = |data| Tensor::from_data(data, (&self.device, self.dtype));
        let weight = B::memory_persistent_allocations(
            &self.device,
            weights::stack(parts, self.dtype),
            upload,
        );
        let bias = weights::bias(parts).map(|bias| Tensor::from_data(bias, &self.device));
        // On CUDA only a launch lets go of the host's copies of earlier uploads.
        drop(Tensor::<B, 1>::ones([1], &self.device) + 1.0);
        B::sync(&self.device).map_err(Error::device)?;
        parts.iter().for_each(|part| part.weight.release());
        Ok(Linear { weight, bias })
    }

    fn load_gated(&self, gate: Projection, up: Projection) -> Result<Linear<B>> {
        self.load_linear(&[gate, up])
    }

    fn linear(&self, input: Tensor<B, 2>, weights: &Linear<B>) -> Result<Tensor<B, 2>> {
        let product = input
            .cast(self.dtype)
            .matmul(weights.weight.clone().transpose());
        Ok(match &weights.bias {
            Some(bias) => product.cast(DType::F32) + bias.clone(),
            None => product.cast(DType::F32),
        })
    }

    fn gated(
        &self,
        input: Tensor<B, 2>,
        weights: &Linear<B>,
        activation: Activation,
    ) -> Result<Tensor<B, 2>> {
        let both = self.linear(input, weights)?;
        let half = both.dims()[1] / 2;
        let gate = both.clone().narrow(1, 0, half);
        let gate = match activation {
            Activation::Silu => silu(gate),
            Activation::Gelu => {
                let slope = gate.clone() * gate.clone() * GELU[1] + GELU[0];
                gate.clone() * sigmoid(gate * slope)
            }
        };
        Ok(gate * both.narrow(1, half, half))
    }

    fn rms_norm(&self, input: Tensor<B, 2>, gain: &Tensor<B, 1>, eps: f32) -> Tensor<B, 2> {
        let root = ((input.clone() * input.clone()).mean_dim(1) + eps).sqrt();
        input / root * gain.clone().unsqueeze()
    }

    fn rotate_and_store(
        &self,
        fused: Tensor<B, 2>,
        rotary: Rotary<'_, B>,
        slots: &Index<Self>,
        tables: [&mut Tensor<B, 2>; 2],
    ) -> [Tensor<B, 2>; 3] {
        stepwise::rotate_and_store(self, fused, rotary, slots, tables)
    }

    fn capture(
        &self,
        sites: Vec<Tensor<B, 2>>,
        rows: &Index<Self>,
        slots: &Index<Self>,
        table: &mut Tensor<B, 2>,
    ) {
        stepwise::capture(self, sites, rows, slots, table);
    }

    fn table(&self, rows: usize, width: usize) -> Result<Tensor<B, 2>> {
        Ok(Tensor::zeros([rows, width], (&self.device, self.dtype)))
    }

    fn layout(&self, pass: &Pass<'_>, _: usize, layers: usize) -> Layout<B> {
        Layout::new(pass, layers, &self.device)
    }

    fn attend(&self, attention: Attention<B>, pass: &Pass<'_>, layout: &Layout<B>) -> Tensor<B, 2> {
        layout.attend(&attention, pass, self.dtype)
    }

    fn choose(&self, logits: Tensor<B, 2>, targets: &[Option<u32>]) -> Result<Later<Vec<Choice>>> {
        let given = self.index(targets.iter().map(|target| target.unwrap_or(0) as usize), 0);
        let given = logits.clone().gather(1, given.unsqueeze_dim(1));
        let top = logits.clone().max_dim(1);
        let log_sum = (logits.clone() - top.clone()).exp().sum_dim(1).log();
        // A token id is exact in f32, so everything travels in one transfer.
        let best = logits.argmax(1).float();
        let columns = download(Tensor::cat(vec![best, top, given, log_sum], 1))?;
        let choices = super::choices(targets, &columns);
        Ok(Box::new(|| Ok(choices)))
    }

    fn edge_gradients(
        &self,
        objective: Tensor<B, 1>,
        layouts: &[Layout<B>],
        layers: usize,
    ) -> Result<Option<RowGradients>> {
        let differentiate = |backward: Backward<B>| {
            attention::edge_gradients(layouts, layers, |leaves| backward(objective, leaves))
        };
        self.backward.map(differentiate).transpose()
    }
}

impl<B: Backend> Stepwise for Portable<B> {
    fn rotate(&self, heads: Tensor<B, 2>, rotation: &Rotation<B>) -> Tensor<B, 2> {
        let [rows, width] = heads.dims();
        let half = rotation.cos.dims()[1];
        let heads = heads.reshape([rows, width / (2 * half), 2 * half]);
        let (first, second) = (
            heads.clone().narrow(2, 0, half),
            heads.narrow(2, half, half),
        );
        let cos = rotation.cos.clone().reshape([rows, 1, half]);
        let sin = rotation.sin.clone().reshape([rows, 1, half]);
        let rotated = vec![
            first.clone() * cos.clone() - second.clone() * sin.clone(),
            second * cos + first * sin,
        ];
        Tensor::cat(rotated, 2).reshape([rows, width])
    }

    fn store(&self, table: &mut Tensor<B, 2>, slots: &Index<Self>, rows: Tensor<B, 2>) {
        let slots: Tensor<B, 2, Int> = slots.clone().unsqueeze_dim(1);
        // The cache must not keep a pass's graph alive.
        let rows = rows.detach().cast(self.dtype);
        table.inplace(|table| table.scatter_nd(slots, rows, IndexingUpdateOp::Assign));
    }
}

#[cfg(test)]
mod tests {
    use super::bucket;

    #[test]
    fn sizes_fall_into_few_buckets_with_little_waste() {
        let buckets: std::collections::BTreeSet<_> = (1..=4096).map(bucket).collect();
        assert_eq!(buckets.len(), 28);
        assert!((64..=4096).all(|size| (size..=size + size / 4).contains(&bucket(size))));
    }
}
