//! The rotary embedding's frequencies.

use std::f32::consts::TAU;

use crate::fields::{Checked, Fields};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Rope {
    pub theta: f32,
    pub scaling: Scaling,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Scaling {
    None,
    Linear {
        factor: f32,
    },
    /// Slows the frequencies that turn fewer than `low` times within `context`, keeps those
    /// that turn more than `high` times, and blends in between.
    Llama3 {
        factor: f32,
        low: f32,
        high: f32,
        context: f32,
    },
}

impl Rope {
    pub fn read(config: &Fields) -> Checked<Self> {
        let older = config.optional::<Fields>("rope_scaling")?;
        let rope = match older.filter(|fields| !fields.is_empty()) {
            Some(fields) => fields,
            None => config.optional("rope_parameters")?.unwrap_or_default(),
        };
        for fields in [config, &rope] {
            if fields.optional("partial_rotary_factor")?.unwrap_or(1.0) != 1.0 {
                return Err(
                    "`partial_rotary_factor` is not supported: use a model without it".into(),
                );
            }
        }
        let scaling = match rope.optional("rope_type")?.or(rope.optional("type")?) {
            None if rope.has("factor") => return Err("`rope_type` is missing: add it".into()),
            None | Some("default") => Scaling::None,
            Some("linear") => Scaling::Linear {
                factor: rope.positive("factor")?,
            },
            Some("llama3") => Scaling::llama3(&rope)?,
            Some(other) => {
                return Err(format!(
                    "the rope type `{other}` is not supported: use a model with default, linear or llama3 rope"
                ));
            }
        };
        let holder = if rope.has("rope_theta") {
            &rope
        } else {
            config
        };
        let theta = holder.positive("rope_theta")?;
        Ok(Self { theta, scaling })
    }

    /// Computed in f32, as transformers does: a rounding difference grows with the position.
    pub fn frequencies(&self, head_dim: usize) -> Vec<f32> {
        (0..head_dim / 2)
            .map(|pair| 1.0 / self.theta.powf((2 * pair) as f32 / head_dim as f32))
            .map(|frequency| self.scaling.apply(frequency))
            .collect()
    }
}

impl Scaling {
    fn llama3(rope: &Fields) -> Checked<Self> {
        let low = rope.positive("low_freq_factor")?;
        let high = rope.positive("high_freq_factor")?;
        if high <= low {
            return Err("`high_freq_factor` must be above `low_freq_factor`".into());
        }
        Ok(Self::Llama3 {
            factor: rope.positive("factor")?,
            low,
            high,
            context: rope.positive("original_max_position_embeddings")?,
        })
    }

    fn apply(self, frequency: f32) -> f32 {
        match self {
            Self::None => frequency,
            Self::Linear { factor } => frequency / factor,
            Self::Llama3 {
                factor,
                low,
                high,
                context,
            } => {
                let turns = context / (TAU / frequency);
                let kept = ((turns - low) / (high - low)).clamp(0.0, 1.0);
                (1.0 - kept) * frequency / factor + kept * frequency
            }
        }
    }
}
