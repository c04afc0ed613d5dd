//! One decoder layer. Model families differ in which norms it has, and in a few numbers.

use truthpath_model::{Config, Weights};

use crate::kernels::{
    Attention, Index, Kernels, Matrix, Projection, Rotary, Rotation, Vector, gain, writes,
};
use crate::pass::Pass;
use crate::{Result, Site};

pub(crate) struct Layer<K: Kernels> {
    index: usize,
    before_attention: Option<Vector<K>>,
    query_key_value: K::Linear,
    query_key_norms: Option<[Vector<K>; 2]>,
    attention_out: K::Linear,
    after_attention: Option<Vector<K>>,
    before_mlp: Option<Vector<K>>,
    gate_up: K::Linear,
    down: K::Linear,
    after_mlp: Option<Vector<K>>,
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
    /// One for each of the model's ropes.
    pub rotations: Vec<Rotation<K::Backend>>,
    pub layout: K::Layout,
    /// Where each row's key and value go.
    pub slots: Index<K>,
    pub kept: Index<K>,
}

/// What a layer adds to the residual stream, and the stream after it; each `[rows, width]`.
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
        let (config, architecture) = (weights.config(), &weights.config().architecture);
        let name = |part: &str| format!("model.layers.{index}.{part}");
        let projection = |part: &str| Projection::named(weights, &name(part));
        let norm = |part: &str| gain(weights, &name(part)).map(|gain| kernels.vector(gain));

        let (query_key_value, [gate, up]) = if architecture.fused {
            let (both, half) = (projection("mlp.gate_up_proj")?, config.ffn_width);
            (
                vec![projection("self_attn.qkv_proj")?.select(rotation_order(config))],
                [both.select(0..half), both.select(half..2 * half)],
            )
        } else {
            (
                vec![
                    projection("self_attn.q_proj")?,
                    projection("self_attn.k_proj")?,
                    projection("self_attn.v_proj")?,
                ],
                [projection("mlp.gate_proj")?, projection("mlp.up_proj")?],
            )
        };
        let [before_attention, after_attention, before_mlp, after_mlp] =
            (architecture.norms.names()).map(|part| part.map(norm).transpose());
        Ok(Self {
            index,
            before_attention: before_attention?,
            query_key_value: kernels.load_linear(&query_key_value)?,
            query_key_norms: match architecture.query_key_norm {
                Some(_) => Some([norm("self_attn.q_norm")?, norm("self_attn.k_norm")?]),
                None => None,
            },
            attention_out: kernels.load_linear(&[projection("self_attn.o_proj")?])?,
            after_attention: after_attention?,
            before_mlp: before_mlp?,
            gate_up: kernels.load_gated(gate, up)?,
            down: kernels.load_linear(&[projection("mlp.down_proj")?])?,
            after_mlp: after_mlp?,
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
        let edited =
            |site, matrix| writes::apply(kernels, batch.pass, (self.index, site), is_last, matrix);
        let input = match &self.before_attention {
            Some(gain) => kernels.rms_norm(hidden.clone(), gain, eps),
            None => hidden.clone(),
        };
        let mut attended = self.attend(kernels, config, batch, cache, input)?;
        if is_last {
            // No later layer looks at the other rows.
            attended = kernels.select(attended, &batch.kept);
            hidden = kernels.select(hidden, &batch.kept);
        }
        let mut attn_out = kernels.linear(attended, &self.attention_out)?;
        if let Some(gain) = &self.after_attention {
            attn_out = kernels.norm_update(attn_out, gain, eps);
        }
        let attn_out = edited(Site::AttnOut, attn_out);

        let [hidden, input] = match &self.before_mlp {
            Some(gain) => kernels.add_and_norm(hidden, attn_out.clone(), gain, eps),
            None => {
                let sum = kernels.add(hidden, attn_out.clone());
                [sum.clone(), sum]
            }
        };
        let gated = kernels.gated(input, &self.gate_up, config.architecture.activation)?;
        let mut mlp_out = kernels.linear(gated, &self.down)?;
        if let Some(gain) = &self.after_mlp {
            mlp_out = kernels.norm_update(mlp_out, gain, eps);
        }
        let mlp_out = edited(Site::MlpOut, mlp_out);
        let resid_post = edited(Site::ResidPost, kernels.add(hidden, mlp_out.clone()));
        Ok(Sites {
            attn_out,
            mlp_out,
            resid_post,
        })
    }

    /// # Shapes
    ///
    /// - `input`: `[rows, width]`
    /// - output: `[rows, heads × head_dim]`
    fn attend(
        &self,
        kernels: &K,
        config: &Config,
        batch: &Batch<'_, K>,
        cache: &mut Cache<K>,
        input: Matrix<K>,
    ) -> Result<Matrix<K>> {
        let architecture = &config.architecture;
        let kind = architecture.layers[self.index];
        let fused = kernels.linear(input, &self.query_key_value)?;
        let rotary = Rotary {
            norms: self.query_key_norms.as_ref(),
            eps: config.norm_eps,
            rotation: &batch.rotations[kind.rope],
        };
        // Stored before attention, so that a sequence can share tokens that this same pass computes.
        let tables = [&mut cache.keys, &mut cache.values];
        let [queries, keys, values] = kernels.rotate_and_store(fused, rotary, &batch.slots, tables);
        let divisor = architecture.score_divisor.unwrap_or(config.head_dim as f32);
        let attention = Attention {
            layer: self.index,
            window: kind.window,
            head_dim: config.head_dim,
            scale: 1.0 / divisor.sqrt(),
            cap: architecture.score_cap,
            queries,
            keys,
            values,
            cached_keys: cache.keys.clone(),
            cached_values: cache.values.clone(),
        };
        Ok(kernels.attend(attention, batch.pass, &batch.layout))
    }
}

/// The order in which to load the outputs of a fused `qkv_proj`. The kernels pair a head's two halves,
/// so where only its start is rotated, each half gets one half of that, and then values that turn by
/// no angle. Queries and keys are reordered alike, which leaves their products as they are.
fn rotation_order(config: &Config) -> impl Iterator<Item = usize> {
    let size = config.head_dim;
    let rotated = config.architecture.ropes[0].rotated(size);
    let middle = rotated.midpoint(size);
    let parts = [
        0..rotated / 2,
        rotated..middle,
        rotated / 2..rotated,
        middle..size,
    ];
    let head = move |head: usize| {
        parts
            .clone()
            .into_iter()
            .flatten()
            .map(move |at| head * size + at)
    };
    let heads = config.heads + config.kv_heads;
    let values = heads * size..(heads + config.kv_heads) * size;
    (0..heads).flat_map(head).chain(values)
}
