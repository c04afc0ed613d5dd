//! The fused operations of [`Kernels`] as a few plain steps, for kernels to which a launch costs
//! nothing or that must stay differentiable.

use burn::tensor::Tensor;

use super::{Index, Kernels, Matrix, Rotary, Rotation};

pub(super) trait Stepwise: Kernels {
    /// Rotary embedding of `[rows, heads × head_dim]`.
    fn rotate(&self, heads: Matrix<Self>, rotation: &Rotation<Self::Backend>) -> Matrix<Self>;

    /// Overwrites the table's rows `slots`, in place.
    fn store(&self, table: &mut Matrix<Self>, slots: &Index<Self>, rows: Matrix<Self>);
}

pub(super) fn rotate_and_store<K: Stepwise>(
    kernels: &K,
    fused: Matrix<K>,
    rotary: Rotary<'_, K::Backend>,
    slots: &Index<K>,
    [cached_keys, cached_values]: [&mut Matrix<K>; 2],
) -> [Matrix<K>; 3] {
    let key_width = cached_keys.dims()[1];
    let query_width = fused.dims()[1] - 2 * key_width;
    let rotated = |mut heads: Matrix<K>, which: usize| {
        if let Some(gains) = rotary.norms {
            let ([rows, width], [span]) = (heads.dims(), gains[which].dims());
            let each = heads.reshape([rows * width / span, span]);
            let normed = kernels.rms_norm(each, &gains[which], rotary.eps);
            heads = normed.reshape([rows, width]);
        }
        kernels.rotate(heads, rotary.rotation)
    };
    let queries = rotated(fused.clone().narrow(1, 0, query_width), 0);
    let keys = rotated(fused.clone().narrow(1, query_width, key_width), 1);
    let values = fused.narrow(1, query_width + key_width, key_width);
    kernels.store(cached_keys, slots, keys.clone());
    kernels.store(cached_values, slots, values.clone());
    [queries, keys, values]
}

pub(super) fn capture<K: Stepwise>(
    kernels: &K,
    sites: Vec<Matrix<K>>,
    rows: &Index<K>,
    slots: &Index<K>,
    table: &mut Matrix<K>,
) {
    let kept = sites.into_iter().map(|site| kernels.select(site, rows));
    kernels.store(table, slots, Tensor::cat(kept.collect(), 1));
}
