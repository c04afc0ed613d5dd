//! The rotary embedding's frequencies.

use std::f32::consts::TAU;

use super::family::Family;
use crate::fields::{Checked, Fields};

const LOCAL_THETA: f32 = 1e4;

/// One rotary embedding.
#[derive(Clone, Debug, PartialEq)]
pub struct Rope {
    pub(super) theta: f32,
    pub(super) scaling: Scaling,
    /// The part of a head, from its start, that is rotated.
    pub(super) share: f64,
    /// The factor on every cosine and sine.
    pub amplitude: f32,
}

/// `context` is the length that the model was first trained for.
#[derive(Clone, Debug, PartialEq)]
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
    /// The same, but it blends by the number of the pair, between bounds that may be rounded.
    Yarn {
        factor: f32,
        low: f32,
        high: f32,
        context: f32,
        rounds: bool,
    },
    /// Raises theta with the length, once that is past `context`.
    Dynamic {
        factor: f32,
        context: usize,
    },
    /// A divisor for each pair: one list up to a length of `context`, and another past it.
    LongRope {
        short: Vec<f32>,
        long: Vec<f32>,
        context: usize,
    },
}

/// What a rope's settings are read with.
pub(super) struct Reader<'a> {
    pub config: &'a Fields,
    pub family: Family,
    pub head_dim: usize,
    pub max_positions: usize,
    /// The theta that was taken for a missing `rope_theta`.
    pub assumed: Option<f32>,
}

impl Reader<'_> {
    /// The usual rope, and for Gemma 3 also that of the layers with a window.
    pub fn ropes(&mut self) -> Checked<Vec<Rope>> {
        let older = self.config.optional::<Fields>("rope_scaling")?;
        let newer: Fields = self.config.optional("rope_parameters")?.unwrap_or_default();
        let mut usual = older.filter(|fields| !fields.is_empty());
        if self.family != Family::Gemma3 {
            let rope = self.rope(&usual.unwrap_or(newer), "rope_theta")?;
            return Ok(vec![rope]);
        }
        let full: Fields = newer.optional("full_attention")?.unwrap_or_default();
        usual.get_or_insert_default().fill_from(full);
        let local = newer.optional("sliding_attention")?.unwrap_or_default();
        let local = self.rope(&local, "rope_local_base_freq")?;
        if local.stretched_length(usize::MAX).is_some() {
            return Err("dynamic rope and LongRoPE are not supported in sliding layers".into());
        }
        Ok(vec![
            self.rope(&usual.unwrap_or_default(), "rope_theta")?,
            local,
        ])
    }

    /// `theta_field` is where transformers 4 keeps theta, outside of the other settings.
    fn rope(&mut self, rope: &Fields, theta_field: &str) -> Checked<Rope> {
        let stated = rope.optional_positive("rope_theta")?;
        let theta = match stated.or(self.config.optional_positive(theta_field)?) {
            Some(theta) => theta,
            None if theta_field != "rope_theta" => LOCAL_THETA,
            None => *self.assumed.insert(self.family.default_theta()),
        };
        let name = "partial_rotary_factor";
        let share = rope.optional(name)?.or(self.config.optional(name)?);
        let mut found = Rope {
            share: share.unwrap_or(1.0),
            ..Rope::plain(theta)
        };
        if found.share != 1.0 && self.family != Family::Phi3 {
            return Err(format!(
                "`{name}` is supported only in `phi3` models: remove it"
            ));
        }
        let rotated = found.rotated(self.head_dim);
        if !(2..=self.head_dim).contains(&rotated) || !rotated.is_multiple_of(2) {
            return Err(format!(
                "`{name}` must leave an even number of a head's {} values to rotate",
                self.head_dim
            ));
        }

        let is_phi = self.family == Family::Phi3;
        (found.scaling, found.amplitude) = match rope
            .optional("rope_type")?
            .or(rope.optional("type")?)
        {
            None if rope.has("factor") => return Err("`rope_type` is missing: add it".into()),
            None | Some("default") => (Scaling::None, 1.0),
            Some("linear") => {
                let factor = rope.positive("factor")?;
                (Scaling::Linear { factor }, 1.0)
            }
            Some("dynamic") => {
                let (factor, context) = (rope.positive("factor")?, self.max_positions);
                (Scaling::Dynamic { factor, context }, 1.0)
            }
            Some("llama3") => (llama3(rope)?, 1.0),
            Some("longrope") => self.long_rope(rope, rotated / 2)?,
            // Phi-3's first configs gave LongRoPE these names.
            Some("su" | "yarn") if is_phi => self.long_rope(rope, rotated / 2)?,
            Some("yarn") => self.yarn(rope)?,
            Some(other) => {
                return Err(format!(
                    "the rope type `{other}` is not supported: use a model with default, linear, dynamic, llama3, yarn or longrope"
                ));
            }
        };
        Ok(found)
    }

    /// The length of the first training, and by what factor it has been extended.
    fn extension(&self, rope: &Fields) -> Checked<(usize, f32)> {
        let name = "original_max_position_embeddings";
        let holder = if self.config.has(name) {
            self.config
        } else {
            rope
        };
        let context = holder.size(name, Some(self.max_positions), super::MAX_POSITIONS)?;
        let implied = self.max_positions as f32 / context as f32;
        Ok((
            context,
            rope.optional_positive("factor")?.unwrap_or(implied),
        ))
    }

    fn yarn(&self, rope: &Fields) -> Checked<(Scaling, f32)> {
        let (context, factor) = self.extension(rope)?;
        // transformers takes 0 for absent.
        let given = |name| match rope.optional::<f64>(name)? {
            Some(0.0) => Ok(None),
            _ => rope.optional_positive(name),
        };
        let gain = |weight: f32| 1.0 + 0.1 * weight * factor.max(1.0).ln();
        let implied = match given("mscale")?.zip(given("mscale_all_dim")?) {
            Some((above, below)) => gain(above) / gain(below),
            None => gain(1.0),
        };
        let scaling = Scaling::Yarn {
            factor,
            low: given("beta_slow")?.unwrap_or(1.0),
            high: given("beta_fast")?.unwrap_or(32.0),
            context: context as f32,
            rounds: rope.optional("truncate")?.unwrap_or(true),
        };
        let stated = rope.optional_positive("attention_factor")?;
        Ok((scaling, stated.unwrap_or(implied)))
    }

    fn long_rope(&self, rope: &Fields, pairs: usize) -> Checked<(Scaling, f32)> {
        let (context, factor) = self.extension(rope)?;
        let divisors = |name| {
            let list: Vec<f32> = rope.required(name)?;
            match list.len() == pairs && list.iter().all(|&x| x > 0.0 && x.is_normal()) {
                true => Ok(list),
                false => Err(format!("`{name}` must hold {pairs} numbers above 0")),
            }
        };
        let scaling = Scaling::LongRope {
            short: divisors("short_factor")?,
            long: divisors("long_factor")?,
            context,
        };
        let implied = (1.0 + factor.max(1.0).ln() / (context.max(2) as f32).ln()).sqrt();
        let stated = rope.optional_positive("attention_factor")?;
        Ok((scaling, stated.unwrap_or(implied)))
    }
}

