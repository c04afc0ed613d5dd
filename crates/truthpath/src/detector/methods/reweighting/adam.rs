//! Projected Adam, for α.

use crate::detector::reweighting::Alpha;

#[derive(Clone, Default)]
pub struct Adam {
    steps: i32,
    /// The running mean of each gradient, and of its square.
    moments: Vec<[f64; 2]>,
}

impl Adam {
    const DECAY: [f64; 2] = [0.9, 0.999];

    /// Clamps α to at least 0, and αA to at most 1, so that no attention weight becomes negative.
    pub fn step(&mut self, alpha: &mut Alpha, gradient: &Alpha, rate: f64) {
        self.steps += 1;
        self.moments.resize(2 * alpha.q.len(), [0.0; 2]);
        let values = alpha.q.iter_mut().map(|value| (value, f64::INFINITY));
        let values = values.chain(alpha.a.iter_mut().map(|value| (value, 1.0)));
        let slopes = gradient.q.iter().chain(&gradient.a);
        for (((value, most), &slope), moments) in values.zip(slopes).zip(&mut self.moments) {
            let [mean, square] = [0, 1].map(|i| {
                let decay = Self::DECAY[i];
                moments[i] = decay * moments[i] + (1.0 - decay) * [slope, slope * slope][i];
                moments[i] / (1.0 - decay.powi(self.steps))
            });
            *value = (*value - rate * mean / (square.sqrt() + 1e-8)).clamp(0.0, most);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_steady_gradient_moves_alpha_by_the_learning_rate_within_its_bounds() {
        let gradient = Alpha {
            q: vec![-0.01, 3.0],
            a: vec![-5.0, 0.0],
        };
        let (mut alpha, mut adam) = (Alpha::zeros(2), Adam::default());
        (0..15).for_each(|_| adam.step(&mut alpha, &gradient, 0.1));
        assert!((alpha.q[0] - 1.5).abs() < 1e-4);
        assert_eq!([alpha.q[1], alpha.a[0], alpha.a[1]], [0.0, 1.0, 0.0]);
    }
}
