//! Drawing a token at random. A GPU has a kernel that draws the same token from the same share.

/// How a reply's tokens are drawn. A reply depends on its seed, and not on its batch.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Sampling {
    /// Seeds the draws.
    pub seed: u64,
    /// Divides the logits. It must be above 0.
    pub temperature: f32,
    /// Only the likeliest tokens that together reach this probability are drawn from.
    pub top_p: f32,
}

impl Sampling {
    /// Draws from the model's own distribution: `temperature` and `top_p` are 1.
    pub fn new(seed: u64) -> Self {
        Self {
            seed,
            temperature: 1.0,
            top_p: 1.0,
        }
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        match self.temperature > 0.0 && (0.0..=1.0).contains(&self.top_p) {
            true => Ok(()),
            false => Err("sampling needs a temperature above 0, and a top_p from 0 to 1".into()),
        }
    }

    /// The token that follows `position`.
    pub(crate) fn draw(self, logits: &[f32], position: usize) -> u32 {
        let best = logits.iter().copied().fold(f32::MIN, f32::max);
        let weight = |logit: &f32| f64::from(((logit - best) / self.temperature).exp());
        let mut tokens: Vec<(u32, f64)> = (0..).zip(logits.iter().map(weight)).collect();
        let total = |tokens: &[(u32, f64)]| tokens.iter().map(|token| token.1).sum::<f64>();
        if self.top_p < 1.0 {
            tokens.sort_by(|a, b| b.1.total_cmp(&a.1));
            tokens.truncate(reaching(&tokens, f64::from(self.top_p) * total(&tokens)) + 1);
        }
        tokens[reaching(&tokens, self.share(position) * total(&tokens))].0
    }

    /// The random share of the tokens' weight at which the token after `position` lies.
    pub(crate) fn share(self, position: usize) -> f64 {
        let bits = mix(mix(self.seed).wrapping_add(position as u64)) >> 11;
        (bits + 1) as f64 / (1u64 << 53) as f64
    }
}

/// The index at which the running sum of the weights reaches `mass`.
fn reaching(tokens: &[(u32, f64)], mass: f64) -> usize {
    let mut sum = 0.0;
    let reached = tokens.iter().position(|(_, weight)| {
        sum += weight;
        sum >= mass
    });
    reached.unwrap_or(tokens.len() - 1)
}

/// One step of the generator SplitMix64.
pub(crate) fn mix(state: u64) -> u64 {
    let mut bits = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

#[cfg(test)]
mod tests {
    use super::Sampling;

    #[test]
    fn tokens_are_drawn_as_often_as_arithmetic_says() {
        let logits = [0.2_f32, 0.5, 0.0, 0.3].map(f32::ln);
        for (temperature, top_p, expected) in [
            (1.0, 1.0, [0.2, 0.5, 0.0, 0.3]),
            (0.5, 1.0, [0.04 / 0.38, 0.25 / 0.38, 0.0, 0.09 / 0.38]),
            (1.0, 0.7, [0.0, 0.625, 0.0, 0.375]),
            (1.0, 0.0, [0.0, 1.0, 0.0, 0.0]),
        ] {
            let mut shares = [0.0_f64; 4];
            for number in 0..20_000 {
                let sampling = Sampling {
                    seed: number / 100,
                    temperature,
                    top_p,
                };
                shares[sampling.draw(&logits, number as usize % 100) as usize] += 1.0 / 20_000.0;
            }
            for (share, expected) in shares.into_iter().zip(expected) {
                assert!((share - expected).abs() < 0.012, "{shares:?}");
                assert_eq!(share == 0.0, expected == 0.0, "{shares:?}");
            }
        }
    }
}