fn llama3(rope: &Fields) -> Checked<Scaling> {
    let low = rope.positive("low_freq_factor")?;
    let high = rope.positive("high_freq_factor")?;
    if high <= low {
        return Err("`high_freq_factor` must be above `low_freq_factor`".into());
    }
    Ok(Scaling::Llama3 {
        factor: rope.positive("factor")?,
        low,
        high,
        context: rope.positive("original_max_position_embeddings")?,
    })
}

impl Rope {
    /// For layers that rotate nothing.
    pub(super) const NONE: Self = Self {
        theta: 1.0,
        scaling: Scaling::None,
        share: 0.0,
        amplitude: 1.0,
    };

    pub(super) fn plain(theta: f32) -> Self {
        Self {
            theta,
            share: 1.0,
            ..Self::NONE
        }
    }

    /// How many of a head's first values are rotated.
    pub fn rotated(&self, head_dim: usize) -> usize {
        (head_dim as f64 * self.share) as usize
    }

    /// The longest sequence that the scaling was made for, where it says.
    pub(super) fn reach(&self) -> Option<usize> {
        match self.scaling {
            Scaling::Yarn {
                factor, context, ..
            } => Some((factor * context) as usize),
            Scaling::Dynamic { factor, context } => Some((factor * context as f32) as usize),
            _ => None,
        }
    }

    /// `None` if a sequence of this length has the frequencies of a short one, and otherwise the
    /// least length that has the same as it.
    pub fn stretched_length(&self, length: usize) -> Option<usize> {
        match self.scaling {
            Scaling::Dynamic { context, .. } if length > context => Some(length),
            Scaling::LongRope { context, .. } if length > context => Some(context + 1),
            _ => None,
        }
    }

    /// A sequence that grows past this length is computed again from its start.
    pub fn restarts_after(&self) -> Option<usize> {
        match self.scaling {
            Scaling::LongRope { context, .. } => Some(context),
            _ => None,
        }
    }

    /// The frequency of each rotated pair, in a sequence of `length` tokens. Computed in f32, as
    /// transformers does: a rounding difference grows with the position.
    pub fn frequencies(&self, head_dim: usize, length: usize) -> Vec<f32> {
        let size = self.rotated(head_dim) as f32;
        let theta = match self.scaling {
            Scaling::Dynamic { factor, context } if length > context => {
                let growth = factor * length as f32 / context as f32 - (factor - 1.0);
                self.theta * growth.powf(size / (size - 2.0))
            }
            _ => self.theta,
        };
        let frequency = |pair: usize| {
            let period = theta.powf((2 * pair) as f32 / size);
            let frequency = 1.0 / period;
            match self.scaling {
                Scaling::None | Scaling::Dynamic { .. } => frequency,
                Scaling::Linear { factor } => frequency / factor,
                Scaling::Llama3 {
                    factor,
                    low,
                    high,
                    context,
                } => {
                    let turns = context / (TAU / frequency);
                    let kept = ((turns - low) / (high - low)).clamp(0.0, 1.0);
                    (1.0 - kept) * frequency / factor + kept * frequency
                }
                Scaling::Yarn {
                    factor,
                    low,
                    high,
                    context,
                    rounds,
                } => {
                    let pair_of =
                        |turns: f32| size * (context / (turns * TAU)).ln() / (2.0 * theta.ln());
                    let (first, last) = match rounds {
                        true => (pair_of(high).floor(), pair_of(low).ceil()),
                        false => (pair_of(high), pair_of(low)),
                    };
                    let (first, last) = (first.max(0.0), last.min(size - 1.0));
                    let span = if first == last { 0.001 } else { last - first };
                    let kept = 1.0 - ((pair as f32 - first) / span).clamp(0.0, 1.0);
                    (1.0 - kept) / (factor * period) + kept * frequency
                }
                Scaling::LongRope {
                    ref short,
                    ref long,
                    context,
                } => {
                    let divisors = if length > context { long } else { short };
                    1.0 / (divisors.get(pair).unwrap_or(&1.0) * period)
                }
            }
        };
        (0..self.rotated(head_dim) / 2).map(frequency).collect()
    }
}
