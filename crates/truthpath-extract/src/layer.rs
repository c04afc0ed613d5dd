//! One decoder layer. Model families differ only in which optional weights it has.

use burn_tensor::Tensor;
use truthpath_model::{Config, Weights};

use crate::kernels::{Attention, Index, Kernels, Matrix, Projection, Rotation, required};
use crate::pass::Pass;
use crate::{Result, Site};

type Vector<K> = Tensor<<K as Kernels>::Backend, 1>;

pub(crate) struct Layer<K: Kernels> {
    index: usize,
    attention_norm: Vector<K>,
    query_key_value: K::Linear,
    query_norm: Option<Vector<K>>,
    key_norm: Option<Vector<K>>,
    attention_out: K::Linear,
    mlp_norm: Vector<K>,
    gate_up: K::Linear,
    down: K::Linear,
}

/// A layer's part of the cache. Each table has a row for each slot.
pub(crate) struct Cache<K: Kernels> {
    pub keys: Matrix<K>,
    pub values: Matrix<K>,
    /// One table for each captured site.
    pub captured: Vec<Matrix<K>>,
}

/// What all layers on one device need to know of a pass, uploaded once.
pub(crate) struct Batch<'a, K: Kernels> {
    pub pass: &'a Pass<'a>,
    pub rotation: Rotation<K::Backend>,
    pub layout: K::Layout,
    /// The slot of each row, if the pass writes the cache.
    pub slots: Option<Index<K>>,
    pub kept: Index<K>,
}

/// A layer's activations, each `[rows, width]`.
pub(crate) struct Sites<K: Kernels> {
    attn_out: Matrix<K>,
    mlp_out: Matrix<K>,
    pub resid_post: Matrix<K>,
}

impl<K: Kernels> Sites<K> {
    pub fn get(&self, site: Site) -> Matrix<K> {
        match site {
            Site::AttnOut => self.attn_out.clone(),
            Site::MlpOut => self.mlp_out.clone(),
            Site::ResidPost => self.resid_post.clone(),
        }
    }
}

impl<K: Kernels> Layer<K> {
    pub fn load(kernels: &K, weights: &Weights, index: usize) -> Result<Self> {
        let name = |part: &str| format!("model.layers.{index}.{part}");
        let projection = |part: &str| Projection::named(weights, &name(part));
        let norm = |part: &str| required(weights, &name(part)).map(|norm| kernels.vector(&norm));
        let optional = |part: &str| {
            weights
                .tensor(&name(part))
                .map(|norm| kernels.vector(&norm))
        };
        Ok(Self {
            index,
            attention_norm: norm("input_layernorm.weight")?,
            query_key_value: kernels.load_linear(&[
                projection("self_attn.q_proj")?,
                projection("self_attn.k_proj")?,
                projection("self_attn.v_proj")?,
            ])?,
            query_norm: optional("self_attn.q_norm.weight"),
            key_norm: optional("self_attn.k_norm.weight"),
            attention_out: kernels.load_linear(&[projection("self_attn.o_proj")?])?,
            mlp_norm: norm("post_attention_layernorm.weight")?,
            gate_up: kernels
                .load_gated(projection("mlp.gate_proj")?, projection("mlp.up_proj")?)?,
            down: kernels.load_linear(&[projection("mlp.down_proj")?])?,
        })
    }

    /// # Shapes
    ///
    /// - `hidden`: `[rows, width]`
    /// - output: `[rows, width]`, or `[kept, width]` if this layer `is_last`
    pub fn forward(
        &self,
        kernels: &K,
        config: &Config,
        batch: &Batch<'_, K>,
        cache: &mut Cache<K>,
        mut hidden: Matrix<K>,
        is_last: bool,
    ) -> Sites<K> {
        let normed = kernels.rms_norm(hidden.clone(), &self.attention_norm, config.norm_eps);
        let mut attended = self.attend(kernels, config, batch, cache, normed);
        if is_last {
            // No later layer looks at the other rows.
            attended = attended.select(0, batch.kept.clone());
            hidden = hidden.select(0, batch.kept.clone());
        }
        let attn_out = kernels.linear(attended, &self.attention_out);
        let hidden = hidden + attn_out.clone();

        let normed = kernels.rms_norm(hidden.clone(), &self.mlp_norm, config.norm_eps);
        let mlp_out = kernels.linear(kernels.swiglu(normed, &self.gate_up), &self.down);
        let resid_post = hidden + mlp_out.clone();
        Sites {
            attn_out,
            mlp_out,
            resid_post,
        }
    }

    /// # Shapes
    ///
    /// - `normed`: `[rows, width]`
    /// - output: `[rows, heads × head_dim]`
    fn attend(
        &self,
        kernels: &K,
        config: &Config,
        batch: &Batch<'_, K>,
        cache: &mut Cache<K>,
        normed: Matrix<K>,
    ) -> Matrix<K> {
        let query_width = config.heads * config.head_dim;
        let key_width = config.kv_heads * config.head_dim;
        let fused = kernels.linear(normed, &self.query_key_value);
        let queries = fused.clone().narrow(1, 0, query_width);
        let keys = fused.clone().narrow(1, query_width, key_width);
        let values = fused.narrow(1, query_width + key_width, key_width);

        let position = |mut heads: Matrix<K>, norm: &Option<Vector<K>>| {
            if let Some(norm) = norm {
                let [rows, width] = heads.dims();
                let each = heads.reshape([rows * width / config.head_dim, config.head_dim]);
                heads = kernels
                    .rms_norm(each, norm, config.norm_eps)
                    .reshape([rows, width]);
            }
            kernels.rotate(heads, &batch.rotation)
        };
        let queries = position(queries, &self.query_norm);
        let keys = position(keys, &self.key_norm);

        // Stored first, so that a sequence can share tokens that this same pass computes.
        if let Some(slots) = &batch.slots {
            kernels.store(&mut cache.keys, slots, keys.clone());
            kernels.store(&mut cache.values, slots, values.clone());
        }
        let attention = Attention {
            layer: self.index,
            window: config.sliding_window(self.index),
            head_dim: config.head_dim,
            queries,
            keys,
            values,
            cached_keys: cache.keys.clone(),
            cached_values: cache.values.clone(),
        };
        kernels.attend(attention, batch.pass, &batch.layout)
    }
}
