//! One decoder layer. Model families differ only in which optional weights it has.

use truthpath_model::{Config, Weights};

use crate::kernels::{
    Attention, Index, Kernels, Matrix, Projection, Rotary, Rotation, Vector, required,
};
use crate::pass::Pass;
use crate::{Result, Site};

pub(crate) struct Layer<K: Kernels> {
    index: usize,
    attention_norm: Vector<K>,
    query_key_value: K::Linear,
    query_key_norms: Option<[Vector<K>; 2]>,
    attention_out: K::Linear,
    mlp_norm: Vector<K>,
    gate_up: K::Linear,
    down: K::Linear,
}

/// A layer's part of the cache. Each table has a row for each slot.
pub(crate) struct Cache<K: Kernels> {
    pub keys: Matrix<K>,
    pub values: Matrix<K>,
    /// The captured sites side by side, if there are any.
    pub captured: Option<Matrix<K>>,
}

/// What all layers on one device need to know of a pass, uploaded once.
pub(crate) struct Batch<'a, K: Kernels> {
    pub pass: &'a Pass<'a>,
    pub rotation: Rotation<K::Backend>,
    pub layout: K::Layout,
    /// Where each row's key and value go.
    pub slots: Index<K>,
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
            query_key_norms: optional("self_attn.q_norm.weight")
                .zip(optional("self_attn.k_norm.weight"))
                .map(Into::into),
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
    ) -> Result<Sites<K>> {
        let eps = config.norm_eps;
        let normed = kernels.rms_norm(hidden.clone(), &self.attention_norm, eps);
        let mut attended = self.attend(kernels, config, batch, cache, normed)?;
        if is_last {
            // No later layer looks at the other rows.
            attended = kernels.select(attended, &batch.kept);
            hidden = kernels.select(hidden, &batch.kept);
        }
        let attn_out = kernels.linear(attended, &self.attention_out)?;

        let [hidden, normed] = kernels.add_and_norm(hidden, attn_out.clone(), &self.mlp_norm, eps);
        let mlp_out = kernels.linear(kernels.swiglu(normed, &self.gate_up)?, &self.down)?;
        let resid_post = kernels.add(hidden, mlp_out.clone());
        Ok(Sites {
            attn_out,
            mlp_out,
            resid_post,
        })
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
    ) -> Result<Matrix<K>> {
        let fused = kernels.linear(normed, &self.query_key_value)?;
        let rotary = Rotary {
            norms: self.query_key_norms.as_ref(),
            eps: config.norm_eps,
            rotation: &batch.rotation,
        };
        // Stored before attention, so that a sequence can share tokens that this same pass computes.
        let tables = [&mut cache.keys, &mut cache.values];
        let [queries, keys, values] = kernels.rotate_and_store(fused, rotary, &batch.slots, tables);
        let attention = Attention {
            layer: self.index,
            window: config.sliding_window(self.index),
            head_dim: config.head_dim,
            scale: 1.0 / (config.head_dim as f32).sqrt(),
            cap: None,
            queries,
            keys,
            values,
            cached_keys: cache.keys.clone(),
            cached_values: cache.values.clone(),
        };
        Ok(kernels.attend(attention, batch.pass, &batch.layout))
    }
}
